"""The model under test with its data: what a campaign, a measurement and a preview all start from."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fuzzlens import library
from fuzzlens.coverage import NeuronSpace, Tracker, load_profile
from fuzzlens.coverage.profile import Profile
from fuzzlens.data import ImageSet, labels, load_data, sources
from fuzzlens.data.decoding import Framing
from fuzzlens.data.folders import FileStream, reframe
from fuzzlens.errors import DataError, ModelError, SettingsError, describe
from fuzzlens.models import Classifier, Network
from fuzzlens.models.devices import default_batch_size, fallback_notes, pick_device
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.neurons import neuron_names
from fuzzlens.records import Fact, Measurement
from fuzzlens.settings import CampaignSettings, bundled
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.data_options import ReadOptions, read_mapping
from fuzzlens.text import join_truncated, plural, printable

GRADIENT_BATCH = 128

ProgressCallback = Callable[[str, float], None]
"""A function that is told what is being done, and the share of it that is done."""


def silent(activity: str, share: float) -> None:
    """A progress callback that does nothing."""


@dataclass(frozen=True)
class InMemoryInputs:
    """Objects from the Python API. Each stands in for the setting of its kind, whose value starts with `python:`."""

    model: Network | None = None
    data: ImageSet | None = None
    profile_data: ImageSet | None = None
    referee: Network | None = None
    peers: tuple[Network | None, ...] = ()  # None where the peer is a name
    referee_data: ImageSet | None = None


@dataclass(frozen=True)
class ModelUnderTest:
    """A model with the images that it is tested on.

    Attributes:
        data: the images, labelled with the model's own class numbers.
        profile_data: the images that set each neuron's usual range, if a criterion needs that.
        framing: how image files were brought to the model's size.
        mapping: the class that the user gave to each folder or label.
        stored_profile: the profile that a resumed run began with, if that is to be used and not worked out again.
        device_notes: why `auto` did not take a GPU that is there.
    """

    model: Classifier
    data: ImageSet
    profile_data: ImageSet | None
    batch_size: int
    framing: Framing
    mapping: dict[str, str]
    stored_profile: Profile | None = None
    device_notes: Sequence[str] = ()

    @classmethod
    def open(
        cls, settings: CampaignSettings, supplied: InMemoryInputs, criteria: Sequence[CriterionSettings]
    ) -> "ModelUnderTest":
        """Load everything that measuring `criteria` takes, as far as the model allows, and check that it all fits."""
        tested = cls.open_unlabelled(settings, supplied)
        profile_data = None
        needs_profile = [criterion for criterion in tested.measurable(criteria) if criterion.needs_profile]
        if needs_profile:
            profile_data = tested._open_profile_data(settings, supplied, needs_profile[0])
        return replace(tested, data=tested.labelled(tested.data), profile_data=profile_data)

    @classmethod
    def open_for_answers(cls, settings: CampaignSettings, supplied: InMemoryInputs) -> "ModelUnderTest":
        """Load the model and the labelled data for work that reads no neurons."""
        tested = cls.open_unlabelled(settings, supplied, reads_neurons=False)
        return replace(tested, data=tested.labelled(tested.data))

    @classmethod
    def open_unlabelled(
        cls, settings: CampaignSettings, supplied: InMemoryInputs, *, reads_neurons: bool = True
    ) -> "ModelUnderTest":
        """Load the model and the data, and leave the labels as the data has them, whatever the model's classes."""
        device = pick_device(settings.device)
        options = settings.read_options
        data = sources.with_options(supplied.data, options) if supplied.data else load_data(settings.data, options)
        spec = ModelSpec.of_model(settings, supplied.model)
        if not reads_neurons:
            spec = replace(spec, convention=None)
        device_notes = fallback_notes() if settings.device == "auto" else []
        try:
            model, data = spec.open_with_data(data, device)
        except ModelError as error:
            if settings.device != "auto" or device.type == "cpu":
                raise
            model, data = spec.open_with_data(data, torch.device("cpu"))
            cause = describe(error.__cause__ or error)
            device_notes.append(f"The model fails on the device {device.type!r} ({cause}), so it runs on the CPU.")
        if not data.is_matched:
            labels.require_known(data, read_mapping(settings.mapping))
        saved = () if supplied.data else saved_mapping(settings.data, settings.model)
        framing = data.images.framing if isinstance(data.images, FileStream) else Framing(data.shape)
        return cls(
            model=model,
            data=data,
            profile_data=None,
            batch_size=settings.batch_size or _default_batch_size(settings, model, data),
            framing=framing,
            mapping=read_mapping((*saved, *settings.mapping)),
            device_notes=device_notes,
        )

    def measurable(self, criteria: Sequence[CriterionSettings]) -> list[CriterionSettings]:
        """The criteria that can be measured. On a model with no neurons, they are those that read only logits."""
        return [criterion for criterion in criteria if self.model.layers or not criterion.needs_neurons]

    def classes(self, data: ImageSet) -> labels.Classes:
        return labels.Classes(self.model.classes, self.model.network.classes, data.names)

    def labelled(self, data: ImageSet) -> ImageSet:
        """The data with the model's class numbers in place of its own labels."""
        return labels.assign(data, self.classes(data), self.mapping, self.model.network.name)

    def _open_profile_data(
        self, settings: CampaignSettings, supplied: InMemoryInputs, needed_by: CriterionSettings
    ) -> ImageSet:
        source = settings.profile_source
        if source is None:
            raise SettingsError(
                f"{needed_by.spelling} needs to know the neurons' usual values. Give the model's training images as "
                "profile data (--profile-data), or use criteria that need none, such as nc and tknc."
            )
        if supplied.profile_data:
            data = supplied.profile_data
        elif source == settings.data and not supplied.data:
            data = self.data
        else:
            options = sources.options_for_relative(source, settings.data, settings.read_options)
            data = _load_profile_data(source, options)
        data = reframe(data, self.framing)
        is_bundled_for_other_model = source in bundled.DATA and settings.model not in bundled.MODELS
        model_resizes = self.model.network.shape is not None
        if data.shape != self.data.shape and (is_bundled_for_other_model or not model_resizes):
            raise DataError(
                f"The profile data {data.name} has images of shape {data.shape}, and {self.data.name} "
                f"of {self.data.shape}. Give the model's own training images as profile data (--profile-data)."
            )
        return data

    @property
    def facts(self) -> list[Fact]:
        """The account of what is tested: the model as it was loaded, and the data as it was read."""
        tested = self.data
        with suppress(DataError):  # a health check also describes data whose labels match no class
            tested = self.labelled(tested)
        facts = [*self.model.facts, *tested.facts]
        facts += [Fact("Data", note, doubtful=True) for note in tested.notes]
        facts += [Fact("Device", note, doubtful=True) for note in self.device_notes]
        if profile := self.profile_data:
            where = f"{profile.name} ({profile.split})" if profile.split else profile.name
            facts.append(Fact("Profile data", printable(f"{plural(len(profile), 'image')} read from {where}.")))
            own_notes = [note for note in profile.notes if note not in tested.notes]
            facts += [Fact("Profile data", f"In the profile data: {note}", doubtful=True) for note in own_notes]
        image_sets = {data.name: data for data in (tested, self.profile_data) if data}
        for name, data in image_sets.items():
            if data.skipped:
                count = plural(len(data.skipped), "file")
                text = f"{count} of {name} left out: {join_truncated(list(data.skipped))}."
                facts.append(Fact("Left out", printable(text), doubtful=True))
        return facts

    @property
    def notes(self) -> list[str]:
        """The doubtful part of the account, as warnings."""
        return [fact.text for fact in self.facts if fact.doubtful]

    def space(self, on_progress: ProgressCallback) -> NeuronSpace:
        """What the criteria are built on. It profiles the neurons, if there is profile data."""
        model = self.model
        data = self.profile_data
        if data is None:
            return NeuronSpace(model.layers, None, model.device)
        on_share = partial(on_progress, "Profiling neurons")
        profile = self.stored_profile or load_profile(model, data, self.batch_size, on_share)
        return NeuronSpace(model.layers, profile, model.device, self._sample)

    def _sample(self, count: int, columns: slice) -> tuple[Tensor, Tensor]:
        """Some neurons and the predictions of `count` profile images.

        They are the same images whatever the random seed, so that runs can be compared.
        """
        assert self.profile_data is not None
        sample = self.profile_data.subset(np.random.default_rng(0).permutation(len(self.profile_data))[:count])
        neurons = []
        predictions = []
        for reading in self.model.read_all(sample.images, self.batch_size):
            neurons.append(reading.neurons[:, columns].clone())
            predictions.append(reading.logits.argmax(1))
        return torch.cat(neurons), torch.cat(predictions)

    def measure(
        self, criteria: Sequence[CriterionSettings], convention: str, on_progress: ProgressCallback
    ) -> Measurement:
        """The coverage of every image in the data, right or wrong."""
        for criterion in criteria:
            if criterion.needs_neurons:
                self.model.require_neurons(criterion.spelling, otherwise="measure novelty, which reads only logits")
            if criterion.needs_parents:
                raise SettingsError(
                    f"{criterion.spelling} compares a mutant with its parent, so a set of images has none. "
                    "Track it in a campaign instead."
                )
        tracker = Tracker(criteria, self.space(on_progress))
        profile = tracker.space.profile
        predictions = []
        for reading in self.model.read_all(self.data.images, self.batch_size):
            tracker.update(reading, reading.finite)
            predictions.append(reading.logits.argmax(1))
            on_progress("Measuring coverage", min(1, len(predictions) * self.batch_size / len(self.data)))

        accuracy = None
        if self.data.labels is not None:
            accuracy = float((torch.cat(predictions).cpu().numpy() == self.data.labels).mean())
        names = neuron_names(self.model.layers)
        dead = [names[index] for index in profile.dead.nonzero().flatten().tolist()] if profile else None
        return Measurement(
            images=len(self.data),
            neurons=len(names),
            layers=convention,
            accuracy=accuracy,
            coverage=tracker.compute(),
            cells=tracker.cells,
            dead=dead,
            notes=[note for note in self.notes if note != labels.NO_LABELS] + tracker.notes,
        )


def saved_mapping(data: str, model: str) -> tuple[str, ...]:
    """The LABEL=CLASS pairs that the library keeps for this data and this model, if it has the data."""
    entry = library.find("data", data)
    return entry.mapping(library.pin("model", model)) if entry else ()


def _load_profile_data(source: str, options: ReadOptions) -> ImageSet:
    try:
        return load_data(source, options, purpose="profile")
    except DataError as error:
        raise DataError(
            f"Cannot use the profile data. {error} Flags such as --split describe the main data, so give the profile "
            "data as a folder, as PATH:train, or as an entry of the Library."
        ) from None


def _default_batch_size(settings: CampaignSettings, model: Classifier, data: ImageSet) -> int:
    """A batch size that suits the images both as they are stored and as the model resizes them."""
    size = default_batch_size(data.shape, model.device)
    if model.network.shape:
        size = min(size, default_batch_size(model.network.shape, model.device))
    if settings.strategy.needs_gradient:
        size = min(size, GRADIENT_BATCH)  # a backward pass keeps every feature map
    return size
