"""A diff's comparisons, worked out from its stored answers. Nothing here needs a model, or torch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fuzzlens.diffs.comparison import CLEAN_IMAGES, Comparison, compare_models
from fuzzlens.diffs.store import DiffSetup, DiffStore
from fuzzlens.errors import SettingsError
from fuzzlens.settings.base import unknown
from fuzzlens.stats.intervals import is_near_chance, wilson
from fuzzlens.stats.paired import Change, Verdict
from fuzzlens.sweep.results import SweepResults
from fuzzlens.sweep.settings import SEVERITIES
from fuzzlens.sweep.store import CLEAN, Answers, SweptCondition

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
