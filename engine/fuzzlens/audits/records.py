"""What an audit finds, as plain data. A `row` is an image's index in its data."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from fuzzlens.audits.boxes import PixelBox
from fuzzlens.stats.intervals import Estimate, wilson


class Tally(NamedTuple):
    """So many `hits` among so many `images`."""

    hits: int
    images: int

    @property
    def share(self) -> Estimate:
        return wilson(self.hits, self.images) if self.images else Estimate(0, 0, 1)

    def __str__(self) -> str:
        return f"{self.hits:,} of {self.images:,}"


class PatchVerdict(StrEnum):
    SHORTCUT = "shortcut"  # it recurs pixel for pixel, and the answer follows it
    IGNORED = "ignored"  # it recurs, and the answer does not follow it
    CONTENT = "content"  # the answer follows it, but it does not recur, as real content does not
    HARMLESS = "harmless"  # neither


@dataclass(frozen=True)
class Occurrence:
    """Where a mark occurs, and what it does there.

    Attributes:
        rows, corners: the audited images that have it, and its x, y in each.
        in_class, in_others: how many of its class's images have it, and of the other classes'.
        in_training: how many of a sample of its class's training images do.
        lost, control_lost: of unseen images that have it and are given its class, those that lose the class when it is
            painted out, and when a box elsewhere is.
        class_with, class_without, others_with, others_without: how many of those images the model gets right.
    """

    rows: list[int]
    corners: list[tuple[int, int]]
    in_class: Tally
    in_others: Tally
    in_training: Tally
    lost: Tally
    control_lost: Tally
    class_with: Tally
    class_without: Tally
    others_with: Tally
    others_without: Tally


@dataclass(frozen=True)
class PatchTest:
    """A patch, and what it does on images that took no part in finding it.

    Attributes:
        key: names its pictures and its mark in the store.
        row, is_from_training, box: where it is from.
        turned, control_turned: the images of other classes that get the class `label` when it is pasted in, and when
            another part of its image is.
        occurrence: None unless it recurs pixel for pixel.
    """

    key: str
    label: int
    row: int
    is_from_training: bool
    box: PixelBox
    verdict: PatchVerdict
    turned: Tally
    control_turned: Tally
    occurrence: Occurrence | None


@dataclass(frozen=True)
class Reliance:
    """How often a class's images keep their class when only something is left of them, and how often others get it."""

    label: int
    kept: dict[str, Tally]
    given_to_others: dict[str, Tally]


@dataclass(frozen=True)
class Suspect:
    """An image whose label is in doubt. It `is_agreed` if the model and the referee are both sure of `suggested`."""

    row: int
    suggested: int
    is_agreed: bool


@dataclass(frozen=True)
class Leak:
    """An image, and the training image of which it is a near-copy."""

    row: int
    train_row: int
    train_file: str | None


@dataclass(frozen=True)
class WeakGroup:
    """Images on which the model does clearly worse than on others of the same classes, which get `expected`."""

    description: str
    rows: list[int]
    right: Tally
    expected: float


@dataclass(frozen=True)
class Causes:
    """All that an audit has found so far. A part is None if it was left out, or is still to come."""

    patches: list[PatchTest]
    reliance: list[Reliance] | None = None
    leaks: list[Leak] | None = None
    suspects: list[Suspect] | None = None
    groups: list[WeakGroup] | None = None
