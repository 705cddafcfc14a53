"""Diffs in Python: comparing two models, and reading a comparison that is stored."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from fuzzlens.diffs import gate, pictures, sentences
from fuzzlens.diffs.results import ALL_CONDITIONS, CLEAN_IMAGES, DiffResults, Part
from fuzzlens.diffs.settings import DiffSettings
from fuzzlens.diffs.store import DiffStore
from fuzzlens.diffs.view import diff_view, heat_map
from fuzzlens.loading.keywords import PathLike, Size
from fuzzlens.loading.objects import ImagesLike, InMemoryInputs, LabelsLike, ModelLike, split_inputs
from fuzzlens.runs.api import data_frame
from fuzzlens.runs.catalogue import open_store
from fuzzlens.runs.job import Job
from fuzzlens.settings.model_options import ChannelOrder, Interpolation
from fuzzlens.sweep.api import SweepKeywords, SweepRun
from fuzzlens.text import plural
from fuzzlens.views import junit
from fuzzlens.views.junit import GateCheck
from fuzzlens.views.view import HeatMap, View

if TYPE_CHECKING:
    import pandas as pd


class Diff(SweepRun[DiffStore]):
    """A stored diff.

    Its tables have the accuracies `old` and `new`, the inputs that were `fixed` and `broken`, the `difference` with its
    interval from `low` to `high`, and whether that is `clear`. Without labels, the old model's answers count as right.
    """

    store_class = DiffStore
    page = "compare"

    @staticmethod
    def job_class() -> type[Job]:
        from fuzzlens.diffs.job import DiffJob

        return DiffJob

    def __repr__(self) -> str:
        verdict = f", {self.verdict}" if self.images else ""
        return f"<Diff {self.id}: {self.state}, {plural(self.images, 'image')}{verdict}>"

    @property
    def _results(self) -> DiffResults:
        return DiffResults.require(self.store)

    def _table(self, parts: list[Part]) -> "pd.DataFrame":
        results = self._results
        return data_frame([_row(results, part) for part in parts], self.clean)

    @property
    def summary(self) -> dict[str, Any]:
        """The object that `--json` prints. Until one image is done, its lists are empty and its figures are None."""
        results = DiffResults.read(self.store)
        if results is None:
            figures = dict.fromkeys(("verdict", "measure", "tolerance", "clean", "balanced", "overall"))
            lists: dict[str, list[Any]] = {
                key: [] for key in ("conditions", "cells", "classes", "clean_classes", "regressions", "sentences")
            }
            return {**self.listing, "images": 0, **figures, **lists}
        return {
            **self.listing,
            "images": results.images,
            "verdict": results.verdict.value,
            "measure": results.measure,
            "tolerance": results.setup.tolerance,
            "clean": _row(results, results.part(CLEAN_IMAGES)),
            "balanced": {model: each.balanced.value for model, each in results.clean_accuracies.items()} or None,
            "overall": _row(results, results.part(ALL_CONDITIONS)) if results.setup.conditions else None,
            "conditions": [_row(results, results.part(name)) for name in results.comparison.conditions],
            "cells": [_row(results, results.part(*cell)) for cell in results.comparison.cells],
            "classes": [_row(results, part) for part in results.classes(ALL_CONDITIONS)],
            "clean_classes": [_row(results, part) for part in results.classes(CLEAN_IMAGES)],
            "regressions": [_row(results, part) for part in results.losses],
            "sentences": self.sentences,
        }

    @property
    def warnings(self) -> list[str]:
        return sentences.warnings(self.store)

    def view(self) -> View:
        return diff_view(self.store)

    def _heat_map(self) -> HeatMap:
        return heat_map(self._results)

    def _rows(self) -> list[dict[str, Any]]:
        results = self._results
        return [{**_row(results, part), "measure": results.measure} for part in results.parts.values()]

    def checks(self) -> list[GateCheck]:
        return gate.checks(self.store)

    @property
    def has_gate(self) -> bool:
        return self.settings.fail_if_worse

    @property
    def verdict(self) -> str:
        """`better`, `worse`, `mixed` or `no clear difference`."""
        return self._results.verdict.value

    @property
    def sentences(self) -> list[str]:
        """The verdict in words, and then the reasons for it."""
        results = self._results
        return [sentences.headline(results), *sentences.reasons(results)]

    @property
    def clean(self) -> dict[str, Any]:
        """The figures for the unchanged images, as one row of the tables."""
        results = self._results
        return _row(results, results.part("clean"))

    @property
    def conditions(self) -> "pd.DataFrame":
        """A row for each condition, over its five severities."""
        results = self._results
        return self._table([results.part(name) for name in results.comparison.conditions])

    @property
    def cells(self) -> "pd.DataFrame":
        """A row for each condition and severity."""
        results = self._results
        return self._table([results.part(*cell) for cell in results.comparison.cells])

    @property
    def regressions(self) -> "pd.DataFrame":
        """A row for each condition and each class where the new model is clearly worse."""
        return self._table(self._results.losses)

    def classes(self, condition: str = ALL_CONDITIONS) -> "pd.DataFrame":
        """A row for each class, the worst hit first: on all its inputs, under one condition, or when `clean`."""
        return self._table(self._results.classes(condition))

    def broken(
        self, condition: str = ALL_CONDITIONS, severity: int | None = None, limit: int = 8
    ) -> list[pictures.DiffExample]:
        """Inputs that the old model gets right and the new one wrong, with their pictures and both answers."""
        results = self._results
        return pictures.examples(results, results.part(condition, severity), limit)

    def fixed(
        self, condition: str = ALL_CONDITIONS, severity: int | None = None, limit: int = 8
    ) -> list[pictures.DiffExample]:
        """Like `broken`, for inputs that only the new model gets right."""
        results = self._results
        return pictures.examples(results, results.part(condition, severity), limit, fixed=True)

    def assert_not_worse(self) -> None:
        """Raise `AssertionError` if the new model is clearly worse anywhere, or if too little was tested."""
        __tracebackhide__ = True  # pytest then points at the caller's line
        junit.assert_passed(gate.checks(self.store))

    def resume(
        self,
        model: ModelLike | None = None,
        new_model: ModelLike | None = None,
        data: "ImagesLike | None" = None,
        labels: LabelsLike = None,
    ) -> Self:
        """Carry on in this process. Give again whatever `diff` was given as an object."""
        return self._resume(*_split_inputs(labels, model, new_model, data=data))


class DiffKeywords(SweepKeywords, total=False):
    new_weights: PathLike
    new_weights_entry: str
    new_classes: PathLike | Sequence[str]
    new_size: Size
    new_crop: float | str
    new_interpolation: Interpolation
    new_normalise: str
    new_channels: ChannelOrder
    new_output: int | str
    new_output_kind: Literal["logits", "probabilities"]
    tolerance: float | str
    fail_if_worse: bool


def diff(
    model: ModelLike,
    new_model: ModelLike | None = None,
    data: "ImagesLike | None" = None,
    labels: LabelsLike = None,
    **options: Unpack[DiffKeywords],
) -> Diff:
    """Compare a new model with an old one on the same images. The run is stored, so the dashboard shows it too.

    Args:
        new_model: leave it out to compare another checkpoint of the old one, given as `new_weights`.
        labels: a class per image. Without labels, the diff shows how often the two models disagree.
        **options: as `fuzzlens diff --help` describes them.

    Example:
        >>> import fuzzlens
        >>> fuzzlens.diff("lenet1", "lenet5", "mnist:test", conditions="none").verdict
        'no clear difference'
    """
    given, objects = _split_inputs(labels, model, new_model, data=data, **options)
    return Diff.start(DiffSettings.build(given), objects)


def _split_inputs(
    labels: LabelsLike, model: Any, new_model: Any, **others: Any
) -> tuple[dict[str, Any], InMemoryInputs]:
    # With no new model, the old module is copied again, so that new weights are not loaded into both.
    given, objects = split_inputs(labels, model=model, new_model=model if new_model is None else new_model, **others)
    if new_model is None:
        given.pop("new_model", None)
    return given, objects


def open_diff(run_id: str) -> Diff:
    """A stored diff, by its id or its name, the end of its id, or `latest`.

    Example:
        >>> import fuzzlens
        >>> made = fuzzlens.diff("lenet1", "lenet5", "mnist:test", conditions="fog", images=5)
        >>> fuzzlens.open_diff("latest").id == made.id
        True
    """
    return Diff(open_store(run_id, DiffStore))


def _row(results: DiffResults, part: Part) -> dict[str, Any]:
    """A part's figures. `severity` and `class` are None where it has all of them."""
    change = part.change
    return {
        "condition": part.subject,
        "severity": part.severity,
        "class": None if part.label is None else results.setup.class_name(part.label),
        "old": change.old,
        "new": change.new,
        "fixed": change.fixed,
        "broken": change.broken,
        "difference": change.difference.value,
        "low": change.difference.low,
        "high": change.difference.high,
        "clear": change.is_better or change.is_worse,
        "images": change.images,
        "inputs": change.inputs,
    }
