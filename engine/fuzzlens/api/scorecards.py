"""Scorecards in Python: measuring one, and reading one that is stored."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from fuzzlens.api import notebook
from fuzzlens.api.arguments import split_inputs, with_plain_paths
from fuzzlens.api.progress import work
from fuzzlens.api.stored import StoredRun
from fuzzlens.errors import SettingsError
from fuzzlens.export import junit
from fuzzlens.runs import ScorecardStore, control, create_run, open_store
from fuzzlens.scorecards import classes, files, gate, pictures, sentences, summary
from fuzzlens.scorecards.intervals import Estimate
from fuzzlens.scorecards.results import Results, require_results
from fuzzlens.scorecards.worst_case import WorstCase
from fuzzlens.settings.campaign import IN_MEMORY
from fuzzlens.settings.floors import as_floors
from fuzzlens.settings.scorecard import ScorecardSettings
from fuzzlens.settings.traffic import as_entries, read_traffic
from fuzzlens.text import plural
from fuzzlens.worker.devices import settings_to_resume

if TYPE_CHECKING:
    import plotly.graph_objects as go

    from fuzzlens.campaign.model_under_test import InMemoryInputs

_CLASS_COLUMNS = ("label", "name", "images", "clean", "accuracy", "low", "high", "mistaken_for", "stands_out")
_WORST_CASE_COLUMNS = ("eps", "accuracy", "low", "high")


class Scorecard(StoredRun[ScorecardStore]):
    """A stored scorecard. Every property reads the store afresh, and none needs the model.

    For images without labels, each accuracy is the share of the answers that are the same as for the clean image.
    """

    def __repr__(self) -> str:
        conditions = plural(len(self.settings.conditions), "condition")
        return f"<Scorecard {self.id}: {self.state}, {plural(self.images, 'image')} under {conditions}>"

    def _repr_html_(self) -> str | None:
        return notebook.of_scorecard(self._store).html() if self.images else None

    def figure(self) -> "go.Figure":
        """A Plotly heat map of every condition and severity, with the worst first."""
        from fuzzlens.api import figures

        return figures.scorecard(self._store)

    @property
    def _results(self) -> Results:
        return require_results(self._store)

    @property
    def settings(self) -> ScorecardSettings:
        return self._store.settings

    @property
    def summary(self) -> dict[str, Any]:
        """The object that `fuzzlens scorecard --json` prints."""
        return summary.summarise(self._store)

    @property
    def warnings(self) -> list[str]:
        """What is doubtful about the results, a sentence each."""
        return summary.warnings(self._store)

    @property
    def images(self) -> int:
        """How many images have been through every condition."""
        return self._store.last_step()

    @property
    def clean(self) -> float:
        """The accuracy on the unchanged images."""
        return self._results.clean.value

    @property
    def cells(self) -> pd.DataFrame:
        """A row for each condition and severity, with its `accuracy` and the interval from `low` to `high`."""
        return pd.DataFrame(summary.cell_rows(self._results))

    @property
    def sentences(self) -> list[str]:
        """Three sentences: the worst conditions, from what severity, and for which classes."""
        return sentences.opening(self._results)

    @property
    def mce(self) -> Estimate | None:
        """The mean corruption error. It needs ImageNet's classes, labels, and all 15 common corruptions."""
        return self._results.mce

    @property
    def worst_case(self) -> pd.DataFrame:
        """A row for each `eps`, with the `accuracy` under attack and its interval. It needs `worst_case=True`."""
        worst_case = WorstCase.of(self._store)
        return pd.DataFrame(worst_case.plain()["points"] if worst_case else [], columns=list(_WORST_CASE_COLUMNS))

    def expected_accuracy(self, traffic: Mapping[str, float | str] | Sequence[str] | None = None) -> Estimate:
        """The accuracy on a mixture such as `{"fog": 0.1, "low_light:1..3": 0.2}`, whose other images are clean.

        By default, the mixture is the one that is stored with the run.
        """
        if traffic is None:
            return self._results.expected(self._store.traffic())
        return self._results.expected(read_traffic(as_entries(traffic), self.settings.conditions))

    def classes(self, condition: str, severity: int) -> pd.DataFrame:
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
            for result in classes.suffering_classes(results, results.cell(condition, severity))
        ]
        return pd.DataFrame(rows, columns=list(_CLASS_COLUMNS))

    def failures(self, condition: str, severity: int, limit: int = 8) -> list[pictures.Example]:
        """Images that the model reads rightly when clean and wrongly in a cell, each with both pictures."""
        results = self._results
        return pictures.failures(results, results.cell(condition, severity), limit)

    def assert_accuracy(self, floors: float | str | Mapping[str, float | str] | Sequence[str]) -> None:
        """Raise `AssertionError` if an accuracy is below its floor, or if nothing could be tested.

        A number is for the clean images and every cell. `{"clean": 0.95, "fog:1..3": 0.8}` is for those alone.
        """
        __tracebackhide__ = True  # pytest then points at the caller's line
        junit.assert_passed(gate.checks(self._store, as_floors(floors)))

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the cells to a `.csv` file, a report to an `.html` file, or the floors' results to JUnit `.xml`."""
        files.export(self._store, Path(path))

    def resume(self, model: Any = None, data: Any = None, labels: Any = None) -> "Scorecard":
        """Carry on in this process. Give again whatever `scorecard` was given as an object."""
        from fuzzlens.scorecards.job import ScorecardJob

        control.require_resumable(self._store, has_objects=True)
        _, objects = split_inputs(model, data, labels)
        self._require_objects(objects)
        job = ScorecardJob(settings_to_resume(self._store), objects)
        job.resume_from(self._store)
        control.requeue(self._store, step=job.steps_done)
        work(self._store, job)
        return self

    def _require_objects(self, objects: "InMemoryInputs") -> None:
        for key in ("model", "data"):
            if getattr(self.settings, key).startswith(IN_MEMORY) and getattr(objects, key) is None:
                raise SettingsError(f"Run {self.id} was given its {key} as an object. Pass it to resume again.")


def scorecard(model: Any, data: Any, labels: Any = None, **settings: Any) -> Scorecard:
    """Measure how often a model fails under each condition. The run is stored, so the dashboard shows it too.

    Args:
        model: a `torch.nn.Module` or any other callable that takes `[N, C, H, W]` floats in [0, 1], or a name or a
            path as on the command line. A module is copied, never changed.
        data: an array or tensor of 8-bit images or of floats in [0, 1], a `Dataset`, a `DataLoader`, a name or a path.
        labels: a class per image. Without labels, the scorecard shows how often the model's answer changes.
        **settings: any field of `ScorecardSettings`, such as `conditions=["fog", "rotate"]` or `images=500`.
    """
    from fuzzlens.scorecards.job import ScorecardJob

    names, objects = split_inputs(model, data, labels)
    chosen = ScorecardSettings.build(names | with_plain_paths(settings))
    # The job is built first, so that impossible settings leave no run behind.
    job = ScorecardJob(chosen, objects)
    store = create_run(chosen)
    work(store, job)
    return Scorecard(ScorecardStore(store.folder))


def open_scorecard(run_id: str) -> Scorecard:
    """A stored scorecard, by its id or its name, the end of its id, or `latest`."""
    return Scorecard(open_store(run_id, ScorecardStore))
