"""Shares with their 95% confidence intervals. Images are the independent draws; their changed copies are not."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

MISS_RATE = 0.05
_Z = NormalDist().inv_cdf(1 - MISS_RATE / 2)


@dataclass(frozen=True)
class Estimate:
    """A measured value, and the interval in which it would lie for many more images of the same kind."""

    value: float
    low: float
    high: float

    def is_below(self, other: "Estimate") -> bool:
        """Whether the two intervals are apart, with this one lower."""
        return self.high < other.low

    def complement(self) -> "Estimate":
        """The share of the other images."""
        return Estimate(1 - self.value, 1 - self.high, 1 - self.low)

    def scaled(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.low * factor, self.high * factor)


def wilson(count: float, images: float, miss_rate: float = MISS_RATE) -> Estimate:
    """The share `count / images` with Wilson's score interval, which holds for few images and near 0 or 1."""
    z = NormalDist().inv_cdf(1 - miss_rate / 2)
    padded_images = images + z**2
    centre = (count + z**2 / 2) / padded_images
    half_width = z * math.sqrt(count * (images - count) / images + z**2 / 4) / padded_images
    return _around(count / images, centre, half_width)


def mean_score(total: float, total_of_squares: float, images: int) -> Estimate:
    """The mean of a score that each image has from 0 to 1, given the scores' sum and the sum of their squares.

    As in Agresti and Coull's interval, about two scores of 0 and two of 1 are added first. Without them, a few images
    that happen to score alike would give an interval of no width.
    """
    padded_images = images + _Z**2
    centre = (total + _Z**2 / 2) / padded_images
    variance = (total_of_squares + _Z**2 / 2) / padded_images - centre**2
    return _around(total / images, centre, _Z * math.sqrt(variance / padded_images))


def mean_of_shares(counts: np.ndarray, images: np.ndarray) -> Estimate:
    """The plain mean of several shares `counts / images`. The images that `mean_score` adds are spread over them."""
    padding = _Z**2 / len(counts)
    centres = (counts + padding / 2) / (images + padding)
    deviation = math.sqrt((centres * (1 - centres) / (images + padding)).sum()) / len(counts)
    return _around(float((counts / images).mean()), float(centres.mean()), _Z * deviation)


def _around(value: float, centre: float, half_width: float) -> Estimate:
    value = min(max(value, 0.0), 1.0)  # rounding can push a weighted sum just outside
    low = min(value, max(0.0, centre - half_width))
    high = max(value, min(1.0, centre + half_width))
    return Estimate(value, low, high)


def joint_upper_bounds(counts: np.ndarray, images: np.ndarray, comparisons: int) -> np.ndarray:
    """Clopper and Pearson's upper bound of each share, widened so that `comparisons` of them hold all at once."""
    from scipy.special import betaincinv  # here, so that listing runs does not wait for SciPy

    misses = images - counts
    bounds = betaincinv(counts + 1, np.maximum(misses, 1), 1 - MISS_RATE / 2 / comparisons)
    return np.where(misses == 0, 1.0, bounds)


_NARROW = 0.05  # an interval that is wider than this leaves the tenths of a percent meaningless


def percent(estimate: Estimate) -> str:
    """The value alone, as in `86.2%`."""
    return f"{estimate.value:.{_decimals(estimate)}%}"


def interval(estimate: Estimate) -> str:
    """The interval alone, as in `84.0–88.1%`."""
    decimals = _decimals(estimate)
    return f"{100 * estimate.low:.{decimals}f}–{estimate.high:.{decimals}%}"


def with_interval(estimate: Estimate) -> str:
    return f"{percent(estimate)} ({interval(estimate)})"


def _decimals(estimate: Estimate) -> int:
    return 1 if estimate.high - estimate.low < _NARROW else 0
