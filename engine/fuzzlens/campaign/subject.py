"""The model under test with its data: what a campaign, a measurement and a preview all start from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage import NeuronSpace, Tracker, load_profile
from fuzzlens.data import ImageSet, load_data
from fuzzlens.errors import DataError, SettingsError
from fuzzlens.models import Classifier, Network, load_network, load_weights
from fuzzlens.models.devices import default_batch_size, pick_device
from fuzzlens.models.neurons import neuron_names
from fuzzlens.records import Measurement
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.criteria import CriterionSettings

Report = Callable[[str, float], None]
"""Told what is being done, and the share of it that is done."""


def silent(activity: str, share: float) -> None:
    """The report that goes nowhere."""


@dataclass(frozen=True)
class Supplied:
    """Objects from the Python API. Each stands in for the setting of its kind, whose value starts with `python:`."""

    model: Network | None = None
    data: ImageSet | None = None
    profile_data: ImageSet | None = None
    referee: Network | None = None
    peers: tuple[Network | None, ...] = ()  # None where the peer is a name


@dataclass(frozen=True)
class Subject:
    model: Classifier
    data: ImageSet
    profile_data: ImageSet | None
    batch_size: int

    @classmethod
    def open(cls, settings: CampaignSettings, supplied: Supplied, criteria: Sequence[CriterionSettings]) -> "Subject":
        """Load everything that measuring `criteria` takes, and check that it fits together."""
        device = pick_device(settings.device)
        data = supplied.data or load_data(settings.data)
        network = supplied.model or load_network(settings.model)
        if settings.weights:
            load_weights(network, settings.weights)
        model = Classifier(network, data.images, device, settings.layers)
        if data.labels is not None and data.labels.max() >= model.classes:
            raise DataError(
                f"{data.name} has the label {data.labels.max()}, but {network.name} has {model.classes} classes. "
                f"Number the labels from 0 to {model.classes - 1}."
            )
        needy = next((criterion for criterion in criteria if criterion.needs_profile), None)
        profile_data = _open_profile_data(settings, supplied, needy) if needy else None
        if profile_data and network.shape is None and profile_data.shape != data.shape:
            raise DataError(
                f"The profile data {profile_data.name} has images of shape {profile_data.shape}, and {data.name} "
                f"of {data.shape}. Give the model's own training images as profile data (--profile-data)."
            )
        return cls(model, data, profile_data, settings.batch_size or default_batch_size(data.shape, device))

    def space(self, report: Report) -> NeuronSpace:
        """What the criteria are built on. It profiles the neurons, if there is profile data."""
        model, data = self.model, self.profile_data
        if data is None:
            return NeuronSpace(model.layers, None, model.device)
        profile = load_profile(model, data, self.batch_size, lambda share: report("Profiling neurons", share))
        return NeuronSpace(model.layers, profile, model.device, self._sample)

    def _sample(self, count: int, columns: slice) -> tuple[Tensor, Tensor]:
        """The same images whatever the random seed, so that every run has the same yardstick."""
        assert self.profile_data is not None
        images = self.profile_data.images[np.random.default_rng(0).permutation(len(self.profile_data))[:count]]
        readings = self.model.read_all(images, self.batch_size)
        neurons, classes = zip(
            *((each.neurons[:, columns].clone(), each.logits.argmax(1)) for each in readings), strict=True
        )
        return torch.cat(neurons), torch.cat(classes)

    def measure(self, criteria: Sequence[CriterionSettings], convention: str, report: Report) -> Measurement:
        """The coverage of every image in the data, right or wrong."""
        if paired := next((criterion for criterion in criteria if criterion.needs_parents), None):
            raise SettingsError(
                f"{paired.spelling} compares a mutant with its parent, so a set of images has none. "
                "Track it in a campaign instead."
            )
        tracker = Tracker(criteria, self.space(report))
        profile, predictions = tracker.space.profile, []
        for reading in self.model.read_all(self.data.images, self.batch_size):
            tracker.update(reading, reading.finite)
            predictions.append(reading.logits.argmax(1))
            report("Measuring coverage", min(1, len(predictions) * self.batch_size / len(self.data)))
        labels, names = self.data.labels, neuron_names(self.model.layers)
        accuracy = None if labels is None else float((torch.cat(predictions).cpu().numpy() == labels).mean())
        dead = [names[index] for index in profile.dead.nonzero().flatten().tolist()] if profile else None
        coverage = tracker.compute(), tracker.cells
        return Measurement(len(self.data), len(names), convention, accuracy, *coverage, dead, tracker.notes)


def _open_profile_data(settings: CampaignSettings, supplied: Supplied, needy: CriterionSettings) -> ImageSet:
    if supplied.profile_data:
        return supplied.profile_data
    if settings.profile_source is None:
        raise SettingsError(
            f"{needy.spelling} needs to know the neurons' usual values. Give the model's training images as "
            "profile data (--profile-data), or use criteria that need none, such as nc and tknc."
        )
    return load_data(settings.profile_source)
