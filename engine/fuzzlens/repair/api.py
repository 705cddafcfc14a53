"""Repairs in Python: making one, and reading one that is stored."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, Unpack

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.diffs.settings import DiffSettings
from fuzzlens.errors import RunError, SettingsError
from fuzzlens.loading.keywords import DataKeywords, Mutators, Names, RunKeywords
from fuzzlens.loading.objects import ImagesLike, InMemoryInputs, LabelsLike, ModelLike, split_inputs
from fuzzlens.repair.settings import Method
from fuzzlens.repair.sources import choose_settings
from fuzzlens.repair.store import BrokenImage, RepairStore, broken_images
from fuzzlens.repair.view import has_intervals, repair_view, take_home
from fuzzlens.runs import pins
from fuzzlens.runs.api import StoredRun, data_frame
from fuzzlens.runs.catalogue import open_store
from fuzzlens.runs.job import Job
from fuzzlens.settings.model_and_data import OneModelSettings
from fuzzlens.settings.run import IN_MEMORY
from fuzzlens.training.api import TrainingRun
from fuzzlens.training.store import require_product
from fuzzlens.views.view import View

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor

    from fuzzlens.repair.remedy import Remedy


_DIFF_IMAGES = 500
_ONE_SET = "The training data is the data that was tested"  # as repairs of format 3 warned


class Repair(TrainingRun[RepairStore]):
    """A stored repair. `weights` is its safetensors file, which `export` copies."""

    store_class = RepairStore
    page = "repair"

    @staticmethod
    def job_class() -> type[Job]:
        from fuzzlens.repair.job import RepairJob

        return RepairJob

    def __repr__(self) -> str:
        return f"<Repair {self.id}: {self.state}, by {self.settings.method}>"

    def view(self) -> View:
        return repair_view(self.store)

    def hints(self) -> list[str]:
        return (
            [f"The repaired weights, for --weights, are in {self.store.product}"] if self.store.product.exists() else []
        )

    @property
    def report(self) -> dict[str, Any]:
        """All the figures of a finished repair."""
        require_product(self.store)
        return self.store.meta("report")

    @property
    def sentences(self) -> list[str]:
        """Whether it worked, what it gained and what it cost."""
        require_product(self.store)
        view = self.view()
        return [line for line in (view.headline, *view.sentences) if line]

    @property
    def accuracy(self) -> "pd.DataFrame":
        """A column for each model, and a row for each set of held-out images and for each condition."""
        report = self.report
        by_condition = {row["name"]: row["accuracy"] for row in report.get("rows", [])}
        rows = report["accuracy"] | by_condition
        return data_frame(rows.values()).set_axis(list(rows))

    def state_dict(self) -> dict[str, "Tensor"]:
        """The repaired weights, for `load_state_dict`."""
        from safetensors.torch import load_file

        return load_file(self.weights)

    @property
    def broken(self) -> list[BrokenImage]:
        """The first of the clean images that the original reads rightly and the repaired model does not."""
        if not has_intervals(self.report):
            raise RunError(f"Repair {self.id} kept no pictures. Repair the model again to see them.")
        return broken_images(self.store)

    @property
    def remedy(self) -> "Remedy":
        """What it trained on, as a transform for your own training."""
        from fuzzlens.repair.remedy import Remedy

        if audit := self.report.get("audit"):
            raise RunError(
                f"The remedy for a shortcut is in the file that audit {audit} exports. `code` shows its use."
            )
        return Remedy([cause["spelling"] for cause in self._weakness_report()["causes"]])

    @property
    def code(self) -> str:
        """The lines of Python that make the `remedy` without this run."""
        return take_home(self._weakness_report())

    def _weakness_report(self) -> dict[str, Any]:
        if self.settings.method != "weakness":
            raise RunError(f"Repair {self.id} trained on findings. Only one with method='weakness' has this.")
        return self.report

    def full_diff(self) -> DiffSettings:
        """The diff of the original and the repaired model, which leaves out the images that were trained on."""
        return DiffSettings.like(
            self._original(), new_weights=str(self.weights), images=_DIFF_IMAGES, name="Original and repaired"
        )

    def campaign_again(self) -> CampaignSettings:
        """The campaign that it learnt from, on the repaired model."""
        self._original()
        campaign = self.store.as_it_ran(self.report["campaign"])
        return CampaignSettings.build(campaign | {"weights": str(self.weights), "name": "Repaired model"})

    def _original(self) -> OneModelSettings:
        """The settings of the model and the data that were tested. Raises if either has changed since."""
        campaign = self.store.as_it_ran(self.report["campaign"])
        tested = {key: value for key, value in campaign.items() if OneModelSettings.takes(key)}
        original = OneModelSettings.from_stored(tested | {"weights_entry": self.report.get("weights_entry")})
        if not pins.are_taken(self.store) and any(_ONE_SET in warning for warning in self.warnings):
            raise RunError(
                f"Repair {self.id} trained on some of the images that were tested, and did not record which. "
                "Repair the model again."
            )
        pins.require_same_inputs(self.store, original)
        return original

    def resume(
        self,
        model: ModelLike | None = None,
        data: "ImagesLike | None" = None,
        labels: LabelsLike = None,
        *,
        test_data: "ImagesLike | None" = None,
        test_labels: LabelsLike = None,
    ) -> Self:
        """Carry on in this process. Give again whatever `repair` was given as an object."""
        return self._resume(*_split_objects(model, data, labels, test_data, test_labels))


class RepairKeywords(RunKeywords, DataKeywords, total=False):
    method: Method
    unchecked: bool
    train_layers: Names
    steps: int
    epochs: int
    rate: float
    images: int
    conditions: Mutators
    worst: int
    severity: int
    draws: int
    share: float
    findings: int
    fresh_inputs: int


def repair(
    runs: str | StoredRun[Any] | Sequence[str | StoredRun[Any]] = "latest",
    data: "ImagesLike | None" = None,
    labels: LabelsLike = None,
    *,
    model: ModelLike | None = None,
    test_data: "ImagesLike | None" = None,
    test_labels: LabelsLike = None,
    **options: Unpack[RepairKeywords],
) -> Repair:
    """Retrain a copy of a model against what broke it, and judge it beside controls. The original is never changed.

    Args:
        runs: an audit, a scorecard or a campaign, or a list of the last two. Each is an object, an id or a name.
        data, labels: the model's training images.
        model, test_data, test_labels: the module and the arrays that the runs tested, if those were objects.
        **options: as `fuzzlens repair --help` describes them.

    Example:
        >>> import fuzzlens
        >>> card = fuzzlens.scorecard("lenet1", "mnist:test", conditions=["rotate"], images=100)
        >>> list(fuzzlens.repair(card, "mnist:train", steps=5, images=10).accuracy)
        ['original', 'control', 'augmix', 'repaired']
    """
    listed = runs if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs]
    given, objects = _split_objects(model, data, labels, test_data, test_labels, **options)
    ids = [run if isinstance(run, str) else run.id for run in listed]
    return Repair.start(choose_settings({"runs": ids, **given}), objects)


def _split_objects(
    model: Any, data: Any, labels: LabelsLike, test_data: Any, test_labels: LabelsLike, **options: Any
) -> tuple[dict[str, Any], InMemoryInputs]:
    """The repair's own settings, and the objects behind the arguments."""
    tested_names, tested = split_inputs(test_labels, model=model, data=test_data)
    if not all(name.startswith(IN_MEMORY) for name in tested_names.values()):
        raise SettingsError("A repair loads the model and the test data that its runs name. Give them only as objects.")
    given, training = split_inputs(labels, data=data, **options)
    if training.data is None:
        return given, tested
    name = f"{IN_MEMORY}training data"
    return {**given, "data": name}, replace(tested, training_data=replace(training.data, name=name))


def open_repair(run_id: str) -> Repair:
    """A stored repair, by its id or its name, the end of its id, or `latest`.

    Example:
        >>> import fuzzlens
        >>> card = fuzzlens.scorecard("lenet1", "mnist:test", conditions=["fog"], images=1)
        >>> made = fuzzlens.repair(card, conditions=["fog"], steps=1, images=4)
        >>> fuzzlens.open_repair("latest").id == made.id
        True
    """
    return Repair(open_store(run_id, RepairStore))
