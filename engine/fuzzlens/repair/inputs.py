"""Loading what a repair needs: the model that was tested, its training data, and what broke it."""

from dataclasses import dataclass

import numpy as np

from fuzzlens.audits.store import AuditStore
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.data import ImageSet
from fuzzlens.errors import RunError
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models import Classifier
from fuzzlens.models.pixels import to_device
from fuzzlens.repair.causes import Cause, find_causes
from fuzzlens.repair.findings import SplitFindings
from fuzzlens.repair.layers import TrainedLayers
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.repair.shortcuts import Shortcuts
from fuzzlens.repair.sources import Source, open_sources, require_same_subject, why_unusable
from fuzzlens.repair.training_data import check_accuracy, load_training_data
from fuzzlens.runs import pins
from fuzzlens.runs.catalogue import open_store
from fuzzlens.settings.model_and_data import OneModelSettings
from fuzzlens.settings.run import IN_MEMORY


@dataclass(frozen=True)
class RepairInputs:
    """Everything that a repair starts from.

    Attributes:
        loading: the settings that name the runs' model and data, with its output read as they read it.
        tested: the original model, with the runs' data, from which the held-out images are drawn.
        causes, findings: what it trains on. Its method says which of the two it has.
        shortcuts: the marks that the causes stand for, if it learns from an audit.
    """

    sources: list[Source]
    loading: OneModelSettings
    tested: ModelUnderTest
    training: ImageSet
    causes: list[Cause]
    findings: SplitFindings | None
    layers: TrainedLayers
    shortcuts: Shortcuts | None = None

    @classmethod
    def open(
        cls, settings: RepairSettings, objects: InMemoryInputs, *, stored_causes: list[Cause] | None = None
    ) -> "RepairInputs":
        """Load it all, and raise for whatever is impossible.

        A repair that has begun passes its `stored_causes`, since its runs may have gone on, or been reviewed.
        """
        has_begun = stored_causes is not None
        sources = open_sources(settings.runs)
        for store in sources:
            store.load_plugins()
        if not has_begun:
            _require_usable(sources, settings, objects)
        require_same_subject(sources)
        loading = sources[0].settings.model_copy(update=settings.hardware)
        if isinstance(sources[0], CampaignStore) and (setup := sources[0].setup()):
            loading = loading.model_copy(update=setup.outputs.get("model", {}))
        _require_objects(loading, settings, objects)
        tested = ModelUnderTest.open(loading, objects)
        for store in sources:
            pins.require_unchanged(store, tested.basis)

        training = load_training_data(settings, loading, tested, objects.training_data)
        training = training.with_account(check_accuracy(tested, training, may_refuse=not has_begun))
        sample = to_device(training.images[:2], tested.model.device)
        tested.model.require_gradient(sample, "A repair")
        # An anchored model does best with every layer free, however little data there is.
        to_memorise = len(training) if settings.method == "findings" else None
        layers = TrainedLayers.choose(tested.model, sample, settings.train_layers, to_memorise)
        if isinstance(sources[0], AuditStore):
            shortcuts = Shortcuts.of(sources[0])
            return cls(sources, loading, tested, training, shortcuts.causes, None, layers, shortcuts)
        if settings.method == "weakness":
            return cls(
                sources, loading, tested, training, stored_causes or find_causes(sources, settings), None, layers
            )
        campaigns = [open_store(store.id, CampaignStore) for store in sources]
        findings = SplitFindings.gather(campaigns, settings)
        return cls(sources, loading, tested, training, [], findings, layers)

    @property
    def original(self) -> Classifier:
        return self.tested.model

    @property
    def is_one_set(self) -> bool:
        """Whether the training data is the very data that the runs tested."""
        return self.training.digest == self.tested.data.digest

    def classes_without_findings(self) -> list[int]:
        assert self.findings
        assert self.findings.taught.labels is not None
        assert self.tested.data.labels is not None
        return np.setdiff1d(self.tested.data.labels, self.findings.taught.labels).tolist()

    def classes_without_training_images(self) -> list[int]:
        assert self.training.labels is not None
        return np.setdiff1d(np.arange(self.original.classes), self.training.labels).tolist()


def _require_usable(sources: list[Source], settings: RepairSettings, objects: InMemoryInputs) -> None:
    # A repair on findings runs their campaigns again, which may need more objects than it can be given.
    has_objects = settings.method == "weakness" and (objects.model is not None or objects.data is not None)
    for store in sources:
        reason = why_unusable(store, unchecked=settings.unchecked, has_objects=has_objects)
        if reason:
            raise RunError(reason)


def _require_objects(loading: OneModelSettings, settings: RepairSettings, objects: InMemoryInputs) -> None:
    needed = {
        "model": (loading.model, objects.model),
        "test_data": (loading.data, objects.data),
        "data": (settings.data or "", objects.training_data),
    }
    for argument, (name, given) in needed.items():
        if name.startswith(IN_MEMORY) and given is None:
            raise RunError(f"{name} is an object in a Python program. Pass it again there, as {argument}.")
