"""Loading a diff's two models and its images, and describing them for the store."""

from dataclasses import dataclass, replace

import numpy as np

from fuzzlens.data import ImageSet, labels
from fuzzlens.data.folders import FileStream
from fuzzlens.diffs.class_matching import ClassMatching, match_classes
from fuzzlens.diffs.framing import TwoFramings
from fuzzlens.diffs.new_model import about_new_model, new_class_names, open_new_model
from fuzzlens.diffs.settings import TOLERANCE_WITHOUT_LABELS, DiffSettings
from fuzzlens.diffs.store import DiffSetup, DiffStore
from fuzzlens.library import model_title
from fuzzlens.loading import trained_on
from fuzzlens.loading.basis import Basis, Examinee
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models import Classifier
from fuzzlens.models.pixels import to_device
from fuzzlens.records import Fact, facts_about
from fuzzlens.runs import pins
from fuzzlens.settings.run import IN_MEMORY
from fuzzlens.sweep.inputs import (
    SweepSample,
    condition_hashes,
    describe_condition,
    draw_sample,
    package_versions,
    sample_facts,
)
from fuzzlens.text import distinct

NO_LABELS = (
    "The images have no labels, so this diff cannot say which model is right. It shows how often the new model's "
    "answer differs from the old one's."
)


@dataclass(frozen=True)
class DiffInputs:
    """A diff's models and data.

    Attributes:
        data: the images as the old model takes them, labelled with the classes of `matching`.
        framings: None if the two models take the images in the same frame.
        held_out_rows: those of the images that no repair has trained either model on.
    """

    old: Classifier
    new: Classifier
    matching: ClassMatching
    data: ImageSet
    framings: TwoFramings | None
    sample: SweepSample
    setup: DiffSetup
    facts: list[Fact]
    basis: Basis

    @classmethod
    def open(cls, settings: DiffSettings, supplied: InMemoryInputs) -> "DiffInputs":
        new_network = supplied.new_model if settings.new_source.startswith(IN_MEMORY) else None
        tested = ModelUnderTest.open_unlabelled(settings, supplied)
        old = tested.model
        new, data_for_new = open_new_model(settings, new_network, old.network, tested.data, old.device)
        matching = match_classes(old.classes, old.network.classes, new.classes, new_class_names(settings, old, new))
        data = _labelled(tested, tested.data, matching)
        framings = _two_framings(tested, data_for_new, matching)
        held_out_rows = trained_on.unseen_rows(data, old.network, new.network)
        sample = draw_sample(settings, data, held_out_rows)
        image_shape = framings.usual_shape if framings else data.shape
        is_labelled = data.labels is not None
        tolerance = settings.tolerance
        if tolerance is None:
            tolerance = 0.0 if is_labelled else TOLERANCE_WITHOUT_LABELS
        setup = DiffSetup(
            device=old.device.type,
            batch_size=settings.batch_size
            or min(tested.model.answering_batch_size(tested.data.shape), new.answering_batch_size(data_for_new.shape)),
            image_shape=image_shape,
            classes=matching.count,
            class_names=distinct(data.class_names),
            is_labelled=is_labelled,
            is_imagenet=False,  # a diff gives no mCE
            conditions=[describe_condition(name, image_shape) for name in settings.conditions],
            **sample.of_setup,
            hashes={
                "old model": old.network.digest,
                "new model": new.network.digest,
                "data": data.digest,
                **condition_hashes(settings, data),
            },
            versions=package_versions(),
            old_title=model_title(settings.model, settings.weights),
            new_title=model_title(settings.new_source, settings.new_options["weights"]),
            tolerance=tolerance,
        )
        facts = [
            Fact("Models", f"The old one is {setup.old_title}, and the new one is {setup.new_title}."),
            *matching.facts,
            *_data_facts(replace(tested, data=data), framings),
            *trained_on.facts(left_out=len(data) - len(held_out_rows)),
            *sample_facts(settings, setup, available=len(held_out_rows)),
            *_model_facts(old, new),
        ]
        models = {"old model": Examinee(old, data), "new model": Examinee(new, data_for_new)}
        basis = Basis(setup.hashes, models, tested.scope)
        return cls(old, new, matching, data, framings, sample, setup, facts, basis)

    def answers_for(self, row: int) -> list[tuple[Classifier, np.ndarray, int]]:
        """The old model and the new one, each with the pixels that it takes of an image, and its own class for them."""
        answers = []
        for model, data in self.basis.models.values():
            # A mapping may have left some files out of the old model's data, and then the rows differ.
            image = (data if data is not None and len(data) == len(self.data) else self.data).images[row]
            answers.append((model, image, int(model.answer(to_device(image[None], model.device)).argmax())))
        return answers


def reopen(store: DiffStore) -> DiffInputs:
    """A stored diff's models and data, on the CPU. Raises if any of them has changed."""
    store.require_components()
    inputs = DiffInputs.open(store.settings.model_copy(update={"device": "cpu"}), InMemoryInputs())
    pins.require_unchanged(store, inputs.basis)
    return inputs


def _labelled(tested: ModelUnderTest, data: ImageSet, matching: ClassMatching) -> ImageSet:
    classes = labels.Classes(matching.count, matching.names, data.names)
    return labels.assign(data, classes, tested.mapping, tested.model.network.name)


def _two_framings(tested: ModelUnderTest, data_for_new: ImageSet, matching: ClassMatching) -> TwoFramings | None:
    old_images = tested.data.images
    new_images = data_for_new.images
    if not (isinstance(old_images, FileStream) and isinstance(new_images, FileStream)):
        return None
    if old_images.framing == new_images.framing:
        return None
    # A mapping may leave some files out. Labelling the files' numbers in place of their pixels shows which stay.
    numbers = replace(tested.data, images=np.arange(len(old_images)))
    file_numbers = _labelled(tested, numbers, matching).images[:]
    return TwoFramings(old_images.files, file_numbers, old_images.framing, new_images.framing)


def _model_facts(old: Classifier, new: Classifier) -> list[Fact]:
    """What is true of both models is said once, so that what differs stands out and no warning comes twice."""
    shared = [fact for fact in old.facts if fact in new.facts]
    only_new = [replace(fact, text=about_new_model(fact.text)) for fact in new.facts if fact not in shared]
    return [
        *facts_about("Both models", shared),
        *facts_about("Old model", [fact for fact in old.facts if fact not in shared]),
        *facts_about("New model", only_new),
    ]


def _data_facts(tested: ModelUnderTest, framings: TwoFramings | None) -> list[Fact]:
    facts = [fact for fact in tested.facts if fact not in tested.model.facts and fact.text != labels.NO_LABELS]
    if tested.data.labels is None:
        facts.append(Fact("Labels", NO_LABELS, doubtful=True))
    if framings:
        facts = [fact for fact in facts if fact.topic != "Resizing"]
        text = (
            "The two models take images in different frames. So a condition changes the whole image, at about the size "
            "that follows, and then each model resizes and crops it in its own way."
        )
        facts.append(Fact("Resizing", text))
    return facts
