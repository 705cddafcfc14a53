"""Repairs in Python: making one, and reading one that is stored."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from fuzzlens.api import notebook
from fuzzlens.api.arguments import split_inputs, with_plain_paths
from fuzzlens.api.progress import work
from fuzzlens.api.stored import StoredRun
from fuzzlens.errors import RunError, SettingsError
from fuzzlens.export import export_product
from fuzzlens.presentation import job_summary
from fuzzlens.repair import pictures, wording
from fuzzlens.repair.report import is_of_weakness
from fuzzlens.repair.sources import choose_settings
from fuzzlens.runs import RepairStore, control, create_run, open_store
from fuzzlens.runs.catalogue import require_product
from fuzzlens.settings.campaign import IN_MEMORY
from fuzzlens.settings.repair import RepairSettings

if TYPE_CHECKING:
    from torch import Tensor

    from fuzzlens.repair.remedy import Remedy
    from fuzzlens.repair.weakness_inputs import RepairObjects


class Repair(StoredRun[RepairStore]):
    """A stored repair. Every property reads the store afresh, and none needs the model."""

    def __repr__(self) -> str:
        return f"<Repair {self.id}: {self.state}, by {self.settings.method}>"

    def _repr_html_(self) -> str | None:
        report = self._store.meta("report")
        if report is None:
            return None
        view = notebook.View(f"{self.settings.title} {self.id}", self.sentences, self.warnings)
        if is_of_weakness(report):
            rows = [list(map(notebook.TableCell, row)) for row in wording.main_rows(report)]
            view = replace(view, header=wording.HEADER, rows=rows, footnote=wording.footnote(report))
        return view.html()

    @property
    def settings(self) -> RepairSettings:
        return self._store.settings

    @property
    def summary(self) -> dict[str, Any]:
        """The object that `fuzzlens repair --json` prints."""
        return job_summary.summarise(self._store)

    @property
    def warnings(self) -> list[str]:
        """What is doubtful about the results, a sentence each."""
        return job_summary.warnings(self._store)

    @property
    def report(self) -> dict[str, Any]:
        """All the figures of a finished repair."""
        require_product(self._store)
        return self._store.meta("report")

    @property
    def sentences(self) -> list[str]:
        """Whether it worked, what it gained and what it cost."""
        report = self.report
        if is_of_weakness(report):
            return [wording.headline(report), *wording.sentences(report)]
        return [job_summary.repair_verdict(report)]

    @property
    def accuracy(self) -> pd.DataFrame:
        """A column for each model, and a row for each set of held-out images and for each condition."""
        report = self.report
        by_condition = {row["name"]: row["accuracy"] for row in report.get("rows", [])}
        return pd.DataFrame.from_dict(report["accuracy"] | by_condition, orient="index")

    @property
    def weights(self) -> Path:
        """The safetensors file of the repaired weights."""
        require_product(self._store)
        return self._store.product

    def state_dict(self) -> dict[str, "Tensor"]:
        """The repaired weights, for `load_state_dict`."""
        from safetensors.torch import load_file

        return load_file(self.weights)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Copy the repaired weights to a new `.safetensors` file."""
        export_product(self._store, Path(path))

    @property
    def broken(self) -> list[pictures.BrokenImage]:
        """The first of the clean images that the original reads rightly and the repaired model does not."""
        self._weakness_report()
        return pictures.broken_images(self._store)

    @property
    def remedy(self) -> "Remedy":
        """What it trained on, as a transform for your own training."""
        from fuzzlens.repair.remedy import Remedy

        return Remedy([cause["spelling"] for cause in self._weakness_report()["causes"]])

    @property
    def code(self) -> str:
        """The lines of Python that make the `remedy` without this run."""
        return wording.take_home(self._weakness_report())

    def _weakness_report(self) -> dict[str, Any]:
        if self.settings.method != "weakness":
            raise RunError(f"Repair {self.id} trained on findings. Only one with method='weakness' has this.")
        return self.report

    def resume(
        self, model: Any = None, data: Any = None, labels: Any = None, *, test_data: Any = None, test_labels: Any = None
    ) -> "Repair":
        """Carry on in this process. Give again whatever `repair` was given as an object."""
        from fuzzlens.campaign.model_under_test import silent
        from fuzzlens.worker.repairs import rebuild

        control.require_resumable(self._store, has_objects=True)
        _, objects = _split_objects(model, data, labels, test_data, test_labels)
        job = rebuild(self._store, silent, objects)
        control.requeue(self._store, step=job.steps_done)
        work(self._store, job)
        return self


def repair(
    runs: Any = "latest",
    data: Any = None,
    labels: Any = None,
    *,
    model: Any = None,
    test_data: Any = None,
    test_labels: Any = None,
    **settings: Any,
) -> Repair:
    """Retrain a copy of a model against what broke it, and judge it beside controls. The original is never changed.

    Args:
        runs: a scorecard or a campaign, or a list of them. Each is an object, an id or a name.
        data: the model's training images: a name, a path, an array, a tensor, a `Dataset` or a `DataLoader`.
        labels: a class for each image, if `data` is an array.
        model, test_data, test_labels: the module and the arrays that the runs tested, if those were objects.
        **settings: any field of `RepairSettings`, such as `steps=1000` or `train_layers="early"`. The `method` is
            `weakness` unless a campaign had no mutators.
    """
    from fuzzlens.campaign.model_under_test import silent
    from fuzzlens.worker.repairs import build

    listed = runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs]
    names, objects = _split_objects(model, data, labels, test_data, test_labels)
    ids = [run.id if isinstance(run, StoredRun) else run for run in listed]
    chosen = choose_settings({"runs": ids, **names, **with_plain_paths(settings)})
    if chosen.method == "findings" and objects.training:
        raise SettingsError("A repair on findings reads its training data from files. Save the arrays as an npz file.")
    # The job is built first, so that impossible settings leave no run behind.
    job = build(chosen, silent, objects)
    store = create_run(chosen)
    work(store, job)
    return Repair(RepairStore(store.folder))


def _split_objects(
    model: Any, data: Any, labels: Any, test_data: Any, test_labels: Any
) -> tuple[dict[str, Any], "RepairObjects"]:
    """The setting that names the training data, if any is given, and the objects behind the arguments."""
    from fuzzlens.repair.weakness_inputs import RepairObjects

    tested_names, tested = split_inputs(model, test_data, test_labels)
    if not all(name.startswith(IN_MEMORY) for name in tested_names.values()):
        raise SettingsError("A repair loads the model and the test data that its runs name. Give them only as objects.")
    names, given = split_inputs(None, data, labels)
    if given.data is None:
        return names, RepairObjects(tested)
    name = f"{IN_MEMORY}training data"
    return {"data": name}, RepairObjects(tested, replace(given.data, name=name))


def open_repair(run_id: str) -> Repair:
    """A stored repair, by its id or its name, the end of its id, or `latest`."""
    return Repair(open_store(run_id, RepairStore))
