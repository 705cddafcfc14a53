"""A repair's training data: loading it with its own labels, and checking that the model agrees with them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from fuzzlens.data import ImageSet, labels, load_data, sources
from fuzzlens.data.folders import reframe
from fuzzlens.errors import DataError, ModelError
from fuzzlens.loading.model_under_test import ModelUnderTest, saved_mapping
from fuzzlens.messages import Fix, Message
from fuzzlens.models.pixels import to_device
from fuzzlens.records import Fact
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.settings import bundled
from fuzzlens.settings.data_options import read_mapping
from fuzzlens.settings.model_and_data import OneModelSettings
from fuzzlens.text import join_truncated, plural

_SAMPLE_BATCHES = 4
_LEAST_SAMPLE = 256
_LEAST_IMAGES_OF_A_CLASS = 5
_CONSISTENT_SHARE = 0.8  # of a class's images that go to one other class, before its label is taken to be wrong
_REFUSED_RATIO = 0.5  # of the accuracy on the runs' data
_WARNED_GAP = 0.1
_ADVICE = Message(
    "`fuzzlens check` on the training data shows what each label is taken for.",
    Fix("map them", "mapping"),
    Fix("save a mapping for that data in the Library"),
)


def load_training_data(
    settings: RepairSettings, run: OneModelSettings, tested: ModelUnderTest, supplied: ImageSet | None = None
) -> ImageSet:
    """The training data, framed like the runs' data and labelled with the model's classes.

    A Python caller's images are `supplied`.
    """
    network = tested.model.network
    if network.black_box:
        raise ModelError(
            f"{network.name} is {network.black_box.kind}, so it cannot be retrained. Run a scorecard of the "
            "torch.nn.Module that it was made from, and repair that."
        )
    own = dict(run).get("profile_data") or dict(run).get("train_data")
    source = settings.data or own or bundled.training_data_for(run.model, run.data)
    if source is None:
        raise DataError("A repair needs the model's training data, or it would forget it.", Fix("give it", "data"))
    if supplied:
        data = sources.with_options(supplied, settings.read_options)
    else:
        inherited = sources.options_for_relative(source, run.data, run.read_options)
        data = reframe(load_data(source, settings.read_options.over(inherited), purpose="training"), tested.framing)
    if data.labels is None or tested.data.labels is None or data.shape != tested.data.shape:
        raise DataError(f"{data.name} and {tested.data.name} must both have labels, and images of one size.")
    labels.require_known(data, read_mapping(settings.mapping))
    return replace(tested, mapping=_mapping(source, settings, run, tested)).labelled(data)


def _mapping(source: str, settings: RepairSettings, run: OneModelSettings, tested: ModelUnderTest) -> dict[str, str]:
    """The mapping that the training data has of its own, or else the one of the runs' data."""
    if source == run.data:
        return tested.mapping | read_mapping(settings.mapping)
    own = read_mapping((*saved_mapping(source, run.model), *settings.mapping))
    is_numbered_as_the_model = run.model in bundled.MODELS and source in bundled.DATA
    if own or (is_numbered_as_the_model and run.data not in bundled.DATA):
        return own
    return tested.mapping


def name_classes(data: ImageSet, numbers: Sequence[int]) -> str:
    """Some of the model's classes for a sentence, as in `2 classes (cat, dog)`. `data` has been labelled."""
    names = [data.class_names[number] if data.class_names else str(number) for number in numbers]
    return f"{plural(len(names), 'class')} ({join_truncated(names)})"


@dataclass(frozen=True)
class _Answers:
    """The labels of a sample of images, and the model's answers."""

    labels: np.ndarray
    predictions: np.ndarray

    @classmethod
    def of_sample(cls, tested: ModelUnderTest, data: ImageSet) -> "_Answers":
        assert data.labels is not None
        count = max(_LEAST_SAMPLE, _SAMPLE_BATCHES * tested.batch_size)
        rows = np.random.default_rng(0).permutation(len(data))[:count]
        batches = []
        for start in range(0, len(rows), tested.batch_size):
            images = data.images[rows[start : start + tested.batch_size]]
            batches.append(tested.model.predict(to_device(images, tested.model.device)))
        return cls(data.labels[rows], torch.cat(batches).cpu().numpy())

    @property
    def accuracy(self) -> float:
        return float((self.labels == self.predictions).mean())

    def mistaken_classes(self) -> dict[int, int]:
        """Each class whose images nearly all go to one other class, with that class."""
        mistaken = {}
        for label in np.unique(self.labels).tolist():
            votes = np.bincount(self.predictions[self.labels == label])
            is_consistent = votes.sum() >= _LEAST_IMAGES_OF_A_CLASS and votes.max() >= _CONSISTENT_SHARE * votes.sum()
            if is_consistent and votes.argmax() != label:
                mistaken[label] = int(votes.argmax())
        return mistaken

    def knows(self, label: int) -> bool:
        """Whether the model gets most of the class's images right. With none to go by, it is taken to."""
        is_right = self.predictions[self.labels == label] == label
        return is_right.sum() >= len(is_right) / 2


def check_accuracy(tested: ModelUnderTest, training: ImageSet, *, may_refuse: bool) -> Fact:
    """What to say about the model's accuracy on a sample of its training data.

    With `may_refuse`, it raises if the labels cannot be those that the model learnt, since retraining would ruin it.
    """
    answers = _Answers.of_sample(tested, training)
    usual = _Answers.of_sample(tested, tested.data)
    finding = (
        f"{tested.model.network.name} gets {answers.accuracy:.0%} of the training data {training.name} right, "
        f"and {usual.accuracy:.0%} of {tested.data.name}."
    )
    contradiction = _contradiction(answers, usual)
    if contradiction and may_refuse:
        raise DataError(finding, contradiction, _ADVICE)
    if contradiction or answers.accuracy < usual.accuracy - _WARNED_GAP:
        doubt = contradiction or "Check that it is the data that the model learnt from."
        return Fact("Clean accuracy", Message(finding, doubt, _ADVICE), doubtful=True)
    return Fact("Clean accuracy", finding)


def _contradiction(answers: _Answers, usual: _Answers) -> str | None:
    """Why the model cannot have learnt from these labels, given its `usual` answers on the runs' data."""
    for label, prediction in answers.mistaken_classes().items():
        if usual.knows(label):
            return (
                f"It takes nearly every training image of class {label} for class {prediction}, so the labels seem "
                "wrong, and retraining would teach it them."
            )
    if answers.accuracy < _REFUSED_RATIO * usual.accuracy:
        return "This cannot be the data that it learnt from, with its labels."
    return None
