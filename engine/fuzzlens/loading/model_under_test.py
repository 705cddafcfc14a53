"""The model under test with its data: what a campaign, a measurement and a preview all start from."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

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
from fuzzlens.loading import trained_on
from fuzzlens.loading.basis import Basis, Examinee
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.loading.scope import Scope
from fuzzlens.messages import Fix, Message
from fuzzlens.models import Classifier
from fuzzlens.models.devices import fallback_notes, pick_device
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.neurons import neuron_names
from fuzzlens.models.outputs import predicted_classes
from fuzzlens.progress import ProgressCallback
from fuzzlens.records import Fact, Measurement
from fuzzlens.settings import bundled
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.data_options import SKIP, ReadOptions, read_mapping
from fuzzlens.settings.model_and_data import OneModelSettings
from fuzzlens.text import join_truncated, plural, printable


@dataclass(frozen=True)
class ModelUnderTest:
    """A model with the images that it is tested on.

    Attributes:
        data: the images, labelled with the model's own class numbers.
        profile_data: the images that set each neuron's usual range, if a criterion needs that.
        framing: how image files were brought to the model's size.
        mapping: the class that the user gave to each folder or label.
        stored_profile: the profile that a resumed run began with, if that is to be used and not worked out again.
        as_read: the data with its own labels, and with the images that the mapping leaves out.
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
    as_read: ImageSet | None = None

    @classmethod
    def open(cls, settings: OneModelSettings, objects: InMemoryInputs, layers: str | None = None) -> "ModelUnderTest":
        """Load the model and the labelled data. `layers` says what counts as a neuron, if any are to be read."""
        tested = cls.open_unlabelled(settings, objects, layers)
        return replace(tested, data=tested.labelled(tested.data))

    @classmethod
    def open_unlabelled(
        cls, settings: OneModelSettings, supplied: InMemoryInputs, layers: str | None = None
    ) -> "ModelUnderTest":
        """Load the model and the data, and leave the labels as the data has them, whatever the model's classes."""
        device = pick_device(settings.device)
        options = settings.read_options
        data = sources.with_options(supplied.data, options) if supplied.data else load_data(settings.data, options)
        spec = ModelSpec.of_model(settings, supplied.model, layers)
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
            _require_known_labels(data, model, read_mapping(settings.mapping))
        saved = () if supplied.data else saved_mapping(settings.data, settings.model)
        framing = data.images.framing if isinstance(data.images, FileStream) else Framing(data.shape)
        return cls(
            model=model,
            data=data,
            profile_data=None,
            batch_size=dict(settings).get("batch_size") or model.batch_size_for(data.shape),
            framing=framing,
            mapping=read_mapping((*saved, *settings.mapping)),
            device_notes=device_notes,
            as_read=data,
        )

    @cached_property
    def scope(self) -> Scope:
        data = self.as_read or self.data
        if data.is_matched:  # a caller has applied the mapping already
            return Scope(len(data))
        return Scope.of(data, self.classes(data), self.mapping)

    @cached_property
    def held_out_rows(self) -> np.ndarray:
        """The rows of the data that can judge the model: all but those that a repair has trained it on."""
        return trained_on.unseen_rows(self.data, self.model.network)

    @property
    def basis(self) -> Basis:
        """What a run of this one model on this data rests on."""
        hashes = {"model": self.model.network.digest, "data": self.data.digest}
        return Basis(hashes, {"model": Examinee(self.model, self.data)}, self.scope)

    def measurable(self, criteria: Sequence[CriterionSettings]) -> list[CriterionSettings]:
        """The criteria that can be measured. On a model with no neurons, they are those that read only logits."""
        return [criterion for criterion in criteria if self.model.layers or not criterion.needs_neurons]

    def classes(self, data: ImageSet) -> labels.Classes:
        return labels.Classes(self.model.classes, self.model.network.classes, data.names)

    def labelled(self, data: ImageSet) -> ImageSet:
        """The data with the model's class numbers in place of its own labels."""
        return labels.assign(data, self.classes(data), self.mapping, self.model.network.name)

    def with_profile_data(self, source: str, settings: OneModelSettings, supplied: InMemoryInputs) -> "ModelUnderTest":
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
                f"of {self.data.shape}.",
                Fix("give the model's own training images as profile data", "profile_data"),
            )
        return replace(self, profile_data=data)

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
            facts += [Fact("Profile data", Message("In the profile data:", note), doubtful=True) for note in own_notes]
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
                self.model.require_neurons(criterion.spelling, Fix("measure novelty, which reads only logits"))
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
            predictions.append(predicted_classes(reading.logits))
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


def _require_known_labels(data: ImageSet, model: Classifier, mapping: dict[str, str]) -> None:
    """Each label of the mapping must be the data's, or a class that is left out because the data has none of it."""
    classes = labels.Classes(model.classes, model.network.classes, data.names)
    skipped = [label for label, target in mapping.items() if target.lower() == SKIP and classes.find(label) is not None]
    labels.require_known(data, {label: target for label, target in mapping.items() if label not in skipped})


def saved_mapping(data: str, model: str) -> tuple[str, ...]:
    """The LABEL=CLASS pairs that the library keeps for this data and this model, if it has the data."""
    entry = library.find("data", data)
    return entry.mapping(library.pin("model", model)) if entry else ()


def _load_profile_data(source: str, options: ReadOptions) -> ImageSet:
    try:
        return load_data(source, options, purpose="profile")
    except DataError as error:
        raise DataError(
            "Cannot use the profile data.",
            error.message,
            "The split and the table's columns describe the main data, so give the profile data as a folder, as "
            "PATH:train, or as an entry of the Library.",
        ) from None


def data_facts(data: ImageSet) -> list[Fact]:
    """The account of an image set that is not the data of a `ModelUnderTest`."""
    return [*data.facts, *(Fact("Data", note, doubtful=True) for note in data.notes)]
