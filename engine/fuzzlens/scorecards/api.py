"""Scorecards in Python: measuring one, and reading one that is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Self, Unpack

from fuzzlens.errors import SettingsError
from fuzzlens.loading.keywords import Names
from fuzzlens.loading.objects import ImagesLike, LabelsLike, ModelLike, split_inputs
from fuzzlens.messages import Fix
from fuzzlens.runs.api import data_frame
from fuzzlens.runs.catalogue import open_store
from fuzzlens.runs.job import Job
from fuzzlens.scorecards import gate, pictures, sentences
from fuzzlens.scorecards.entries import as_entries, as_floors, read_traffic
from fuzzlens.scorecards.results import ScorecardResults, suffering_classes
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.scorecards.store import ScorecardStore
from fuzzlens.scorecards.view import heat_map, scorecard_view
from fuzzlens.scorecards.worst_case import WorstCase
from fuzzlens.stats.intervals import Estimate
from fuzzlens.sweep.api import SweepKeywords, SweepRun
from fuzzlens.text import plural
from fuzzlens.views import junit
from fuzzlens.views.junit import GateCheck
from fuzzlens.views.view import HeatMap, View

if TYPE_CHECKING:
    import pandas as pd


_CLASS_COLUMNS = ("label", "name", "images", "clean", "accuracy", "low", "high", "mistaken_for", "stands_out")
_WORST_CASE_COLUMNS = ("eps", "accuracy", "low", "high")


class Scorecard(SweepRun[ScorecardStore]):
    """A stored scorecard.

    For images without labels, each accuracy is the share of the answers that are the same as for the clean image.
    """

    store_class = ScorecardStore
    page = "scorecard"

    @staticmethod
    def job_class() -> type[Job]:
        from fuzzlens.scorecards.job import ScorecardJob

        return ScorecardJob

    def __repr__(self) -> str:
        conditions = plural(len(self.settings.conditions), "condition")
        return f"<Scorecard {self.id}: {self.state}, {plural(self.images, 'image')} under {conditions}>"

    @property
    def settings(self) -> ScorecardSettings:
        """With the traffic that was saved last, so that their command gives the same figures."""
        saved = self.store.meta("traffic")
        return (
            self.store.settings if saved is None else self.store.settings.model_copy(update={"traffic": tuple(saved)})
        )

    @property
    def _results(self) -> ScorecardResults:
        return ScorecardResults.require(self.store)

    @property
    def summary(self) -> dict[str, Any]:
        """The object that `--json` prints. Until one image is done, it has no cells, and its figures are None."""
        store = self.store
        results = ScorecardResults.read(store)
        if results is None:
            of_clean = ("clean", "clean_low", "clean_high", "clean_images", "balanced_accuracy")
            figures = dict.fromkeys(("measure", *of_clean, "expected", "mce", "worst_case"))
            lists: dict[str, list[Any]] = {key: [] for key in ("classes", "cells", "conditions", "sentences")}
            return {**self.listing, "images": 0, **figures, **lists}
        traffic = store.traffic()
        is_labelled = results.setup.is_labelled
        worst_case = WorstCase.of(store)
        return {
            **self.listing,
            "images": results.images,
            "measure": results.measure,
            "clean": results.clean.value,
            "clean_low": results.clean.low,
            "clean_high": results.clean.high,
            "clean_images": results.clean_accuracy.images,
            "balanced_accuracy": results.clean_accuracy.balanced.value if is_labelled else None,
            "classes": results.clean_accuracy.plain_classes(results.setup.class_names) if is_labelled else [],
            "expected": _as_accuracy(results.expected(traffic)) if traffic else None,
            "mce": asdict(results.mce) if results.mce else None,
            "worst_case": worst_case.plain() if worst_case else None,
            "cells": [
                {"condition": cell.condition.name, "severity": cell.severity, **_as_accuracy(cell.accuracy)}
                for cell in results.cells
            ],
            "conditions": [
                {"condition": name, **_as_accuracy(mean), "images": results.rows[name][0].images}
                for name, mean in results.means.items()
            ],
            "sentences": sentences.opening(results),
        }

    @property
    def warnings(self) -> list[str]:
        return sentences.warnings(self.store)

    def view(self) -> View:
        return scorecard_view(self.store)

    def _heat_map(self) -> HeatMap:
        return heat_map(self._results)

    def checks(self) -> list[GateCheck]:
        if not self.settings.min_accuracy:
            raise SettingsError(
                f"Scorecard {self.id} has no floor, so nothing in it can pass or fail.",
                Fix("give a new one a floor", "min_accuracy"),
            )
        return gate.checks(self.store, self.settings.min_accuracy)

    @property
    def has_gate(self) -> bool:
        return bool(self.settings.min_accuracy)

    def _rows(self) -> list[dict[str, Any]]:
        """`broken` counts the images that are read rightly when clean, and wrongly in the cell."""
        results = self._results
        return [
            {
                "condition": cell.condition.name,
                "severity": cell.severity,
                **_as_accuracy(cell.accuracy),
                "images": cell.images,
                "broken": results.broken(cell.column),
                "clean": results.clean.value,
                "measure": results.measure,
                "strength": cell.strength,
            }
            for cell in results.cells
        ]

    @property
    def clean(self) -> float:
        """The accuracy on all the unchanged images, however few went through the conditions."""
        return self._results.clean.value

    @property
    def cells(self) -> "pd.DataFrame":
        """A row for each condition and severity, with its `accuracy` and the interval from `low` to `high`."""
        return data_frame(self._rows())

    @property
    def sentences(self) -> list[str]:
        """Three sentences: the worst conditions, from what severity, and for which classes."""
        return sentences.opening(self._results)

    @property
    def mce(self) -> Estimate | None:
        """The mean corruption error. It needs all ImageNet's classes at 224 px, and the 15 common corruptions."""
        return self._results.mce

    @property
    def worst_case(self) -> "pd.DataFrame":
        """A row for each `eps`, with the `accuracy` under attack and its interval. It needs `worst_case=True`."""
        worst_case = WorstCase.of(self.store)
        return data_frame(worst_case.plain()["points"] if worst_case else [], _WORST_CASE_COLUMNS)

    def expected_accuracy(self, traffic: Mapping[str, float | str] | Sequence[str] | None = None) -> Estimate:
        """The accuracy on a mixture such as `{"fog": 0.1, "low_light:1..3": 0.2}`, whose other images are clean.

        By default, the mixture is the one that is stored with the run.
        """
        if traffic is None:
            return self._results.expected(self.store.traffic())
        return self._results.expected(read_traffic(as_entries(traffic), self.settings.conditions))

    def classes(self, condition: str, severity: int) -> "pd.DataFrame":
        """A row for each class whose accuracy falls in a cell, the worst hit first."""
        results = self._results
        rows = [
            {
                "label": result.label,
                "name": results.setup.class_name(result.label),
                "images": result.images,
                "clean": result.clean.value,
                "accuracy": result.accuracy.value,
                "low": result.accuracy.low,
                "high": result.accuracy.high,
                "mistaken_for": results.setup.class_name(result.mistaken_for),
                "stands_out": result.stands_out,
            }
            for result in suffering_classes(results, results.cell(condition, severity))
        ]
        return data_frame(rows, _CLASS_COLUMNS)

    def failures(self, condition: str, severity: int, limit: int = 8) -> list[pictures.ScorecardExample]:
        """Images that the model reads rightly when clean and wrongly in a cell, each with both pictures."""
        results = self._results
        return pictures.failures(results, results.cell(condition, severity), limit)

    def assert_accuracy(self, floors: float | str | Mapping[str, float | str] | Sequence[str]) -> None:
        """Raise `AssertionError` if an accuracy is below its floor, or if too little was tested.

        A number is for the clean images and every cell. `{"clean": 0.95, "fog:1..3": 0.8}` is for those alone.
        """
        __tracebackhide__ = True  # pytest then points at the caller's line
        junit.assert_passed(gate.checks(self.store, as_floors(floors)))

    def resume(
        self, model: ModelLike | None = None, data: "ImagesLike | None" = None, labels: LabelsLike = None
    ) -> Self:
        """Carry on in this process. Give again whatever `scorecard` was given as an object."""
        return self._resume(*split_inputs(labels, model=model, data=data))


class ScorecardKeywords(SweepKeywords, total=False):
    traffic: Names | Mapping[str, float | str]
    min_accuracy: float | Names | Mapping[str, float | str]
    focus: bool
    worst_case: bool
    eps: float | str | Sequence[float | str]
    attack_images: int
    attack_steps: int
    attack_queries: int


def scorecard(
    model: ModelLike, data: ImagesLike, labels: LabelsLike = None, **options: Unpack[ScorecardKeywords]
) -> Scorecard:
    """Measure how often a model fails under each condition. The run is stored, so the dashboard shows it too.

    Args:
        labels: a class per image. Without labels, the scorecard shows how often the model's answer changes.
        **options: as `fuzzlens scorecard --help` describes them.

    Example:
        >>> import fuzzlens
        >>> card = fuzzlens.scorecard("lenet5", "mnist:test", conditions=["fog", "rotate"], images=50)
        >>> card.images, len(card.cells)
        (50, 10)
    """
    given, objects = split_inputs(labels, model=model, data=data, **options)
    return Scorecard.start(ScorecardSettings.build(given), objects)


def open_scorecard(run_id: str) -> Scorecard:
    """A stored scorecard, by its id or its name, the end of its id, or `latest`.

    Example:
        >>> import fuzzlens
        >>> made = fuzzlens.scorecard("lenet1", "mnist:test", conditions="fog", images=5)
        >>> fuzzlens.open_scorecard("latest").id == made.id
        True
    """
    return Scorecard(open_store(run_id, ScorecardStore))


def _as_accuracy(estimate: Estimate) -> dict[str, float]:
    return {"accuracy": estimate.value, "low": estimate.low, "high": estimate.high}
