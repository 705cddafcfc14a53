"""Loading what a weakness repair needs: the model that was tested, its training data, and what broke it."""

from dataclasses import dataclass, field

import numpy as np

from fuzzlens.campaign.model_under_test import InMemoryInputs, ModelUnderTest
from fuzzlens.data import ImageSet
from fuzzlens.errors import DataError, ModelError, RunError
from fuzzlens.models import Classifier
from fuzzlens.models.pixels import to_device
from fuzzlens.repair.causes import Cause, find_causes
from fuzzlens.repair.layers import TrainedLayers
from fuzzlens.repair.sources import Source, common_hashes, open_sources, settings_for_loading, why_unusable
from fuzzlens.repair.training_data import check_accuracy, load_training_data
from fuzzlens.runs import CampaignStore
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.campaign import IN_MEMORY
from fuzzlens.settings.repair import RepairSettings


@dataclass(frozen=True)
class RepairObjects:
    """Objects from a Python caller: the model and the data that the runs `tested`, and the `training` data."""

    tested: InMemoryInputs = field(default_factory=InMemoryInputs)
    training: ImageSet | None = None


@dataclass(frozen=True)
class WeaknessInputs:
    """Everything that a weakness repair starts from.

    Attributes:
        loading: the settings that name the runs' model and data, with its output read as they read it.
        tested: the original model, with the runs' data, from which the held-out images are drawn.
    """

    sources: list[Source]
    loading: CampaignSettings
    tested: ModelUnderTest
    training: ImageSet
    causes: list[Cause]
    layers: TrainedLayers

    @classmethod
    def open(
        cls, settings: RepairSettings, objects: RepairObjects, *, stored_causes: list[Cause] | None = None
    ) -> "WeaknessInputs":
        """Load it all, and raise for whatever is impossible.

        A repair that has begun passes its `stored_causes`, since its runs may have gone on, or been reviewed.
        """
        has_begun = stored_causes is not None
        sources = open_sources(settings.runs)
        for store in sources:
            store.load_plugins()
        if not has_begun:
            _require_usable(sources, settings, objects)
        hashes = common_hashes(sources)
        loading = settings_for_loading(sources[0]).model_copy(update={"device": settings.device})
        if isinstance(sources[0], CampaignStore) and (setup := sources[0].setup()):
            loading = loading.model_copy(update=setup.outputs.get("model", {}))
        _require_objects(loading, settings, objects)
        tested = ModelUnderTest.open_for_answers(loading, objects.tested)
        _require_unchanged(tested, hashes, sources[0])

        training = load_training_data(settings, loading, tested, objects.training)
        training = training.with_account(check_accuracy(tested, training, may_refuse=not has_begun))
        sample = to_device(training.images[:2], tested.model.device)
        tested.model.require_gradient(sample, "A repair")
        layers = TrainedLayers.choose(tested.model, sample, settings, len(training))
        causes = stored_causes or find_causes(sources, settings)
        return cls(sources, loading, tested, training, causes, layers)

    @property
    def original(self) -> Classifier:
        return self.tested.model

    @property
    def is_one_set(self) -> bool:
        """Whether the training data is the very data that the runs tested."""
        return self.training.digest == self.tested.data.digest

    def classes_without_training_images(self) -> list[int]:
        assert self.training.labels is not None
        return np.setdiff1d(np.arange(self.original.classes), self.training.labels).tolist()


def _require_usable(sources: list[Source], settings: RepairSettings, objects: RepairObjects) -> None:
    has_objects = objects.tested.model is not None or objects.tested.data is not None
    for store in sources:
        reason = why_unusable(store, unchecked=settings.unchecked, has_objects=has_objects)
        if reason:
            raise RunError(reason)


def _require_objects(loading: CampaignSettings, settings: RepairSettings, objects: RepairObjects) -> None:
    needed = {
        "model": (loading.model, objects.tested.model),
        "test_data": (loading.data, objects.tested.data),
        "data": (settings.data or "", objects.training),
    }
    for argument, (name, given) in needed.items():
        if name.startswith(IN_MEMORY) and given is None:
            raise RunError(f"{name} is an object in a Python program. Pass it again there, as {argument}.")


def _require_unchanged(tested: ModelUnderTest, hashes: dict[str, str], store: Source) -> None:
    advice = f"run {store.id} tested. Put that back, or start a new {store.kind}."
    if tested.model.network.digest != hashes["model"]:
        raise ModelError(f"{tested.model.network.name} does not have the weights that {advice}")
    if tested.data.digest != hashes["data"]:
        raise DataError(f"{tested.data.name} does not have the images and labels that {advice}")
