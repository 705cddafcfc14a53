"""How two models differ on the same inputs, with a paired interval. Images are the independent draws."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fuzzlens.scorecards.intervals import MISS_RATE, Estimate, wilson

_BISECTIONS = 40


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
    old = old.astype(bool).reshape(len(old), -1)
    new = new.astype(bool).reshape(len(new), -1)
    fixed_by_image = np.count_nonzero(new & ~old, axis=1)
    broken_by_image = np.count_nonzero(old & ~new, axis=1)
    fixed = int(fixed_by_image.sum())
    broken = int(broken_by_image.sum())

    effect = _design_effect(fixed_by_image, broken_by_image, copies=old.shape[1])
    if old_is_reference:
        lost = wilson(broken / effect, old.size / effect, miss_rate)
        low = -lost.high
        high = -lost.low
    else:
        low, high = tango_interval(fixed / effect, broken / effect, old.size / effect, miss_rate)
    value = (fixed - broken) / old.size
    return Change(
        images=len(old),
        inputs=old.size,
        old=float(old.mean()),
        new=float(new.mean()),
        fixed=fixed,
        broken=broken,
        difference=Estimate(value, min(low, value), max(high, value)),
        tolerance=tolerance,
    )


def _design_effect(fixed_by_image: np.ndarray, broken_by_image: np.ndarray, copies: int) -> float:
    """How many inputs are worth one independent input: 1 if an image's copies change alone, `copies` if as one.

    One imagined image whose copies all change is added. Without it, a few changes that happen to be scattered would
    pass as proof that copies are independent.
    """
    sum_of_squares = int(np.square(fixed_by_image - broken_by_image).sum()) + copies**2
    changes = int(fixed_by_image.sum() + broken_by_image.sum()) + copies
    return max(1.0, sum_of_squares / changes)


def tango_interval(fixed: float, broken: float, pairs: float, miss_rate: float) -> tuple[float, float]:
    """Tango's score interval (1998) for the difference of two paired shares.

    It holds for few changes or none, and it leaves out zero exactly when McNemar's test rejects.
    """
    z = NormalDist().inv_cdf(1 - miss_rate / 2)
    low = -_upper_limit(broken, fixed, pairs, z)
    return low, _upper_limit(fixed, broken, pairs, z)


def _upper_limit(gains: float, losses: float, pairs: float, z: float) -> float:
    """The largest difference that the counts fall short of by at most `z` standard deviations."""
    inside = (gains - losses) / pairs
    outside = 1.0
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        shortfall = pairs * middle - (gains - losses)
        if shortfall**2 <= z**2 * pairs * _variance(gains, losses, pairs, middle):
            inside = middle
        else:
            outside = middle
    return inside


def _variance(gains: float, losses: float, pairs: float, difference: float) -> float:
    """The variance of one pair's difference, at the likeliest share of losses that gives this mean difference."""
    linear = (2 * pairs - gains + losses) * difference - gains - losses
    constant = -losses * difference * (1 - difference)
    discriminant = max(0.0, linear**2 - 8 * pairs * constant)
    share_of_losses = (math.sqrt(discriminant) - linear) / (4 * pairs)
    return 2 * share_of_losses + difference * (1 - difference)
