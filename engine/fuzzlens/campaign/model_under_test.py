"""The model under test with its data: what a campaign, a measurement and a preview all start from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fuzzlens import library
from fuzzlens.coverage import NeuronSpace, Tracker, load_profile
from fuzzlens.data import ImageSet, labels, load_data
from fuzzlens.data.decoding import Framing
from fuzzlens.data.folders import FileStream, reframe
from fuzzlens.errors import DataError, SettingsError
from fuzzlens.models import Classifier, Network
from fuzzlens.models.devices import default_batch_size, pick_device
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.neurons import neuron_names
from fuzzlens.records import Measurement
from fuzzlens.settings import CampaignSettings, bundled
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.model_and_data import read_mapping
from fuzzlens.text import join_truncated, plural

GRADIENT_BATCH = 128

ProgressCallback = Callable[[str, float], None]
"""Told what is being done, and the share of it that is done."""


def silent(activity: str, share: float) -> None:
    """The report that goes nowhere."""


@dataclass(frozen=True)
class InMemoryInputs:
    """Objects from the Python API. Each stands in for the setting of its kind, whose value starts with `python:`."""

    model: Network | None = None
    data: ImageSet | None = None
    profile_data: ImageSet | None = None
    referee: Network | None = None
    peers: tuple[Network | None, ...] = ()  # None where the peer is a name


@dataclass(frozen=True)
class ModelUnderTest:
    """`data` has the model's classes for labels. `framing` is how image files were brought to its size."""

    model: Classifier
    data: ImageSet
    profile_data: ImageSet | None
    batch_size: int
    framing: Framing
    mapping: dict[str, str]

    @classmethod
    def open(
        cls, settings: CampaignSettings, supplied: InMemoryInputs, criteria: Sequence[CriterionSettings]
    ) -> "ModelUnderTest":
        """Load everything that measuring `criteria` takes, and check that it fits together."""
        tested = cls.open_unlabelled(settings, supplied)
        needy = next((criterion for criterion in criteria if criterion.needs_profile), None)
        profile_data = tested._open_profile_data(settings, supplied, needy) if needy else None
        return replace(tested, data=tested.labelled(tested.data), profile_data=profile_data)

    @classmethod
    def open_unlabelled(cls, settings: CampaignSettings, supplied: InMemoryInputs) -> "ModelUnderTest":
        """With the labels as the data has them, which may not be the model's classes."""
        device, data = pick_device(settings.device), supplied.data or load_data(settings.data)
        model, data = ModelSpec.of_model(settings, supplied.model).open_with_data(data, device)
        labels.require_known(data, read_mapping(settings.mapping))
        entry = None if supplied.data else library.find("data", settings.data)
        saved = entry.mapping(library.pin("model", settings.model)) if entry else ()
        framing = data.images.framing if isinstance(data.images, FileStream) else Framing(data.shape)
        size = settings.batch_size or _batch_size(settings, model, data)
        return cls(model, data, None, size, framing, read_mapping((*saved, *settings.mapping)))

    def classes(self, data: ImageSet) -> labels.Classes:
        return labels.Classes(self.model.classes, self.model.network.classes, data.names)

    def labelled(self, data: ImageSet) -> ImageSet:
        return labels.assign(data, self.classes(data), self.mapping, self.model.network.name)

    def _open_profile_data(
        self, settings: CampaignSettings, supplied: InMemoryInputs, needy: CriterionSettings
    ) -> ImageSet:
        if (source := settings.profile_source) is None:
            raise SettingsError(
                f"{needy.spelling} needs to know the neurons' usual values. Give the model's training images as "
                "profile data (--profile-data), or use criteria that need none, such as nc and tknc."
            )
        same = source == settings.data and not supplied.data
        data = reframe(supplied.profile_data or (self.data if same else load_data(source)), self.framing)
        foreign = source in bundled.DATA and settings.model not in bundled.MODELS
        if data.shape != self.data.shape and (foreign or self.model.network.shape is None):
            raise DataError(
                f"The profile data {data.name} has images of shape {data.shape}, and {self.data.name} "
                f"of {self.data.shape}. Give the model's own training images as profile data (--profile-data)."
            )
        return data

    @property
    def notes(self) -> list[str]:
        """What was guessed or left out on the way."""
        sets = {each.name: each for each in (self.data, self.profile_data) if each}.values()
        skipped = [
            f"{plural(len(each.skipped), 'file')} of {each.name} left out: {join_truncated(list(each.skipped))}."
            for each in sets
            if each.skipped
        ]
        return [*self.model.network.notes, *self.data.notes, *skipped]

    def space(self, on_progress: ProgressCallback) -> NeuronSpace:
        """What the criteria are built on. It profiles the neurons, if there is profile data."""
        model, data = self.model, self.profile_data
        if data is None:
            return NeuronSpace(model.layers, None, model.device)
        profile = load_profile(model, data, self.batch_size, lambda share: on_progress("Profiling neurons", share))
        return NeuronSpace(model.layers, profile, model.device, self._sample)

    def _sample(self, count: int, columns: slice) -> tuple[Tensor, Tensor]:
        """The same images whatever the random seed, so that every run has the same yardstick."""
        assert self.profile_data is not None
        sample = self.profile_data.subset(np.random.default_rng(0).permutation(len(self.profile_data))[:count])
        readings = self.model.read_all(sample.images, self.batch_size)
        neurons, classes = zip(
            *((each.neurons[:, columns].clone(), each.logits.argmax(1)) for each in readings), strict=True
        )
        return torch.cat(neurons), torch.cat(classes)

    def measure(
        self, criteria: Sequence[CriterionSettings], convention: str, on_progress: ProgressCallback
    ) -> Measurement:
        """The coverage of every image in the data, right or wrong."""
        if paired := next((criterion for criterion in criteria if criterion.needs_parents), None):
            raise SettingsError(
                f"{paired.spelling} compares a mutant with its parent, so a set of images has none. "
                "Track it in a campaign instead."
            )
        tracker = Tracker(criteria, self.space(on_progress))
        profile, predictions = tracker.space.profile, []
        for reading in self.model.read_all(self.data.images, self.batch_size):
            tracker.update(reading, reading.finite)
            predictions.append(reading.logits.argmax(1))
            on_progress("Measuring coverage", min(1, len(predictions) * self.batch_size / len(self.data)))
        truth, names = self.data.labels, neuron_names(self.model.layers)
        accuracy = None if truth is None else float((torch.cat(predictions).cpu().numpy() == truth).mean())
        dead = [names[index] for index in profile.dead.nonzero().flatten().tolist()] if profile else None
        coverage = tracker.compute(), tracker.cells
        return Measurement(
            len(self.data), len(names), convention, accuracy, *coverage, dead, self.notes + tracker.notes
        )


def _batch_size(settings: CampaignSettings, model: Classifier, data: ImageSet) -> int:
    """By the larger of the images and what the model makes of them. A backward pass keeps every feature map."""
    size = min(default_batch_size(shape, model.device) for shape in (data.shape, model.network.shape or data.shape))
    return min(size, GRADIENT_BATCH) if settings.strategy.needs_gradient else size
