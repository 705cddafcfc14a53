"""An audit's figures, worked out from its store."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fuzzlens.audits.records import Causes, PatchTest, PatchVerdict, Suspect, Tally
from fuzzlens.audits.store import AuditSetup, AuditStore
from fuzzlens.errors import RunError
from fuzzlens.stats.accuracy import CleanAccuracy
from fuzzlens.text import class_name


@dataclass(frozen=True)
class AuditResults:
    """What an audit has found so far. Its arrays have an entry for each audited image, in a random order.

    Attributes:
        classes: each image's label, or for lack of labels the model's answer.
        answers: the model's. NaN or infinity is a number past the last class.
        top, top_probabilities: `[N, 3]`, its likeliest classes.
        searched: the classes that are searched for a shortcut.
        settled: by row, the class that a person gave to a suspect.
    """

    store: AuditStore
    setup: AuditSetup
    causes: Causes
    rows: np.ndarray
    classes: np.ndarray
    answers: np.ndarray
    top: np.ndarray
    top_probabilities: np.ndarray
    files: list[str] | None
    searched: list[int]
    suspicions: list[PatchTest]
    settled: dict[int, int]

    @classmethod
    def read(cls, store: AuditStore) -> "AuditResults | None":
        """None until the images have been read."""
        setup = store.setup()
        arrays = store.constants("answers")
        if setup is None or not arrays:
            return None
        return cls(
            store=store,
            setup=setup,
            causes=store.causes(),
            files=store.meta("files"),
            searched=store.meta("searched"),
            suspicions=store.suspicions(),
            settled=store.settled_labels(),
            **{name.replace(" ", "_"): array for name, array in arrays.items()},
        )

    @classmethod
    def require(cls, store: AuditStore) -> "AuditResults":
        results = cls.read(store)
        if results is None:
            raise RunError(f"Audit {store.id} has not read its images yet. Wait for it, or resume it.")
        return results

    def name(self, number: int) -> str:
        return "no answer" if number == self.setup.classes else class_name(number, self.setup.class_names)

    @cached_property
    def places(self) -> dict[int, int]:
        """Each row's place in the arrays."""
        return {row: place for place, row in enumerate(self.rows.tolist())}

    def file(self, row: int) -> str | None:
        return self.files[self.places[row]] if self.files else None

    def title(self, row: int) -> str:
        return self.file(row) or f"Image {row}"

    def class_of(self, row: int) -> int:
        return int(self.classes[self.places[row]])

    def answer_for(self, row: int) -> int:
        return int(self.answers[self.places[row]])

    @cached_property
    def accuracy(self) -> CleanAccuracy | None:
        setup = self.setup
        if not setup.is_labelled:
            return None
        is_right = self.answers == self.classes
        return CleanAccuracy(
            self.classes, is_right, classes=setup.classes, fair=setup.fair, all_images=setup.all_images
        )

    @cached_property
    def confusions(self) -> Counter[tuple[int, int]]:
        """The number of images of each class that get each answer, the right ones included."""
        return Counter(zip(self.classes.tolist(), self.answers.tolist(), strict=True))

    def rows_of(self, pair: tuple[int, int] | None = None) -> list[int]:
        """The images of one class and answer, or by default the mistakes. The model is surest of the first."""
        if pair:
            is_meant = (self.classes == pair[0]) & (self.answers == pair[1])
        else:
            is_meant = self.classes != self.answers if self.setup.is_labelled else np.ones(len(self.rows), bool)
        return self.rows[is_meant][np.argsort(-self.top_probabilities[is_meant, 0], kind="stable")].tolist()

    @property
    def mistakes(self) -> int | None:
        return int((self.classes != self.answers).sum()) if self.setup.is_labelled else None

    @cached_property
    def patches(self) -> list[PatchTest]:
        """The audit's own tests and a person's, by verdict, and then those that turn the most images first."""
        verdicts = list(PatchVerdict)
        tests = [*self.causes.patches, *self.suspicions]
        return sorted(tests, key=lambda test: (verdicts.index(test.verdict), -test.turned.share.value))

    @cached_property
    def shortcuts(self) -> list[PatchTest]:
        """The proved ones, each once, though a person may have drawn a box around one that was found already."""
        proved: list[PatchTest] = []
        for test in sorted(self.patches, key=lambda test: test not in self.causes.patches):
            if test.verdict == PatchVerdict.SHORTCUT and not any(_is_same_mark(test, other) for other in proved):
                proved.append(test)
        return proved

    def open_suspects(self) -> list[Suspect]:
        return [suspect for suspect in self.causes.suspects or () if suspect.row not in self.settled]

    @property
    def corrections(self) -> dict[int, int]:
        """The labels that a person has changed, by row."""
        return {row: label for row, label in self.settled.items() if label != self.class_of(row)}

    def accuracy_with(self, labels: dict[int, int]) -> Tally:
        """The right answers among the images that are no copies of training images, if some rows had other labels."""
        classes = self.classes.copy()
        classes[[self.places[row] for row in labels]] = list(labels.values())
        is_counted = ~np.isin(self.rows, [leak.row for leak in self.causes.leaks or ()])
        is_counted[self.setup.fair :] = False
        return Tally(int((classes == self.answers)[is_counted].sum()), int(is_counted.sum()))

    def table(self) -> list[dict[str, Any]]:
        """A line for each image, in the data's order, with all that the audit knows of it."""
        suspects = {suspect.row: suspect for suspect in self.causes.suspects or ()}
        leaks = {leak.row: leak for leak in self.causes.leaks or ()}
        marked = {row for test in self.shortcuts if test.occurrence for row in test.occurrence.rows}
        return [
            {
                "row": row,
                "file": self.file(row),
                "label": self.name(self.class_of(row)) if self.setup.is_labelled else None,
                "prediction": self.name(self.answer_for(row)),
                "confidence": round(float(self.top_probabilities[place, 0]), 4),
                "has_shortcut": row in marked,
                "suggested": self.name(suspects[row].suggested) if row in suspects else None,
                "settled": self.name(self.settled[row]) if row in self.settled else None,
                "train_row": leaks[row].train_row if row in leaks else None,
                "train_file": leaks[row].train_file if row in leaks else None,
            }
            for row, place in sorted(self.places.items())
        ]


def _is_same_mark(one: PatchTest, other: PatchTest) -> bool:
    assert one.occurrence is not None
    assert other.occurrence is not None
    rows, other_rows = set(one.occurrence.rows), set(other.occurrence.rows)
    return one.label == other.label and 2 * len(rows & other_rows) >= len(rows | other_rows)
