"""A diff's comparisons, worked out from its stored answers. Nothing here needs a model, or torch."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fuzzlens.diffs.store import DiffSetup, DiffStore
from fuzzlens.errors import SettingsError
from fuzzlens.settings.base import unknown
from fuzzlens.stats.accuracy import CleanAccuracy
from fuzzlens.stats.paired import Change, Verdict, chance_of_luck, compare_each, verdict_of
from fuzzlens.sweep.results import SweepResults
from fuzzlens.sweep.settings import SEVERITIES
from fuzzlens.sweep.store import CLEAN, Answers, SweptCondition

# How often any of a diff's intervals may miss. It is well under the usual 5%, because a false alarm stops a release.
JOINT_MISS_RATE = 0.02
# The clean images, all conditions together, each condition, each cell, each class, and each class under each
# condition. Each of these families gets an equal part of the miss rate, and shares it among its members (Bonferroni).
# So a thousand classes do not hide a fall on the clean images.
_FAMILIES = 6
_CLEAN_FAMILIES = 2  # with no conditions: the clean images, and each class
# A fall on the clean images that is not clear still stands against a verdict of better, if it is over one point, or if
# it is a class's and unlikely to be luck.
_SLIGHT_FALL = 0.01
_SUSPECT_RATE = 0.1
CLEAN_IMAGES = "clean"  # stands where the name of a condition would

_Family = dict[tuple[int, int], Change]  # by the group of images, and the set of their copies


@dataclass(frozen=True)
class Comparison:
    """Two models compared. With a chance of 98%, every one of the intervals holds its true difference.

    Attributes:
        overall: on all changed copies together. None if there are no conditions.
        conditions: each condition over its severities, by its name.
        cells: by condition and severity.
        classes: each class that went through the conditions, on those images and all their copies, by its label.
        classes_under: each class on the clean images and under each condition, by `CLEAN_IMAGES` or the condition's
            name, and then by its label.
    """

    clean: Change
    overall: Change | None
    conditions: dict[str, Change]
    cells: dict[tuple[str, int], Change]
    classes: dict[int, Change]
    classes_under: dict[str, dict[int, Change]]
    old_is_reference: bool = False

    @property
    def changes(self) -> list[Change]:
        changes = [self.clean, *filter(None, [self.overall]), *self.conditions.values(), *self.cells.values()]
        for by_label in (self.classes, *self.classes_under.values()):
            changes += by_label.values()
        return changes

    @cached_property
    def verdict(self) -> Verdict:
        verdict = verdict_of(self.changes)
        if self.old_is_reference and verdict is Verdict.WORSE:
            return Verdict.MIXED  # the models differ, and nothing says which of them is right
        if verdict is Verdict.BETTER and self.open_falls:
            return Verdict.MIXED
        return verdict

    @cached_property
    def open_falls(self) -> dict[int | None, Change]:
        """The falls on the clean images that are too large to pass over, though they may not be clear.

        Each is under its class's label, the largest first, after that of all the images under None.
        """
        least = max(_SLIGHT_FALL, self.clean.tolerance)
        by_label = self.classes_under[CLEAN_IMAGES]
        falls: dict[int | None, Change] = {None: self.clean} if self.clean.difference.value < -least else {}
        for label, change in sorted(by_label.items(), key=lambda item: item[1].difference.value):
            luck = chance_of_luck(change.broken, change.fixed) * len(by_label)
            if change.difference.value < -least and luck < _SUSPECT_RATE:
                falls[label] = change
        return falls


class CleanPairs(NamedTuple):
    """Where each model is right, bool `[images]`, for a `CleanSample` with these `labels`. None takes all as fair."""

    old: np.ndarray
    new: np.ndarray
    labels: np.ndarray
    fair: int | None = None


def compare_models(
    old: np.ndarray,
    new: np.ndarray,
    labels: np.ndarray,
    conditions: Sequence[str],
    *,
    ungraded: Collection[str] = (),
    clean: CleanPairs | None = None,
    tolerance: float = 0.0,
    old_is_reference: bool = False,
) -> Comparison:
    """Compare two models' right answers, clean and under each condition.

    Args:
        old, new: bool `[images, 1 + conditions × severities]`. The clean images come first, and then each condition
            has its severities together, as in a scorecard.
        labels: int `[images]`.
        ungraded: the conditions that have no severity, of whose columns only the first counts.
        clean: all the clean images, if there are more than these.
        tolerance, old_is_reference: as for `compare`.
    """
    shape = (len(labels), 1 + len(conditions) * len(SEVERITIES))
    if old.shape != shape:
        raise ValueError(f"The answers must be {shape}, but are {old.shape}.")
    miss_rate = JOINT_MISS_RATE / (_FAMILIES if conditions else _CLEAN_FAMILIES)

    def family(old: np.ndarray, new: np.ndarray, groups: np.ndarray | None, share: float = 1) -> _Family:
        """The answers are `[images, sets, copies]`, and `share` is how much of one family's miss rate they get."""
        groups = np.zeros(len(old), np.int64) if groups is None else groups
        return compare_each(
            old, new, groups, miss_rate=share * miss_rate, tolerance=tolerance, old_is_reference=old_is_reference
        )

    def of_columns(sets: Sequence[Sequence[int]], groups: np.ndarray | None, share: float = 1) -> _Family:
        return family(old[:, np.array(sets)], new[:, np.array(sets)], groups, share)

    clean = clean or CleanPairs(old[:, CLEAN], new[:, CLEAN], labels)
    clean_old, clean_new = clean.old[:, None, None], clean.new[:, None, None]
    all_clean = family(clean_old[: clean.fair], clean_new[: clean.fair], None)[0, 0]
    clean_share = 1 / 2 if conditions else 1
    classes_under = {CLEAN_IMAGES: _by_label(family(clean_old, clean_new, clean.labels, clean_share))}
    if not conditions:
        return Comparison(all_clean, None, {}, {}, {}, classes_under, old_is_reference)

    columns = {
        name: [position * len(SEVERITIES) + step for step in SEVERITIES[: 1 if name in ungraded else None]]
        for position, name in enumerate(conditions)
    }
    changed = [column for own in columns.values() for column in own]
    cells = [(name, severity) for name in conditions for severity in SEVERITIES[: len(columns[name])]]
    by_condition: dict[str, Change] = {}
    classes_under |= {name: {} for name in conditions}
    for copies in {len(own) for own in columns.values()}:  # those that have as many copies are compared in one go
        names = [name for name in conditions if len(columns[name]) == copies]
        sets = [columns[name] for name in names]
        share = len(names) / len(conditions)
        by_condition |= dict(zip(names, of_columns(sets, None, share).values(), strict=True))
        for (label, position), change in of_columns(sets, labels, (1 - clean_share) * share).items():
            classes_under[names[position]][label] = change
    return Comparison(
        clean=all_clean,
        overall=of_columns([changed], None)[0, 0],
        conditions={name: by_condition[name] for name in conditions},
        cells=dict(zip(cells, of_columns([[column] for column in changed], None).values(), strict=True)),
        classes=_by_label(of_columns([[CLEAN, *changed]], labels)),
        classes_under=classes_under,
        old_is_reference=old_is_reference,
    )


def _by_label(family: _Family) -> dict[int, Change]:
    return {label: change for (label, _), change in family.items()}


ALL_CONDITIONS = "all"  # stands where the name of a condition would


@dataclass(frozen=True)
class Part:
    """Some of a diff's inputs, and how the two models differ on them.

    Attributes:
        subject: a condition's name, `CLEAN_IMAGES` or `ALL_CONDITIONS`.
        severity: None for all severities.
        label: None for all classes. One class under `ALL_CONDITIONS` includes its clean images.
        is_whole_class: whether it has all the inputs of one class.
    """

    subject: str
    severity: int | None
    label: int | None
    change: Change
    is_whole_class: bool = False

    @property
    def address(self) -> str:
        """The subject with its severity, as in `fog` or `fog:3`."""
        return f"{self.subject}:{self.severity}" if self.severity else self.subject

    @property
    def topic(self) -> str | int:
        """What a clear change of this part is reported under: its subject, or the label of a class as a whole."""
        if self.is_whole_class and self.label is not None:
            return self.label
        return self.subject

    @property
    def has_one_input_an_image(self) -> bool:
        return self.change.inputs == self.change.images


class DiffResults(SweepResults):
    """The comparison of a diff's first `images` images, which must be at least one.

    Attributes:
        old_is_right, new_is_right: bool `[images, columns]`.
        clean_pairs: the same for all the clean images.
    """

    store: DiffStore
    setup: DiffSetup

    def __init__(self, store: DiffStore, images: int) -> None:
        super().__init__(store, images)
        setup = self.setup
        self.answers = Answers.joined(list(store.answers(images)))
        self.old_is_right, self.new_is_right = setup.are_right(self.answers)
        old, new = setup.are_right(self.clean_answers)
        self.clean_pairs = CleanPairs(
            old[:, CLEAN], new[:, CLEAN], self.clean_answers.labels, setup.fair_images or None
        )
        self.comparison = self._compare(self.new_is_right, self.clean_pairs)

    def if_always_wrong(self) -> Comparison:
        """The comparison that a new model would get which is right for no input."""
        clean = self.clean_pairs._replace(new=np.zeros_like(self.clean_pairs.new))
        return self._compare(np.zeros_like(self.new_is_right), clean)

    def _compare(self, new_is_right: np.ndarray, clean: CleanPairs) -> Comparison:
        return compare_models(
            self.old_is_right,
            new_is_right,
            self.answers.labels,
            [condition.name for condition in self.setup.conditions],
            ungraded=[condition.name for condition in self.setup.conditions if not condition.is_graded],
            clean=clean,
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
        parts = [Part(CLEAN_IMAGES, None, None, comparison.clean)]
        if comparison.overall:
            parts.append(Part(ALL_CONDITIONS, None, None, comparison.overall))
        for name, change in comparison.conditions.items():
            parts.append(Part(name, None, None, change))
            severities = self.setup.condition(name).severities
            parts += [Part(name, severity, None, comparison.cells[name, severity]) for severity in severities]
        for subject, by_label in {ALL_CONDITIONS: comparison.classes, **comparison.classes_under}.items():
            parts += [Part(subject, None, label, change, subject == self.widest) for label, change in by_label.items()]
        return {(part.subject, part.severity, part.label): part for part in parts}

    @property
    def widest(self) -> str:
        """The subject that has all of a class's inputs."""
        return ALL_CONDITIONS if self.setup.conditions else CLEAN_IMAGES

    def part(self, subject: str, severity: int | None = None, label: int | None = None) -> Part:
        subjects = (CLEAN_IMAGES, ALL_CONDITIONS, *self.comparison.conditions)
        if subject not in subjects:
            raise SettingsError(unknown("condition", subject, subjects))
        if subject == ALL_CONDITIONS:
            subject = self.widest
        if (subject, severity, label) not in self.parts:
            raise SettingsError(f"The diff has no severity {severity!r} of {subject}. A graded condition has 1 to 5.")
        return self.parts[subject, severity, label]

    def classes(self, subject: str) -> list[Part]:
        """Each class under a subject. Clear losses come first, and then the surest falls."""
        subject = self.part(subject).subject
        labels = self.comparison.classes_under.get(subject, self.comparison.classes)
        parts = [self.part(subject, label=label) for label in labels]
        return sorted(parts, key=lambda part: (not part.change.is_worse, part.change.difference.value))

    def condition(self, part: Part) -> SweptCondition | None:
        return self.setup.condition(part.subject) if part.subject in self.comparison.conditions else None

    def columns(self, part: Part) -> list[int]:
        """The columns of a part's inputs, the mildest first."""
        if part.subject == CLEAN_IMAGES:
            return [CLEAN]
        names = list(self.comparison.conditions) if part.subject == ALL_CONDITIONS else [part.subject]
        severities = [part.severity] if part.severity else SEVERITIES
        cells = [(name, severity) for severity in severities for name in names]
        columns = [self.setup.column(*cell) for cell in cells if cell in self.comparison.cells]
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
        return [*map(self.part, dict.fromkeys((CLEAN_IMAGES, self.widest))), *conditions]

    @cached_property
    def clean_accuracies(self) -> dict[str, CleanAccuracy]:
        """That of the `old` model and of the `new` one. It is empty for images without labels."""
        sides = {"old": self.clean_pairs.old, "new": self.clean_pairs.new} if self.setup.is_labelled else {}
        return {model: self._accuracy_of(is_right) for model, is_right in sides.items()}

    @property
    def guessing_models(self) -> list[str]:
        """Which of `old` and `new` read the clean images little better than guessing would."""
        return [model for model, accuracy in self.clean_accuracies.items() if accuracy.is_guessing]

    @property
    def inputs(self) -> int:
        """How many different inputs each model was shown."""
        return len(self.clean_answers) + (self.comparison.overall.inputs if self.comparison.overall else 0)

    @property
    def has_same_answers(self) -> bool:
        return not any(np.diff(answers.predictions, axis=2).any() for answers in (self.answers, self.clean_answers))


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
