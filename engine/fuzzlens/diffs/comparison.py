"""Every comparison of a diff, corrected so that all of them hold together, and the verdict that follows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from fuzzlens.diffs.paired import Change, compare
from fuzzlens.scorecards.intervals import MISS_RATE
from fuzzlens.settings.scorecard import SEVERITIES

# The clean images, all conditions together, each condition, each cell and each class. Each of these families gets an
# equal part of the miss rate, and shares it among its members (Bonferroni). So a thousand classes do not hide a fall
# on the clean images.
_FAMILIES = 5


class Verdict(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    MIXED = "mixed"
    NO_CLEAR_DIFFERENCE = "no clear difference"


def verdict_of(changes: Iterable[Change]) -> Verdict:
    """The verdict on some changes, whose intervals must already be corrected for their number."""
    changes = list(changes)
    has_gain = any(change.is_better for change in changes)
    has_loss = any(change.is_worse for change in changes)
    if has_gain and has_loss:
        return Verdict.MIXED
    if has_gain:
        return Verdict.BETTER
    if has_loss:
        return Verdict.WORSE
    return Verdict.NO_CLEAR_DIFFERENCE


@dataclass(frozen=True)
class Comparison:
    """Two models compared. With a chance of 95%, every one of the intervals holds its true difference.

    Attributes:
        overall: on all changed copies together.
        conditions: each condition over its severities, by its name.
        cells: by condition and severity.
        classes: each class that has images, on the clean images and all their copies, by its label.
    """

    clean: Change
    overall: Change
    conditions: dict[str, Change]
    cells: dict[tuple[str, int], Change]
    classes: dict[int, Change]
    old_is_reference: bool = False

    @property
    def changes(self) -> list[Change]:
        return [self.clean, self.overall, *self.conditions.values(), *self.cells.values(), *self.classes.values()]

    @property
    def verdict(self) -> Verdict:
        verdict = verdict_of(self.changes)
        if self.old_is_reference and verdict is Verdict.WORSE:
            return Verdict.MIXED  # the models differ, and nothing says which of them is right
        return verdict


def compare_models(
    old: np.ndarray,
    new: np.ndarray,
    labels: np.ndarray,
    conditions: Sequence[str],
    *,
    severities: Sequence[int] = SEVERITIES,
    tolerance: float = 0.0,
    old_is_reference: bool = False,
) -> Comparison:
    """Compare two models' right answers, clean and under each condition.

    Args:
        old, new: bool `[images, 1 + conditions × severities]`. The clean images come first, and then each condition
            has its severities together, as in a scorecard.
        labels: int `[images]`.
        tolerance, old_is_reference: as for `compare`.
    """
    cells = [(condition, severity) for condition in conditions for severity in severities]
    if old.shape != (len(labels), 1 + len(cells)):
        raise ValueError(f"The answers must be {(len(labels), 1 + len(cells))}, but are {old.shape}.")
    classes = np.unique(labels).tolist()
    every = slice(None)

    def among(members: int, rows: slice | np.ndarray, columns: slice | int) -> Change:
        return compare(
            old[rows, columns],
            new[rows, columns],
            miss_rate=MISS_RATE / _FAMILIES / members,
            tolerance=tolerance,
            old_is_reference=old_is_reference,
        )

    by_condition = {}
    for position, condition in enumerate(conditions):
        first = 1 + position * len(severities)
        by_condition[condition] = among(len(conditions), every, slice(first, first + len(severities)))
    return Comparison(
        clean=among(1, every, 0),
        overall=among(1, every, slice(1, None)),
        conditions=by_condition,
        cells={cell: among(len(cells), every, column) for column, cell in enumerate(cells, start=1)},
        classes={label: among(len(classes), labels == label, every) for label in classes},
        old_is_reference=old_is_reference,
    )
