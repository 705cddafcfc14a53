"""A model's accuracy on unchanged images: which images it rests on, and the figure overall, by class and balanced.

The health check, the scorecard and the diff all come here, so that they give one figure for one model and its data.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fuzzlens.stats.intervals import Estimate, joint_upper_bounds, mean_of_shares, wilson
from fuzzlens.text import class_name, join_truncated, plural

MOST_IMAGES = 10_000  # a larger set is sampled
_FEWEST_OF_A_CLASS = 20
_ENOUGH_OF_A_CLASS = 500
_NEXT_TO_NONE = 0.1  # of a class's images
_WELL_READ = 0.85
_NOTABLE_GAP = 0.005  # between the plain accuracy and the balanced one
_MISLEADING_GAP = 0.1
# An accuracy is near chance if it is below both this many times that of guessing, and this much more.
_CHANCE_FACTOR = 1.5
_CHANCE_MARGIN = 0.1


@dataclass(frozen=True)
class CleanSample:
    """The `rows` whose clean answers are read, in a random order, out of `all_images`.

    The first `fair` are drawn evenly from the whole set. Any others fill up its rare classes, and so count only for
    the figures of those classes.
    """

    rows: np.ndarray
    fair: int
    all_images: int


def clean_sample(labels: np.ndarray | None, images: int, at_least: int = 0) -> CleanSample:
    """All of the `images`, or a large sample of every class. It does not depend on a run's random seed.

    >>> labels = np.repeat([0, 1], [99_900, 100])
    >>> sample = clean_sample(labels, len(labels))
    >>> sample.fair, int(labels[sample.rows].sum())
    (10000, 100)
    """
    order = np.random.default_rng(0).permutation(images)
    fair = min(images, max(MOST_IMAGES, at_least))
    is_taken = np.arange(images) < fair
    if labels is not None and fair < images:
        quota = np.clip(MOST_IMAGES // len(np.unique(labels)), _FEWEST_OF_A_CLASS, _ENOUGH_OF_A_CLASS)
        is_taken |= places_in_class(labels[order]) < quota
    return CleanSample(order[is_taken], fair, images)


def places_in_class(labels: np.ndarray) -> np.ndarray:
    """For each image, how many of its class come before it.

    >>> places_in_class(np.array([7, 3, 7, 7, 3])).tolist()
    [0, 0, 1, 2, 1]
    """
    by_class = np.argsort(labels, kind="stable")
    places = np.empty(len(labels), np.int64)
    places[by_class] = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    return places


class CleanAccuracy:
    """How many of a `CleanSample`'s images, with these `labels`, a model reads rightly.

    Attributes:
        overall: on the `images` that were drawn evenly.
        images_by_class, right_by_class: `[classes]`.
        labels: the classes that have images, the least accurate first.

    >>> accuracy = CleanAccuracy(np.repeat([0, 1], [288, 12]), np.arange(300) < 288, classes=2)
    >>> accuracy.overall.value, accuracy.balanced.value, accuracy.missed_classes
    (0.96, 0.5, [1])
    """

    def __init__(
        self, labels: np.ndarray, is_right: np.ndarray, *, classes: int, fair: int = 0, all_images: int = 0
    ) -> None:
        fairly_drawn = is_right[: fair or None]
        self.images = len(fairly_drawn)
        self.all_images = all_images
        self.overall = wilson(int(fairly_drawn.sum()), self.images)
        self.images_by_class = np.bincount(labels, minlength=classes)
        self.right_by_class = np.bincount(labels[is_right], minlength=len(self.images_by_class))
        self._chance = 1 / classes
        present = np.flatnonzero(self.images_by_class)
        self._images = self.images_by_class[present]
        self._right = self.right_by_class[present]
        self._present = present
        self.labels: list[int] = present[np.lexsort((-self._images, self._right / self._images))].tolist()

    def of_class(self, label: int) -> Estimate:
        return wilson(int(self.right_by_class[label]), int(self.images_by_class[label]))

    @cached_property
    def balanced(self) -> Estimate:
        """The mean over the classes that have images, so that a rare class counts as much as a common one."""
        return mean_of_shares(self._right, self._images)

    @property
    def is_unbalanced(self) -> bool:
        """Whether the balanced accuracy is far enough from the plain one to be worth giving beside it."""
        return abs(self.balanced.value - self.overall.value) >= _NOTABLE_GAP

    @property
    def is_guessing(self) -> bool:
        """Whether the model is clearly little better than one that draws its answers by lot."""
        return self.overall.high < min(_CHANCE_FACTOR * self._chance, self._chance + _CHANCE_MARGIN)

    @cached_property
    def missed_classes(self) -> list[int]:
        """The classes whose failure the plain accuracy hides, the least accurate first.

        Such a class is clearly worse off than the others. It is mostly missed and drags the balanced accuracy far
        down, or else it is hardly ever found while the others are read well.
        """
        is_misleading = self.overall.value - self.balanced.value >= _MISLEADING_GAP
        shares = self._right / self._images
        others = (self._right.sum() - self._right) / np.maximum(self._images.sum() - self._images, 1)
        is_hidden = (is_misleading & (shares < 0.5)) | ((others >= _WELL_READ) & (shares < _NEXT_TO_NONE))
        if not is_hidden.any():  # as is usual, and then SciPy need not be imported
            return []
        bounds = joint_upper_bounds(self._right, self._images, len(self._present))
        is_missed = is_hidden & (bounds < others)
        missed = set(self._present[is_missed].tolist())
        return [label for label in self.labels if label in missed]

    @property
    def basis(self) -> str:
        """The images that the figure rests on, as in `all 618 images`."""
        if self.images < self.all_images:
            return f"{self.images:,} of the {self.all_images:,} images"
        return f"all {self.images:,} images" if self.images == self.all_images > 1 else plural(self.images, "image")

    def by_class_sentence(self, names: Sequence[str]) -> str:
        """The balanced accuracy and the weakest class. It is empty if that adds nothing."""
        if len(self.labels) == 1 or math.isclose(self.balanced.value, 1):
            return ""
        lowest = self._counted(self.labels[0], names)
        return f"Balanced over the classes it is {self.balanced.value:.1%}, and the lowest is {lowest}."

    def missed_sentence(self, names: Sequence[str], subject: str = "The model") -> str:
        """A warning about the `missed_classes`. It is empty if there are none."""
        if not self.missed_classes:
            return ""
        named = join_truncated([self._counted(label, names) for label in self.missed_classes], 3)
        return (
            f"{subject} misses {named}. Balanced over the classes its accuracy is {self.balanced.value:.1%}, and not "
            f"{self.overall.value:.1%}."
        )

    def _counted(self, label: int, names: Sequence[str]) -> str:
        name = class_name(label, names)
        title = f"class {name}" if name.isdecimal() else name
        return f"{title} ({self.right_by_class[label]:,} of {self.images_by_class[label]:,} right)"

    def plain_classes(self, names: Sequence[str]) -> list[dict[str, str | int | float]]:
        """What `--json` prints for each class, in the model's order."""
        return [
            {
                "class": class_name(label, names),
                "images": int(self.images_by_class[label]),
                "accuracy": self.of_class(label).value,
            }
            for label in sorted(self.labels)
        ]
