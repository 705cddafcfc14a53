"""A scorecard's worst case: its accuracy against ε under attack. Nothing here needs the model, or torch."""

from dataclasses import dataclass, field
from typing import Any

from fuzzlens.scorecards.store import ScorecardStore
from fuzzlens.stats.intervals import Estimate, wilson
from fuzzlens.text import plural

# What became of an image.
UNBROKEN = ""
MISREAD = "misread"  # before any attack
APGD = "apgd"
TARGETED = "targeted apgd"
SQUARE = "square"

_ATTACK_TITLES = {APGD: "APGD", TARGETED: "targeted APGD", SQUARE: "Square"}
_SMALL_SIDE = 64
_SQUARE_WINS = 0.02  # the share of images that only Square breaks, from which the gradients are in doubt
_LEAST_SQUARE_WINS = 2


def default_eps(image_shape: tuple[int, int, int]) -> list[float]:
    """A ladder up to the ε that is usual for such images: 0.3 for digits, 8/255 for CIFAR-10, 4/255 for ImageNet."""
    height, width, channels = image_shape
    if max(height, width) > _SMALL_SIDE:
        levels = [1, 2, 4]
    elif channels == 1:
        levels = [6, 13, 25, 51, 76]
    else:
        levels = [1, 2, 4, 8]
    return [level / 255 for level in levels]


def grey_levels(eps: float) -> int:
    """An ε as the whole grey levels that an attack may use."""
    return int(eps * 255 + 1e-3)


def eps_text(eps: float) -> str:
    return f"{grey_levels(eps)}/255"


@dataclass
class AttackLog:
    """What the attacks have done, as a scorecard stores it.

    Attributes:
        images: how many will have been attacked in the end.
        attacks: their names, in the order in which they are tried at each ε.
        broken_by: for each image so far, the first attack that fooled the model, or `MISREAD` or `UNBROKEN`.
        broken_at: the ε at which it did, or else 0.
        examples: the first images that were broken, each with its `row`, `label`, `eps` and `prediction`, and with
            the `clean` and the `changed` image as a data URL.
    """

    images: int
    eps: list[float]
    attacks: list[str]
    broken_by: list[str] = field(default_factory=list)
    broken_at: list[float] = field(default_factory=list)
    seconds: float = 0.0
    examples: list[dict[str, Any]] = field(default_factory=list)

    @property
    def done(self) -> int:
        return len(self.broken_by)

    @property
    def remaining_seconds(self) -> float | None:
        return self.seconds / self.done * (self.images - self.done) if self.done else None


@dataclass(frozen=True)
class WorstCase:
    """The results of a log that has at least one image."""

    log: AttackLog
    is_labelled: bool
    clean_images: int  # on which the clean accuracy rests

    @classmethod
    def of(cls, store: ScorecardStore) -> "WorstCase | None":
        """The worst case so far, or None if it was not asked for or has no image yet."""
        stored = store.meta("worst_case")
        setup = store.setup()
        if not stored or not stored["broken_by"] or setup is None:
            return None
        return cls(AttackLog(**stored), setup.is_labelled, setup.clean_images)

    def accuracy(self, eps: float) -> Estimate:
        """The share of images that no attack broke at this ε or a smaller one."""
        outcomes = zip(self.log.broken_by, self.log.broken_at, strict=True)
        holding = sum(attack == UNBROKEN or broken_at > eps for attack, broken_at in outcomes)
        return wilson(holding, self.log.done)

    @property
    def curve(self) -> dict[float, Estimate]:
        """The accuracy by ε, from 0 up."""
        return {eps: self.accuracy(eps) for eps in (0.0, *self.log.eps)}

    @property
    def measure(self) -> str:
        return "Accuracy" if self.is_labelled else "Unchanged answers"

    @property
    def method(self) -> str:
        attacks = ", then ".join(_ATTACK_TITLES[name] for name in self.log.attacks)
        misread = self.log.broken_by.count(MISREAD)
        return (
            f"An attacker may change every pixel by up to ε. {plural(self.log.done, 'image')} met {attacks}. "
            f"{f'Of those, {misread:,} were misread already. ' if misread else ''}"
            "A stronger attack could only lower these figures, and they say nothing of everyday conditions."
        )

    @property
    def warnings(self) -> list[str]:
        if APGD not in self.log.attacks:
            return ["The model gives no gradients, so its worst case rests on Square alone, and is likely too high."]
        wins = self.log.broken_by.count(SQUARE)
        if wins < max(_LEAST_SQUARE_WINS, _SQUARE_WINS * self.log.done):
            return []
        return [
            f"Square, which uses no gradient, broke {plural(wins, 'image')} that APGD could not at the same ε. The "
            "model's gradients may be masked, as by rounding or saturation, so its worst case is likely too high."
        ]

    def plain(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        points = [
            {"eps": eps, "accuracy": accuracy.value, "low": accuracy.low, "high": accuracy.high}
            for eps, accuracy in self.curve.items()
        ]
        return {"images": self.log.done, "attacks": self.log.attacks, "points": points}
