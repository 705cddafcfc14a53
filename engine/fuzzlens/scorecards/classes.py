"""Which classes suffer in one cell of a scorecard, and what the model takes them for."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from fuzzlens.runs.scorecards import CLEAN
from fuzzlens.scorecards.intervals import Estimate, joint_upper_bounds, wilson
from fuzzlens.scorecards.results import Cell, Results
from fuzzlens.settings.scorecard import SEVERITIES


@dataclass(frozen=True)
class ClassResult:
    """How the images of one class fare in one cell.

    Attributes:
        mistaken_for: the class that its broken images are most often taken for, which happens to `mistaken` of them.
        stands_out: whether it is clearly worse off than the cell's images as a whole, and than its own clean images.
    """

    label: int
    images: int
    clean: Estimate
    accuracy: Estimate
    mistaken_for: int
    mistaken: int
    stands_out: bool


def suffering_classes(results: Results, cell: Cell, limit: int | None = None) -> list[ClassResult]:
    """The classes whose accuracy falls in this cell. Those that stand out come first, and then the surest falls."""
    images = results.images_by_class
    right = results.right_by_class[:, cell.column]
    right_when_clean = results.right_by_class[:, CLEAN]
    # Among many classes, some look bad by chance. The bounds allow for a look at each, at every severity.
    comparisons = int(np.count_nonzero(images)) * len(SEVERITIES)
    upper_bounds = joint_upper_bounds(right, images, comparisons)
    mistakes = _mistakes(results, cell)

    found = []
    for label in np.flatnonzero(right < right_when_clean).tolist():
        count = int(images[label])
        clean = wilson(int(right_when_clean[label]), count)
        mistaken_for, mistaken = mistakes[label].most_common(1)[0]
        found.append(
            ClassResult(
                label=label,
                images=count,
                clean=clean,
                accuracy=wilson(int(right[label]), count),
                mistaken_for=mistaken_for,
                mistaken=mistaken,
                stands_out=bool(upper_bounds[label] < min(cell.accuracy.low, clean.low)),
            )
        )
    found.sort(key=lambda result: (not result.stands_out, result.accuracy.high - result.clean.low))
    return found[:limit]


def _mistakes(results: Results, cell: Cell) -> dict[int, Counter[int]]:
    """For each label, how often its broken images got each wrong answer."""
    mistakes: dict[int, Counter[int]] = defaultdict(Counter)
    for answers in results.answers():
        is_broken = answers.are_broken(results.setup.no_answer)[:, cell.column]
        labels = answers.labels[is_broken].tolist()
        predictions = answers.predictions[is_broken, cell.column].tolist()
        for label, prediction in zip(labels, predictions, strict=True):
            mistakes[label][prediction] += 1
    return mistakes
