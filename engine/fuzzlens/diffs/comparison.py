"""Every comparison of a diff, corrected so that all of them hold together, and the verdict that follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fuzzlens.stats.paired import Change, Verdict, compare_each, verdict_of
from fuzzlens.sweep.settings import SEVERITIES

# How often any of a diff's intervals may miss. It is well under the usual 5%, because a false alarm stops a release.
JOINT_MISS_RATE = 0.02
# The clean images, all conditions together, each condition, each cell, each class, and each class under each
# condition. Each of these families gets an equal part of the miss rate, and shares it among its members (Bonferroni).
# So a thousand classes do not hide a fall on the clean images.
_FAMILIES = 6
CLEAN_IMAGES = "clean"  # stands where the name of a condition would


@dataclass(frozen=True)
class Comparison:
    """Two models compared. With a chance of 98%, every one of the intervals holds its true difference.

    Attributes:
        overall: on all changed copies together.
        conditions: each condition over its severities, by its name.
        cells: by condition and severity.
        classes: each class that has images, on the clean images and all their copies, by its label.
        classes_under: each class on the clean images and under each condition, by `CLEAN_IMAGES` or the condition's
            name, and then by its label.
    """

    clean: Change
    overall: Change
    conditions: dict[str, Change]
    cells: dict[tuple[str, int], Change]
    classes: dict[int, Change]
    classes_under: dict[str, dict[int, Change]]
    old_is_reference: bool = False

    @property
    def changes(self) -> list[Change]:
        changes = [self.clean, self.overall, *self.conditions.values(), *self.cells.values()]
        for by_label in (self.classes, *self.classes_under.values()):
            changes += by_label.values()
        return changes

    @cached_property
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
    one_group = np.zeros(len(labels), np.int64)

    def family(groups: np.ndarray, columns: np.ndarray, share: float = 1) -> dict[tuple[int, int], Change]:
        """`columns` is `[sets, copies]`, and `share` is how much of one family's miss rate they get."""
        return compare_each(
            old[:, columns],
            new[:, columns],
            groups,
            miss_rate=share * JOINT_MISS_RATE / _FAMILIES,
            tolerance=tolerance,
            old_is_reference=old_is_reference,
        )

    every = np.arange(old.shape[1])
    clean = every[:1].reshape(1, 1)
    changed = every[1:]
    by_condition = changed.reshape(len(conditions), len(severities))

    classes_under: dict[str, dict[int, Change]] = {name: {} for name in (CLEAN_IMAGES, *conditions)}
    clean_share = 1 / len(classes_under)
    for (label, _), change in family(labels, clean, clean_share).items():
        classes_under[CLEAN_IMAGES][label] = change
    for (label, position), change in family(labels, by_condition, 1 - clean_share).items():
        classes_under[conditions[position]][label] = change
    return Comparison(
        clean=family(one_group, clean)[0, 0],
        overall=family(one_group, changed.reshape(1, -1))[0, 0],
        conditions=dict(zip(conditions, family(one_group, by_condition).values(), strict=True)),
        cells=dict(zip(cells, family(one_group, changed.reshape(-1, 1)).values(), strict=True)),
        classes={label: change for (label, _), change in family(labels, every.reshape(1, -1)).items()},
        classes_under=classes_under,
        old_is_reference=old_is_reference,
    )
