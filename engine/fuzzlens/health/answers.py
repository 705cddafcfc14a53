"""The model's answers for all the unchanged images, on which a health check's accuracy and its diagnosis rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from fuzzlens.data.labels import LEFT_OUT
from fuzzlens.health.results import LabelGroup
from fuzzlens.health.sample import Sample
from fuzzlens.loading import trained_on
from fuzzlens.models.outputs import likeliest_classes, predicted_classes
from fuzzlens.models.pixels import to_device
from fuzzlens.stats.accuracy import CleanAccuracy, clean_sample, places_in_class

_IMAGES_OF_A_CLASSLESS_LABEL = 100
_MOST_LOGITS_KEPT = 2**24


@dataclass(frozen=True)
class Guesses:
    """A model's `answers`, `[N]`, with each image's likeliest `classes` and their `probabilities`, `[N, up to 5]`."""

    answers: np.ndarray
    classes: np.ndarray
    probabilities: np.ndarray

    def __len__(self) -> int:
        return len(self.answers)

    @classmethod
    def of(cls, logits: Tensor) -> "Guesses":
        return cls(predicted_classes(logits).cpu().numpy(), *likeliest_classes(logits))

    @classmethod
    def joined(cls, parts: Sequence["Guesses"]) -> "Guesses":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def first(self, count: int) -> "Guesses":
        return Guesses(*(values[:count] for values in vars(self).values()))

    def scores(self, truth: np.ndarray) -> np.ndarray:
        """Brier's score for each image, from −1 to 1. On few images it tells models apart better than accuracy does."""
        of_truth = (self.probabilities * (self.classes == truth[:, None])).sum(axis=1)
        return 2 * of_truth - np.square(self.probabilities).sum(axis=1)


class CleanAnswers:
    """The answers for the images of labelled data that a scorecard's clean accuracy would rest on.

    Attributes:
        rows, truth, guesses: of the images that have a class, in a random order.
        logits: of the same images, or None if they would take much memory.
        accuracy: None if no image has a class.
        groups: what the model takes each label for. Labels that have no class are sampled for that.
    """

    def __init__(self, sample: Sample, on_share: Callable[[float], None]) -> None:
        self.tested = tested = sample.tested
        truth = sample.class_of_each_label[sample.label_indices]
        with_class = np.flatnonzero(truth != LEFT_OUT)
        if len(with_class) and trained_on.of(tested.model.network):
            with_class = with_class[trained_on.unseen_rows(tested.data.subset(with_class), tested.model.network)]
        drawn = clean_sample(truth[with_class], len(with_class))
        self.rows = with_class[drawn.rows]
        self.truth = truth[self.rows]
        classless = np.random.default_rng(0).permutation(np.flatnonzero(truth == LEFT_OUT))
        classless = classless[places_in_class(sample.label_indices[classless]) < _IMAGES_OF_A_CLASSLESS_LABEL]

        rows = np.concatenate([self.rows, classless])
        parts = []
        kept_logits = []
        for start in range(0, len(rows), tested.batch_size):
            on_share(start / len(rows))
            images = to_device(tested.data.images[rows[start : start + tested.batch_size]], tested.model.device)
            logits = tested.model.answer(images)
            parts.append(Guesses.of(logits))
            if len(rows) * tested.model.classes <= _MOST_LOGITS_KEPT:
                kept_logits.append(logits.cpu().numpy())
        self.logits = np.concatenate(kept_logits)[: len(self.rows)] if kept_logits else None
        guesses = Guesses.joined(parts)
        self.guesses = guesses.first(len(self.rows))
        self.groups = _groups(sample, sample.label_indices[rows], guesses.classes[:, 0])
        self.accuracy: CleanAccuracy | None = None
        if len(self.rows):
            is_right = self.guesses.answers == self.truth
            self.accuracy = CleanAccuracy(
                self.truth, is_right, classes=tested.model.classes, fair=drawn.fair, all_images=drawn.all_images
            )


def _groups(sample: Sample, label_indices: np.ndarray, predictions: np.ndarray) -> list[LabelGroup]:
    sizes = np.bincount(sample.label_indices)
    groups = []
    for index, (word, target) in enumerate(sample.matches.items()):
        if index not in label_indices:  # a repair has trained on all its images
            continue
        votes = np.bincount(predictions[label_indices == index])
        groups.append(
            LabelGroup(word, int(sizes[index]), target, int(votes.argmax()), float(votes.max() / votes.sum()))
        )
    return groups
