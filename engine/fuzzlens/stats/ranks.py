"""The statistics behind a study's verdicts.

Two arms are compared in *strata*. A stratum is the two arms' repeats on one model, and is ranked apart from the others,
so that the differences between models do not hide those between arms.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
from scipy import stats

Strata = Sequence[tuple[np.ndarray, np.ndarray]]
_CONFIDENCE = 0.95
_MAX_EXACT_VALUES = 30  # in a stratum; with more, the rank sum is near enough to normal


@dataclass(frozen=True)
class MeanEstimate:
    """A mean and the half-width of its 95% interval. One value gives no interval, and then `margin` is None."""

    mean: float
    margin: float | None


def estimate(values: np.ndarray) -> MeanEstimate:
    """The mean of `[n]` values, with Student's interval."""
    return estimate_rows(values[None])[0]


def estimate_rows(rows: np.ndarray) -> list[MeanEstimate]:
    """The mean of each row of `[rows, n]` values, with Student's interval."""
    rows = np.ascontiguousarray(rows)  # NumPy's order of summation, and so the last digit, depends on the layout
    means = rows.mean(1).tolist()
    count = rows.shape[1]
    if count < 2:
        return [MeanEstimate(mean, None) for mean in means]
    margins = (_critical_t(count - 1) * stats.sem(rows, axis=1)).tolist()
    return [MeanEstimate(mean, margin) for mean, margin in zip(means, margins, strict=True)]


@cache
def _critical_t(degrees_of_freedom: int) -> float:
    """The half-width of Student's interval, in standard errors."""
    _, upper = stats.t.interval(_CONFIDENCE, degrees_of_freedom)
    return upper


def superiorities(comparisons: Sequence[Strata]) -> list[float]:
    """For each comparison, Vargha and Delaney's A12, averaged over its strata.

    It is the chance that a value of the first sample exceeds one of the second, with a tie counting as half.
    """
    # A call to SciPy costs far more than its sums, so all the strata of one shape go in one call.
    places_by_shape = defaultdict(list)
    for comparison, strata in enumerate(comparisons):
        for stratum, (first, second) in enumerate(strata):
            places_by_shape[len(first), len(second)].append((comparison, stratum))

    chances = [np.empty(len(strata)) for strata in comparisons]
    for (first_size, second_size), places in places_by_shape.items():
        firsts, seconds = zip(*[comparisons[comparison][stratum] for comparison, stratum in places], strict=True)
        # Mann and Whitney's U counts the pairs that the first sample wins.
        wins = stats.mannwhitneyu(np.stack(firsts), np.stack(seconds), axis=1, method="asymptotic").statistic
        for (comparison, stratum), won in zip(places, wins, strict=True):
            chances[comparison][stratum] = won / (first_size * second_size)
    return [float(by_stratum.mean()) for by_stratum in chances]


@dataclass(frozen=True)
class _RankedStratum:
    """The ranks of two samples together, the first sample's first. They are doubled, so that a tie's rank is whole."""

    ranks: np.ndarray
    first_size: int

    @classmethod
    def of(cls, first: np.ndarray, second: np.ndarray) -> "_RankedStratum":
        ranks = stats.rankdata(np.concatenate([first, second]))
        return cls((2 * ranks).astype(int), len(first))

    @property
    def rank_sum(self) -> int:
        return self.ranks[: self.first_size].sum()

    @property
    def expected_sum(self) -> int:
        """The mean of the rank sum, if the samples do not differ."""
        return self.first_size * (len(self.ranks) + 1)

    @property
    def variance(self) -> float:
        """The variance of the rank sum, if the samples do not differ."""
        second_size = len(self.ranks) - self.first_size
        return self.first_size * second_size / len(self.ranks) * self.ranks.var(ddof=1)

    def distribution(self) -> np.ndarray:
        """The chance of each rank sum from 0 up, if the samples do not differ."""
        return _chances_of_sums(self.first_size, tuple(sorted(self.ranks)))


def rank_sum_test(strata: Strata) -> float:
    """The two-sided p-value of Wilcoxon's rank sum, added up over strata. With one, it is Mann and Whitney's test.

    It is exact, ties included, unless a stratum is large enough for the normal approximation. SciPy's test has no
    strata, and its exact form does not allow for ties.
    """
    ranked = [_RankedStratum.of(first, second) for first, second in strata]
    expected = sum(stratum.expected_sum for stratum in ranked)
    observed = sum(stratum.rank_sum for stratum in ranked)
    deviation = abs(observed - expected)

    if any(len(stratum.ranks) > _MAX_EXACT_VALUES for stratum in ranked):
        variance = sum(stratum.variance for stratum in ranked)
        if variance == 0:  # every value is tied
            return 1.0
        return float(2 * stats.norm.sf(deviation / math.sqrt(variance)))

    # The strata are independent, so the distribution of their total is the convolution of theirs.
    chances = reduce(np.convolve, [stratum.distribution() for stratum in ranked])
    totals = np.arange(len(chances))
    as_extreme = np.abs(totals - expected) >= deviation
    return min(1.0, float(chances[as_extreme].sum()))


@cache
def _chances_of_sums(count: int, ranks: tuple[int, ...]) -> np.ndarray:
    """For each total from 0 up, the chance that `count` of `ranks`, drawn at random, add up to it."""
    # ways[n, total] is the number of ways to reach that total with n of the ranks seen so far.
    ways = np.zeros((count + 1, sum(ranks) + 1))
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] += ways[:-1, :-rank].copy()
    return ways[count] / ways[count].sum()


def least_p(strata: Strata) -> float:
    """The p-value that `rank_sum_test` gives for samples of these sizes that do not overlap at all."""
    arrangements = math.prod(math.comb(len(first) + len(second), len(first)) for first, second in strata)
    return min(1.0, 2 / arrangements)


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values after Holm's correction, in the order given.

    If those that stay below a level are called real, the chance that any of them is false is at most that level.
    """
    order = np.argsort(p_values, kind="stable")
    ascending = np.asarray(p_values)[order]
    tests_left = np.arange(len(order), 0, -1)
    corrected = np.minimum(1, np.maximum.accumulate(ascending * tests_left))
    return corrected[order.argsort()].tolist()
