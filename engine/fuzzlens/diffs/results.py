"""A diff's comparisons, worked out from its stored answers. Nothing here needs a model, or torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fuzzlens.diffs.store import DiffSetup, DiffStore
from fuzzlens.errors import SettingsError
from fuzzlens.settings.base import unknown
from fuzzlens.stats.intervals import is_near_chance, wilson
from fuzzlens.stats.paired import Change, Verdict, compare_each, verdict_of
from fuzzlens.sweep.results import SweepResults
from fuzzlens.sweep.settings import SEVERITIES
from fuzzlens.sweep.store import CLEAN, Answers, SweptCondition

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


ALL_CONDITIONS = "all"  # stands where the name of a condition would


@dataclass(frozen=True)
class Part:
    """Some of a diff's inputs, and how the two models differ on them.

    Attributes:
        subject: a condition's name, `CLEAN_IMAGES` or `ALL_CONDITIONS`.
        severity: None for all severities.
        label: None for all classes. One class under `ALL_CONDITIONS` includes its clean images.
    """

    subject: str
    severity: int | None
    label: int | None
    change: Change

    @property
    def address(self) -> str:
        """The subject with its severity, as in `fog` or `fog:3`."""
        return f"{self.subject}:{self.severity}" if self.severity else self.subject

    @property
    def topic(self) -> str | int:
        """What a clear change of this part is reported under: its subject, or the label of a class as a whole."""
        if self.subject == ALL_CONDITIONS and self.label is not None:
            return self.label
        return self.subject

    @property
    def has_one_input_an_image(self) -> bool:
        return self.change.inputs == self.change.images


class DiffResults(SweepResults):
    """The comparison of a diff's first `images` images, which must be at least one.

    Attributes:
        old_is_right, new_is_right: bool `[images, columns]`.
    """

    store: DiffStore
    setup: DiffSetup

    def __init__(self, store: DiffStore, images: int) -> None:
        super().__init__(store, images)
        setup = self.setup
        self.answers = Answers.joined(list(store.answers(images)))
        self.old_is_right, self.new_is_right = setup.are_right(self.answers)
        self.comparison = self.compare_with(self.new_is_right)

    def compare_with(self, new_is_right: np.ndarray) -> Comparison:
        return compare_models(
            self.old_is_right,
            new_is_right,
            self.answers.labels,
            [condition.name for condition in self.setup.conditions],
            tolerance=self.setup.tolerance,
            old_is_reference=not self.setup.is_labelled,
        )

    @property
    def verdict(self) -> Verdict:
        return self.comparison.verdict

    @cached_property
    def parts(self) -> dict[tuple[str, int | None, int | None], Part]:
        """Everything that was compared, by its subject, severity and label."""
        comparison = self.comparison
        parts = [Part(CLEAN_IMAGES, None, None, comparison.clean), Part(ALL_CONDITIONS, None, None, comparison.overall)]
        for name, change in comparison.conditions.items():
            parts.append(Part(name, None, None, change))
            parts += [Part(name, severity, None, comparison.cells[name, severity]) for severity in SEVERITIES]
        for subject, by_label in {ALL_CONDITIONS: comparison.classes, **comparison.classes_under}.items():
            parts += [Part(subject, None, label, change) for label, change in by_label.items()]
        return {(part.subject, part.severity, part.label): part for part in parts}

    def part(self, subject: str, severity: int | None = None, label: int | None = None) -> Part:
        subjects = (CLEAN_IMAGES, ALL_CONDITIONS, *self.comparison.conditions)
        if subject not in subjects:
            raise SettingsError(unknown("condition", subject, subjects))
        if (subject, severity, label) not in self.parts:
            raise SettingsError(f"The diff has no severity {severity!r} of {subject}. A condition has 1 to 5.")
        return self.parts[subject, severity, label]

    def classes(self, subject: str) -> list[Part]:
        """Each class under a subject. Clear losses come first, and then the surest falls."""
        parts = [self.part(subject, label=label) for label in self.comparison.classes]
        return sorted(parts, key=lambda part: (not part.change.is_worse, part.change.difference.value))

    def condition(self, part: Part) -> SweptCondition | None:
        return self.setup.condition(part.subject) if part.subject in self.comparison.conditions else None

    def columns(self, part: Part) -> list[int]:
        """The columns of a part's inputs, the mildest first."""
        if part.subject == CLEAN_IMAGES:
            return [CLEAN]
        names = list(self.comparison.conditions) if part.subject == ALL_CONDITIONS else [part.subject]
        severities = [part.severity] if part.severity else SEVERITIES
        columns = [self.setup.column(name, severity) for severity in severities for name in names]
        if part.subject == ALL_CONDITIONS and part.label is not None:
            return [CLEAN, *columns]
        return columns

    @cached_property
    def losses(self) -> list[Part]:
        """Where the new model is clearly worse, with each subject and each class named once."""
        return _most_telling([part for part in self.parts.values() if part.change.is_worse])

    @cached_property
    def gains(self) -> list[Part]:
        """Like `losses`, for where it is clearly better."""
        return _most_telling([part for part in self.parts.values() if part.change.is_better])

    def subjects(self, *, worst_first: bool = True) -> list[Part]:
        """The clean images, all conditions together, and then each condition."""
        conditions = [self.part(subject) for subject in self.comparison.conditions]
        if worst_first:
            conditions.sort(key=lambda part: part.change.difference.value)
        return [self.part(CLEAN_IMAGES), self.part(ALL_CONDITIONS), *conditions]

    @property
    def guessing_models(self) -> list[str]:
        """Which of `old` and `new` read the clean images little better than guessing would."""
        sides = {"old": self.old_is_right, "new": self.new_is_right} if self.setup.is_labelled else {}
        clean = {model: wilson(int(is_right[:, CLEAN].sum()), self.images) for model, is_right in sides.items()}
        return [model for model, accuracy in clean.items() if is_near_chance(accuracy, self.setup.classes)]

    @property
    def has_same_answers(self) -> bool:
        return not np.diff(self.answers.predictions, axis=2).any()


def _most_telling(parts: list[Part]) -> list[Part]:
    """The widest clear change of each subject and then of each class, and among those the largest first.

    A subject that has changed as a whole stands for its severities and its classes.
    """

    def size(part: Part) -> float:
        return abs(part.change.difference.value)

    def narrowness(part: Part) -> tuple[bool, bool, float]:
        return part.label is not None, part.severity is not None, -size(part)

    named: dict[str | int, Part] = {}
    for part in sorted(parts, key=narrowness):
        named.setdefault(part.topic, part)

    def rank(part: Part) -> tuple[bool, int, float]:
        is_of_one_class = part.label is not None
        place_of_subject = {CLEAN_IMAGES: 0, ALL_CONDITIONS: 2}.get(part.subject, 1)
        return is_of_one_class, place_of_subject, -size(part)

    return sorted(named.values(), key=rank)
