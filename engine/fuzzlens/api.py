"""The Python API: `fuzz`, `measure`, `check` and `open_run`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fuzzlens import export, worker
from fuzzlens.data import ImageSet
from fuzzlens.errors import RunError, SettingsError
from fuzzlens.presentation import summary
from fuzzlens.records import Finding, Measurement, NonFinite, RunState
from fuzzlens.runs import CampaignStore, control, create_run, open_store, reviews
from fuzzlens.settings import Budget, CampaignSettings, files
from fuzzlens.settings.campaign import IN_MEMORY
from fuzzlens.settings.criteria import CriterionSettings

if TYPE_CHECKING:
    from fuzzlens.campaign.model_under_test import InMemoryInputs
    from fuzzlens.health import Health
    from fuzzlens.inspection.inspector import Reproduction
    from fuzzlens.inspection.shrink import Shrunk


class Run:
    """A stored run. Every property reads the store afresh, and none needs the model."""

    def __init__(self, store: CampaignStore) -> None:
        self._store, self.id = store, store.id

    def __repr__(self) -> str:
        setup = self._store.setup()
        return (
            f"<Run {self.id}: {self.state}, {summary.headline(self._store.progress(), bool(setup and setup.referee))}>"
        )

    @property
    def settings(self) -> CampaignSettings:
        return self._store.settings

    @property
    def state(self) -> RunState:
        return control.status(self._store).state

    @property
    def summary(self) -> dict[str, Any]:
        """The totals that `fuzzlens run --json` prints."""
        return summary.summarise(self._store)

    @property
    def coverage(self) -> dict[str, float]:
        return self._store.progress().coverage

    @property
    def findings(self) -> pd.DataFrame:
        """A row per current finding, in order of discovery."""
        names = self._store.class_names
        rows = [export.table_row(finding, names) for finding in self._store.findings.select()]
        return pd.DataFrame(rows, columns=list(export.COLUMNS))

    @property
    def images(self) -> np.ndarray:
        """The current findings' pictures, uint8 `[N, H, W, C]`, in order of discovery."""
        findings = self._store.findings
        return export.to_arrays(findings.select(), findings.image_shape)["images"]

    @property
    def curves(self) -> pd.DataFrame:
        """A row per step (at most 4,096, evenly spaced) with the totals so far, and a column per criterion. The first
        row is the seeds alone."""
        rows = [{**vars(point), **point.coverage} for point in self._store.curve()]
        return pd.DataFrame(rows).drop(columns="coverage", errors="ignore")

    @property
    def non_finite(self) -> list[NonFinite]:
        """The first images on which the model gave NaN or infinity."""
        return self._store.non_finite()

    @property
    def mutators(self) -> pd.DataFrame:
        """A row per mutator with what it yielded."""
        return pd.DataFrame(summary.mutator_yields(self._store))

    @property
    def seeds(self) -> pd.DataFrame:
        """A row per usable seed with its tries and the closest that it came to failing."""
        return pd.DataFrame(summary.seed_efforts(self._store))

    def finding(self, finding_id: int) -> Finding | None:
        """One finding with its pictures and lineage, superseded or not."""
        return self._store.findings.get(int(finding_id))

    def review(self, finding_id: int, real: bool | None) -> None:
        """Give your own verdict on a finding, which outranks the referee's. None withdraws it."""
        reviews.record(self._store.folder, int(finding_id), real)

    def reproduce(self, finding_id: int, model: Any = None) -> "Reproduction":
        """Make a finding again from its seed, and ask the model. Give `model` if `fuzz` was given it as an object."""
        from fuzzlens.inspection.inspector import FindingInspector

        return FindingInspector(self._store, model).reproduce(self._require(finding_id))

    def shrink(self, finding_id: int, model: Any = None) -> "Shrunk":
        """Drop and weaken a finding's mutations for as long as the model makes the same mistake."""
        from fuzzlens.inspection.inspector import FindingInspector
        from fuzzlens.inspection.shrink import shrink

        return shrink(FindingInspector(self._store, model), self._require(finding_id))

    def _require(self, finding_id: int) -> Finding:
        if (finding := self.finding(finding_id)) is None:
            raise RunError(f"Run {self.id} has no finding {finding_id}. Its `findings` table lists the ids.")
        return finding

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the current findings to an `.npz`, `.zip` or `.csv` file, or a report to an `.html` file."""
        export.export(self._store, Path(path))

    def pause(self) -> None:
        control.pause(self._store)

    def stop(self) -> None:
        control.stop(self._store)

    def resume(
        self,
        model: Any = None,
        images: Any = None,
        labels: Any = None,
        *,
        profile_data: Any = None,
        referee: Any = None,
        peers: Sequence[Any] = (),
    ) -> "Run":
        """Carry on in this process. Give again whatever `fuzz` was given as an object."""
        from fuzzlens.campaign.resume import prepare

        control.require_resumable(self._store, has_objects=True)
        names, supplied = _gather(model, images, labels, profile_data, referee, peers)
        for key, value in self.settings:
            sources = value if isinstance(value, tuple) else (value,)
            if any(str(source).startswith(IN_MEMORY) for source in sources) and key not in names:
                raise SettingsError(f"Run {self.id} was given its {key} as an object. Pass it to resume again.")
        campaign = prepare(self._store, supplied)
        control.requeue(self._store, step=campaign.progress.step)
        worker.work(self._store, campaign)
        return self


def open_run(run_id: str) -> Run:
    """A stored campaign, by its id, the end of its id, or `latest`."""
    return Run(open_store(run_id, CampaignStore))


def fuzz(
    model: Any,
    images: Any,
    labels: Any = None,
    *,
    preset: str | os.PathLike[str] | None = None,
    profile_data: Any = None,
    referee: Any = None,
    peers: Sequence[Any] = (),
    **settings: Any,
) -> Run:
    """Run a campaign in this process. It is stored, so the dashboard shows it too.

    Args:
        model: a `torch.nn.Module` that takes `[N, C, H, W]` floats in [0, 1], or a name as on the command line.
            A module is copied, never changed.
        images: an array or tensor of 8-bit images or of floats in [0, 1], or a name or a path.
        labels: a class per image. Without labels, the model's own predictions stand in.
        preset: a preset's name or a TOML file, which the other arguments override.
        profile_data: images for the neurons' usual ranges, given like `images`.
        referee: a second model, given like `model`, or `"none"`.
        peers: DeepXplore's other models, each given like `model`.
        **settings: any field of `CampaignSettings`. `inputs`, `passes`, `seconds` and `coverage` make the budget.
    """
    from fuzzlens.campaign.inputs import CampaignInputs
    from fuzzlens.campaign.loop import Campaign

    names, supplied = _gather(model, images, labels, profile_data, referee, peers)
    if budget := {key: settings.pop(key) for key in Budget.model_fields if key in settings}:
        settings["budget"] = budget
    values = files.read_values(os.fspath(preset)) if preset else {}
    chosen = CampaignSettings.build(files.override(values, {**names, **_with_plain_paths(settings)}))
    campaign = Campaign(CampaignInputs.build(chosen, supplied))
    store = create_run(chosen)
    worker.work(store, campaign)
    return Run(store)


def measure(
    model: Any,
    images: Any,
    labels: Any = None,
    *,
    criteria: str | Sequence[str | CriterionSettings] | None = None,
    profile_data: Any = None,
    **settings: Any,
) -> Measurement:
    """The coverage of `images`, with nothing mutated or stored. The arguments are those of `fuzz`.

    `criteria` are spelt as on the command line. The default is five, or the two of them that need no profile.
    """
    from fuzzlens.campaign.model_under_test import ModelUnderTest, silent

    names, supplied = _gather(model, images, labels, profile_data, None, ())
    chosen = CampaignSettings.build(names | _with_plain_paths(settings) | ({"criteria": criteria} if criteria else {}))
    return ModelUnderTest.open(chosen, supplied, chosen.criteria).measure(chosen.criteria, chosen.layers, silent)


def check(model: Any, images: Any, labels: Any = None, *, referee: Any = None, **settings: Any) -> "Health":
    """Whether a model is fit to fuzz on these images, as `fuzzlens check` reports it. The arguments are `fuzz`'s."""
    from fuzzlens.health import check_health

    names, supplied = _gather(model, images, labels, None, referee, ())
    return check_health(CampaignSettings.build(names | _with_plain_paths(settings)), supplied)


def _with_plain_paths(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in values.items()}


def _gather(
    model: Any, images: Any, labels: Any, profile_data: Any, referee: Any, peers: Any
) -> tuple[dict[str, Any], "InMemoryInputs"]:
    """Settings that name each argument, and the objects behind those that are not names."""
    from fuzzlens.campaign.model_under_test import InMemoryInputs
    from fuzzlens.models import Network

    given = _with_plain_paths({"model": model, "data": images, "profile_data": profile_data, "referee": referee})
    if isinstance(given["data"], str) and labels is not None:
        raise SettingsError(
            f"{given['data']} brings its own labels. Leave out `labels`, or give the images as an array."
        )
    objects: dict[str, Any] = {}
    for key, value in given.items():
        if value is None or isinstance(value, str):
            continue
        if key in ("model", "referee"):
            objects[key] = Network.copy_of(_name(value), value)
        else:
            objects[key] = ImageSet.from_arrays(f"{IN_MEMORY}{key}", value, labels if key == "data" else None)
    names = {key: objects[key].name if key in objects else value for key, value in given.items() if value is not None}
    if listed := list(peers) if isinstance(peers, list | tuple) else [peers]:
        copies = [None if isinstance(each, str) else Network.copy_of(_name(each), each) for each in listed]
        names["peers"] = [copy.name if copy else each for copy, each in zip(copies, listed, strict=True)]
        objects["peers"] = tuple(copies)
    return names, InMemoryInputs(**objects)


def _name(module: Any) -> str:
    return f"{IN_MEMORY}{type(module).__name__}"
