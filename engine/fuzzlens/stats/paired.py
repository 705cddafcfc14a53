"""How two models differ on the same inputs, with a paired interval. Images are the independent draws."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from statistics import NormalDist

import numpy as np

from fuzzlens.stats.intervals import MISS_RATE, Estimate, wilson

_BISECTIONS = 32


@dataclass(frozen=True)
class Change:
    """What became of some inputs between the old model and the new one. An input is an image, or a changed copy of it.

    Attributes:
        old, new: each model's accuracy.
        fixed: the inputs that the old model got wrong and the new one gets right.
        broken: the inputs that the old model got right and the new one gets wrong.
        difference: `new - old`, from -1 to 1, with its interval.
        tolerance: how far from zero the whole interval must lie for the difference to count.
    """

    images: int
    inputs: int
    old: float
    new: float
    fixed: int
    broken: int
    difference: Estimate
    tolerance: float = 0.0

    @property
    def is_better(self) -> bool:
        return self.difference.low > self.tolerance

    @property
    def is_worse(self) -> bool:
        return self.difference.high < -self.tolerance


def compare(
    old: np.ndarray,
    new: np.ndarray,
    *,
    miss_rate: float = MISS_RATE,
    tolerance: float = 0.0,
    old_is_reference: bool = False,
) -> Change:
    """Compare two models' right answers on the same inputs.

    Args:
        old, new: bool `[images]`, or `[images, copies]` to average over several copies of each image.
        miss_rate: how often the interval may miss. For k intervals that must hold together, divide it by k.
        old_is_reference: whether the old model's answers define what is right, so that nothing can be fixed.
    """
    if old.shape != new.shape or old.size == 0:
        raise ValueError(f"The answers must have one shape and not be empty, but are {old.shape} and {new.shape}.")
    shape = (len(old), 1, -1)
    changes = compare_each(
        old.astype(bool).reshape(shape),
        new.astype(bool).reshape(shape),
        groups=np.zeros(len(old), np.int64),
        miss_rate=miss_rate,
        tolerance=tolerance,
        old_is_reference=old_is_reference,
    )
    return changes[0, 0]


def compare_each(
    old: np.ndarray, new: np.ndarray, groups: np.ndarray, *, miss_rate: float, tolerance: float, old_is_reference: bool
) -> dict[tuple[int, int], Change]:
    """Like `compare`, for each group of images and each set of their copies. The intervals share the miss rate.

    `old` and `new` are bool `[images, sets, copies]`, and `groups` is int `[images]`, such as each image's class.
    The result is keyed by the group and by the position of the set.
    """
    order = np.argsort(groups, kind="stable")
    names, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)

    def total(by_image: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_image[order], starts)

    copies = old.shape[2]
    fixed_by_image = np.count_nonzero(new & ~old, axis=2)
    broken_by_image = np.count_nonzero(old & ~new, axis=2)
    right_before = total(np.count_nonzero(old, axis=2))
    fixed = total(fixed_by_image)
    broken = total(broken_by_image)
    effect = _design_effect(total(np.square(fixed_by_image - broken_by_image)), fixed + broken, copies)
    pairs = sizes[:, None] * copies / effect
    if old_is_reference:
        lows, highs = _loss_interval(broken / effect, pairs, miss_rate / fixed.size)
    else:
        lows, highs = tango_interval(fixed / effect, broken / effect, pairs, miss_rate / fixed.size)

    changes = {}
    for place in np.ndindex(fixed.shape):
        group, position = place
        inputs = int(sizes[group]) * copies
        gain = int(fixed[place] - broken[place])
        difference = gain / inputs
        changes[int(names[group]), position] = Change(
            images=int(sizes[group]),
            inputs=inputs,
            old=int(right_before[place]) / inputs,
            new=(int(right_before[place]) + gain) / inputs,
            fixed=int(fixed[place]),
            broken=int(broken[place]),
            difference=Estimate(difference, min(float(lows[place]), difference), max(float(highs[place]), difference)),
            tolerance=tolerance,
        )
    return changes


def _design_effect(sum_of_squares: np.ndarray, changes: np.ndarray, copies: int) -> np.ndarray:
    """How many inputs are worth one independent input: 1 if an image's copies change alone, `copies` if as one.

    `sum_of_squares` is that of each image's fixed copies less its broken ones, and `changes` counts both.
    One imagined image whose copies all change is added. Without it, a few changes that happen to be scattered would
    pass as proof that copies are independent.
    """
    return np.maximum(1.0, (sum_of_squares + copies**2) / (changes + copies))


def _loss_interval(losses: np.ndarray, pairs: np.ndarray, miss_rate: float) -> tuple[np.ndarray, np.ndarray]:
    """The interval of a difference that can only be a loss, which is Wilson's for the share that is lost."""
    lows = np.empty_like(losses)
    highs = np.empty_like(losses)
    for place in np.ndindex(losses.shape):
        lost = wilson(float(losses[place]), float(pairs[place]), miss_rate)
        lows[place] = -lost.high
        highs[place] = -lost.low
    return lows, highs


def tango_interval(
    fixed: np.ndarray, broken: np.ndarray, pairs: np.ndarray, miss_rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """Tango's score interval (1998) for the difference of two paired shares, element by element.

    It holds for few changes or none, and it leaves out zero exactly when McNemar's test rejects.
    """
    z = NormalDist().inv_cdf(1 - miss_rate / 2)
    low = -_upper_limit(broken, fixed, pairs, z)
    return low, _upper_limit(fixed, broken, pairs, z)


def _upper_limit(gains: np.ndarray, losses: np.ndarray, pairs: np.ndarray, z: float) -> np.ndarray:
    """The largest difference that the counts fall short of by at most `z` standard deviations."""
    inside = (gains - losses) / pairs
    outside = np.ones_like(inside)
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        shortfall = pairs * middle - (gains - losses)
        is_inside = shortfall**2 <= z**2 * pairs * _variance(gains, losses, pairs, middle)
        inside = np.where(is_inside, middle, inside)
        outside = np.where(is_inside, outside, middle)
    return inside


def _variance(gains: np.ndarray, losses: np.ndarray, pairs: np.ndarray, difference: np.ndarray) -> np.ndarray:
    """The variance of one pair's difference, at the likeliest share of losses that gives this mean difference."""
    linear = (2 * pairs - gains + losses) * difference - gains - losses
    constant = -losses * difference * (1 - difference)
    discriminant = np.maximum(0.0, linear**2 - 8 * pairs * constant)
    share_of_losses = (np.sqrt(discriminant) - linear) / (4 * pairs)
    return 2 * share_of_losses + difference * (1 - difference)


def chance_of_luck(gains: int, losses: int) -> float:
    """How often two equally good models would differ this much in one's favour (McNemar's exact test, one-sided).

    >>> chance_of_luck(5, 0)
    0.03125
    """
    from scipy.special import bdtr  # here, so that listing runs does not wait for SciPy

    return float(bdtr(losses, gains + losses, 0.5))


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


def points(share: float, decimals: int = 1) -> str:
    """A difference of shares in percentage points, with its sign."""
    rounded = round(100 * share, decimals)
    if rounded == 0:
        return f"{0:.{decimals}f}"
    return f"{rounded:+.{decimals}f}".replace("-", "−")
