"""A scorecard's accuracies, worked out from its stored answers. Nothing here needs the model, or torch."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np

from fuzzlens.errors import SettingsError
from fuzzlens.scorecards.entries import TrafficShare
from fuzzlens.scorecards.store import ScorecardStore
from fuzzlens.settings.base import unknown
from fuzzlens.settings.conditions import COMMON_CORRUPTIONS
from fuzzlens.settings.ladders import LARGE_SIDE
from fuzzlens.stats.accuracy import CleanAccuracy
from fuzzlens.stats.intervals import Estimate, joint_upper_bounds, mean_score, wilson
from fuzzlens.sweep.results import SweepResults
from fuzzlens.sweep.settings import SEVERITIES
from fuzzlens.sweep.store import CLEAN, Answers, SweepSetup, SweptCondition

_CLASSES_FOR_MCE = 900


@dataclass(frozen=True)
class Cell:
    """One condition at one severity. It `is_harmful` if its interval lies below that of its images when `clean`."""

    condition: SweptCondition
    severity: int
    column: int
    images: int
    accuracy: Estimate
    clean: Estimate

    @property
    def is_harmful(self) -> bool:
        return self.accuracy.is_below(self.clean)

    @property
    def strength(self) -> str:
        return self.condition.strength(self.severity)


class ScorecardResults(SweepResults):
    """The counts of right answers for a scorecard's first `images` images, which must be at least one.

    For images without labels, an answer is right if it is the one given for the clean image.

    Attributes:
        right_in_both: `[columns, columns]`, the images that are read rightly in both of two columns.
        images_by_class: `[classes + 1, columns]`. A condition that a focus set aside has only the first images.
        right_by_class, right_when_clean_by_class: how many of those are read rightly there, and when clean.
        non_finite: how many answers were NaN or infinity.
    """

    store: ScorecardStore
    setup: SweepSetup

    def __init__(self, store: ScorecardStore, images: int) -> None:
        super().__init__(store, images)
        setup = self.setup
        self.right_in_both = np.zeros((setup.columns, setup.columns))
        self.images_by_class = np.zeros((setup.classes + 1, setup.columns), np.int64)
        self.right_by_class = np.zeros_like(self.images_by_class)
        self.right_when_clean_by_class = np.zeros_like(self.images_by_class)
        self.non_finite = 0
        for answers in self.answers():
            right = answers.are_right(setup.no_answer).astype(np.int64)
            asked = answers.were_asked.astype(np.int64)
            self.right_in_both += np.matmul(right.T, right, dtype=np.float64)  # of integers it is far slower
            np.add.at(self.images_by_class, answers.labels, asked)
            np.add.at(self.right_by_class, answers.labels, right)
            np.add.at(self.right_when_clean_by_class, answers.labels, asked * right[:, [CLEAN]])
            self.non_finite += int(np.count_nonzero(answers.predictions == setup.no_answer))

    def answers(self) -> Iterator[Answers]:
        return self.store.answers(self.images)

    def right(self, column: int) -> int:
        return int(self.right_in_both[column, column])

    def _right_when_clean(self, column: int) -> int:
        return int(self.right_when_clean_by_class[:, column].sum())

    def broken(self, column: int) -> int:
        """How many images are read rightly when clean, and wrongly in this column."""
        return self._right_when_clean(column) - int(self.right_in_both[CLEAN, column])

    @cached_property
    def clean_accuracy(self) -> CleanAccuracy:
        return self._accuracy_of(self.clean_answers.are_right(self.setup.no_answer)[:, CLEAN])

    @property
    def clean(self) -> Estimate:
        """The model's clean accuracy, on all the images."""
        return self.clean_accuracy.overall

    @cached_property
    def rows(self) -> dict[str, list[Cell]]:
        """Each condition's cells, by its name: five, or one if it has no severity."""
        return {
            condition.name: [self._measure(condition, severity) for severity in condition.severities]
            for condition in self.setup.conditions
        }

    def _measure(self, condition: SweptCondition, severity: int) -> Cell:
        column = self.setup.column(condition.name, severity)
        images = int(self.images_by_class[:, column].sum())
        # Beside the clean accuracy of all the images, a sample that is hard by chance would pass for a fall.
        clean = wilson(self._right_when_clean(column), images)
        return Cell(condition, severity, column, images, wilson(self.right(column), images), clean)

    @property
    def set_aside(self) -> list[str]:
        """The conditions that a focus has stopped measuring."""
        return [name for name, row in self.rows.items() if row[0].images < self.images]

    @property
    def cells(self) -> list[Cell]:
        return [cell for row in self.rows.values() for cell in row]

    def cell(self, condition: str, severity: int) -> Cell:
        if condition not in self.rows:
            raise SettingsError(unknown("condition", condition, self.rows))
        if severity not in SEVERITIES:
            raise SettingsError(f"A scorecard has no severity {severity!r}. Give 1, 2, 3, 4 or 5.")
        row = self.rows[condition]
        return row[min(SEVERITIES.index(severity), len(row) - 1)]

    @cached_property
    def means(self) -> dict[str, Estimate]:
        """Each condition's accuracy over its five severities, by its name, the lowest first."""
        means = {
            name: self.expected([_at_all_severities(name, 1)]) if len(row) > 1 else row[0].accuracy
            for name, row in self.rows.items()
        }
        return dict(sorted(means.items(), key=lambda item: item[1].value))

    def expected(self, traffic: Sequence[TrafficShare]) -> Estimate:
        """The accuracy on a mixture of conditions, in which the images that are left over are clean."""
        weights = np.zeros(self.setup.columns)
        for item in traffic:
            for severity in item.severities:
                weights[self.setup.column(item.condition, severity)] += item.share / len(item.severities)
        clean_share = max(0.0, 1 - weights.sum())
        if self.clean_accuracy.images == self.images and clean_share < 1:
            weights[CLEAN] = clean_share
            clean_share = 0
        # Columns that rest on different images have figures of their own. Mixing their intervals errs on the wide side.
        shares, parts = [clean_share], [self.clean]
        images_by_column = self.images_by_class.sum(axis=0)
        for images in np.unique(images_by_column[weights > 0]).tolist():
            own_weights = weights * (images_by_column == images)
            shares.append(own_weights.sum())
            parts.append(self._mean(own_weights / own_weights.sum(), images))
        return Estimate(*np.average([astuple(part) for part in parts], axis=0, weights=shares).tolist())

    def _mean(self, weights: np.ndarray, images: int) -> Estimate:
        """The mean score of an image, which is the weighted share of its copies that are read rightly."""
        total = weights @ self.right_in_both.diagonal()
        total_of_squares = weights @ self.right_in_both @ weights
        return mean_score(float(total), float(total_of_squares), images)

    @cached_property
    def mce(self) -> Estimate | None:
        """The mean corruption error (Hendrycks and Dietterich, 2019), on which AlexNet scores 100.

        AlexNet's errors are for all 15 common corruptions of all ImageNet's classes at 224 px. On anything else it
        would have others, so the figure is then None.
        """
        setup = self.setup
        has_all_corruptions = all(name in self.rows for name in COMMON_CORRUPTIONS)
        is_imagenet = setup.is_imagenet and setup.is_labelled and setup.image_shape == (LARGE_SIDE, LARGE_SIDE, 3)
        if not (has_all_corruptions and is_imagenet and len(self.clean_accuracy.labels) >= _CLASSES_FOR_MCE):
            return None
        weights = {name: 1 / alexnet_error for name, alexnet_error in COMMON_CORRUPTIONS.items()}
        total_weight = sum(weights.values())
        mixture = [_at_all_severities(name, weight / total_weight) for name, weight in weights.items()]
        error = self.expected(mixture).complement()
        return error.scaled(100 * total_weight / len(weights))


def _at_all_severities(condition: str, share: float) -> TrafficShare:
    return TrafficShare(condition, SEVERITIES[0], SEVERITIES[-1], share)


@dataclass(frozen=True)
class ClassResult:
    """How the images of one class fare in one cell.

    Attributes:
        images: those of the class that went through the conditions. `right_when_clean` and `right` are of those.
        clean: its accuracy on all the images that it has.
        mistaken_for: the class that its broken images are most often taken for, which happens to `mistaken` of them.
        stands_out: whether it is clearly worse off than the cell's images as a whole, and than its own clean images.
    """

    label: int
    images: int
    right_when_clean: int
    right: int
    clean: Estimate
    accuracy: Estimate
    mistaken_for: int
    mistaken: int
    stands_out: bool


def suffering_classes(results: ScorecardResults, cell: Cell, limit: int | None = None) -> list[ClassResult]:
    """The classes whose accuracy falls in this cell. Those that stand out come first, and then the surest falls."""
    images = results.images_by_class[:, cell.column]
    right = results.right_by_class[:, cell.column]
    right_when_clean = results.right_when_clean_by_class[:, cell.column]
    # Among many classes, some look bad by chance. The bounds allow for a look at each, at every severity.
    comparisons = int(np.count_nonzero(images)) * len(SEVERITIES)
    upper_bounds = joint_upper_bounds(right, images, comparisons)
    mistakes = _mistakes(results, cell)

    found = []
    for label in np.flatnonzero(right < right_when_clean).tolist():
        count = int(images[label])
        same_when_clean = wilson(int(right_when_clean[label]), count)
        mistaken_for, mistaken = mistakes[label].most_common(1)[0]
        found.append(
            ClassResult(
                label=label,
                images=count,
                right_when_clean=int(right_when_clean[label]),
                right=int(right[label]),
                clean=results.clean_accuracy.of_class(label),
                accuracy=wilson(int(right[label]), count),
                mistaken_for=mistaken_for,
                mistaken=mistaken,
                stands_out=bool(upper_bounds[label] < min(cell.accuracy.low, same_when_clean.low)),
            )
        )

    def doubt(result: ClassResult) -> float:
        return result.accuracy.high - wilson(result.right_when_clean, result.images).low

    found.sort(key=lambda result: (not result.stands_out, doubt(result)))
    return found[:limit]


def _mistakes(results: ScorecardResults, cell: Cell) -> dict[int, Counter[int]]:
    """For each label, how often its broken images got each wrong answer."""
    mistakes: dict[int, Counter[int]] = defaultdict(Counter)
    for answers in results.answers():
        is_broken = answers.are_broken(results.setup.no_answer)[:, cell.column]
        labels = answers.labels[is_broken].tolist()
        predictions = answers.predictions[is_broken, cell.column].tolist()
        for label, prediction in zip(labels, predictions, strict=True):
            mistakes[label][prediction] += 1
    return mistakes
