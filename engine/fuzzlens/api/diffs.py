"""Diffs in Python: comparing two models, and reading a comparison that is stored."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from fuzzlens.api import notebook
from fuzzlens.api.arguments import split_inputs, with_plain_paths
from fuzzlens.api.progress import work
from fuzzlens.api.stored import StoredRun
from fuzzlens.diffs import files, gate, pictures, summary, wording
from fuzzlens.diffs.results import ALL_CONDITIONS, Part, Results, require_results
from fuzzlens.errors import SettingsError
from fuzzlens.export import junit
from fuzzlens.runs import DiffStore, control, create_run, open_store
from fuzzlens.settings.campaign import IN_MEMORY
from fuzzlens.settings.diff import DiffSettings
from fuzzlens.text import plural
from fuzzlens.worker.devices import settings_to_resume

if TYPE_CHECKING:
    import plotly.graph_objects as go

    from fuzzlens.campaign.model_under_test import InMemoryInputs
    from fuzzlens.models import Network


class Diff(StoredRun[DiffStore]):
    """A stored diff. Every property reads the store afresh, and none needs the models.

    Its tables have the accuracies `old` and `new`, the inputs that were `fixed` and `broken`, the `difference` with its
    interval from `low` to `high`, and whether that is `clear`. Without labels, the old model's answers count as right.
    """

    def __repr__(self) -> str:
        verdict = f", {self.verdict}" if self.images else ""
        return f"<Diff {self.id}: {self.state}, {plural(self.images, 'image')}{verdict}>"

    def _repr_html_(self) -> str | None:
        return notebook.of_diff(self._store).html() if self.images else None

    def figure(self) -> "go.Figure":
        """A Plotly heat map of the change in accuracy under every condition and severity."""
        from fuzzlens.api import figures

        return figures.diff(self._store)

    @property
    def _results(self) -> Results:
        return require_results(self._store)

    def _table(self, parts: list[Part]) -> pd.DataFrame:
        results = self._results
        return pd.DataFrame([summary.row(results, part) for part in parts], columns=list(self.clean))

    @property
    def settings(self) -> DiffSettings:
        return self._store.settings

    @property
    def summary(self) -> dict[str, Any]:
        """The object that `fuzzlens diff --json` prints."""
        return summary.summarise(self._store)

    @property
    def warnings(self) -> list[str]:
        """What is doubtful about the results, a sentence each."""
        return summary.warnings(self._store)

    @property
    def images(self) -> int:
        """How many images have been through every condition and both models."""
        return self._store.last_step()

    @property
    def verdict(self) -> str:
        """`better`, `worse`, `mixed` or `no clear difference`."""
        return self._results.verdict.value

    @property
    def sentences(self) -> list[str]:
        """The verdict in words, and then the reasons for it."""
        results = self._results
        return [wording.headline(results), *wording.reasons(results)]

    @property
    def clean(self) -> dict[str, Any]:
        """The figures for the unchanged images, as one row of the tables."""
        results = self._results
        return summary.row(results, results.part("clean"))

    @property
    def conditions(self) -> pd.DataFrame:
        """A row for each condition, over its five severities."""
        results = self._results
        return self._table([results.part(name) for name in results.comparison.conditions])

    @property
    def cells(self) -> pd.DataFrame:
        """A row for each condition and severity."""
        results = self._results
        return self._table([results.part(*cell) for cell in results.comparison.cells])

    @property
    def regressions(self) -> pd.DataFrame:
        """A row for each condition and each class where the new model is clearly worse."""
        return self._table(self._results.losses)

    def classes(self, condition: str = ALL_CONDITIONS) -> pd.DataFrame:
        """A row for each class, the worst hit first: on all its inputs, under one condition, or when `clean`."""
        return self._table(self._results.classes(condition))

    def broken(
        self, condition: str = ALL_CONDITIONS, severity: int | None = None, limit: int = 8
    ) -> list[pictures.Example]:
        """Inputs that the old model gets right and the new one wrong, with their pictures and both answers."""
        results = self._results
        return pictures.examples(results, results.part(condition, severity), limit)

    def fixed(
        self, condition: str = ALL_CONDITIONS, severity: int | None = None, limit: int = 8
    ) -> list[pictures.Example]:
        """Like `broken`, for inputs that only the new model gets right."""
        results = self._results
        return pictures.examples(results, results.part(condition, severity), limit, fixed=True)

    def assert_not_worse(self) -> None:
        """Raise `AssertionError` if the new model is clearly worse anywhere, or if nothing could be tested."""
        __tracebackhide__ = True  # pytest then points at the caller's line
        junit.assert_passed(gate.checks(self._store))

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the figures to a `.csv` file, a report to an `.html` file, or the checks to JUnit `.xml`."""
        files.export(self._store, Path(path))

    def resume(self, model: Any = None, new_model: Any = None, data: Any = None, labels: Any = None) -> "Diff":
        """Carry on in this process. Give again whatever `diff` was given as an object."""
        from fuzzlens.diffs.job import DiffJob

        control.require_resumable(self._store, has_objects=True)
        for key, given in (("model", model), ("new_model", new_model), ("data", data)):
            if str(getattr(self.settings, key)).startswith(IN_MEMORY) and given is None:
                raise SettingsError(f"Run {self.id} was given its {key} as an object. Pass it to resume again.")
        _, objects, new_network = _split_inputs(model, new_model, data, labels)
        if not self.settings.new_source.startswith(IN_MEMORY):
            new_network = None
        job = DiffJob(settings_to_resume(self._store), objects, new_network)
        job.resume_from(self._store)
        control.requeue(self._store, step=job.steps_done)
        work(self._store, job)
        return self


def diff(model: Any, new_model: Any = None, data: Any = None, labels: Any = None, **settings: Any) -> Diff:
    """Compare a new model with an old one on the same images. The run is stored, so the dashboard shows it too.

    Args:
        model: the old model, as `scorecard` takes it.
        new_model: the new one. Leave it out to compare another checkpoint of the old one, given as `new_weights`.
        data: the images, as `scorecard` takes them.
        labels: a class per image. Without labels, the diff shows how often the two models disagree.
        **settings: any field of `DiffSettings`, such as `conditions=["fog"]`, `images=500` or `tolerance=0.02`.
    """
    from fuzzlens.diffs.job import DiffJob

    names, objects, new_network = _split_inputs(model, new_model, data, labels)
    chosen = DiffSettings.build(names | with_plain_paths(settings))
    chosen.require_same_task()
    # The job is built first, so that impossible settings leave no run behind.
    job = DiffJob(chosen, objects, new_network)
    store = create_run(chosen)
    work(store, job)
    return Diff(DiffStore(store.folder))


def _split_inputs(
    model: Any, new_model: Any, data: Any, labels: Any
) -> tuple[dict[str, Any], "InMemoryInputs", "Network | None"]:
    """Like `split_inputs`, and then the new model's network if it is an object."""
    names, objects = split_inputs(model, data, labels)
    # With no new model, the old module is copied again, so that new weights are not loaded into both.
    new_names, new_objects = split_inputs(model if new_model is None else new_model, None, None)
    if new_model is not None:
        names["new_model"] = new_names["model"]
    return names, objects, new_objects.model


def open_diff(run_id: str) -> Diff:
    """A stored diff, by its id or its name, the end of its id, or `latest`."""
    return Diff(open_store(run_id, DiffStore))
