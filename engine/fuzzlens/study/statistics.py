"""The statistics behind a study's verdicts. A *stratum* is one model's repeats, and is ranked apart from the others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
from scipy import special, stats

Strata = Sequence[tuple[np.ndarray, np.ndarray]]
_MOST_EXACT = 30  # values in a stratum


@dataclass(frozen=True)
class Estimate:
    """A mean and the half-width of its 95% interval, which one value does not give."""

    mean: float
    margin: float | None


def estimate(values: np.ndarray) -> Estimate:
    """By Student's t."""
    if len(values) < 2:
        return Estimate(float(values[0]), None)
    error = values.std(ddof=1) / math.sqrt(len(values))
    return Estimate(float(values.mean()), float(special.stdtrit(len(values) - 1, 0.975) * error))


def superiority(strata: Strata) -> float:
    """Vargha and Delaney's A12: the chance that a value of the first sample exceeds one of the second, ties as half."""
    wins = [((a[:, None] > b) + 0.5 * (a[:, None] == b)).mean() for a, b in strata]
    return float(np.mean(wins))


def rank_sum_test(strata: Strata) -> float:
    """The two-sided p-value of Wilcoxon's rank sum, added up over strata. With one, it is Mann and Whitney's test.

    It is exact, ties included, unless a stratum is large enough for the normal approximation.
    """
    # Doubled, so that the mean ranks of ties are whole.
    ranked = [(len(a), (2 * stats.rankdata(np.concatenate([a, b]))).astype(int)) for a, b in strata]
    centre = sum(count * (len(ranks) + 1) for count, ranks in ranked)
    offset = abs(sum(ranks[:count].sum() for count, ranks in ranked) - centre)
    if max(len(ranks) for _, ranks in ranked) > _MOST_EXACT:
        variance = sum(count * (len(ranks) - count) / len(ranks) * ranks.var(ddof=1) for count, ranks in ranked)
        return float(2 * special.ndtr(-offset / math.sqrt(variance))) if variance else 1.0
    chances = reduce(np.convolve, (_chances_of_sums(count, tuple(sorted(ranks))) for count, ranks in ranked))
    return min(1.0, float(chances[np.abs(np.arange(len(chances)) - centre) >= offset].sum()))


@cache
def _chances_of_sums(count: int, ranks: tuple[int, ...]) -> np.ndarray:
    """For each total, the chance that `count` of `ranks`, drawn at random, add up to it."""
    ways = np.zeros((count + 1, sum(ranks) + 1))
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] += ways[:-1, :-rank].copy()
    return ways[count] / ways[count].sum()


def least_p(strata: Strata) -> float:
    """What `rank_sum_test` gives for samples of these sizes that do not overlap at all."""
    return min(1.0, 2 / math.prod(math.comb(len(a) + len(b), len(a)) for a, b in strata))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction: of those that stay below a level, the chance that any does so falsely is at most that."""
    order = np.argsort(p_values, kind="stable")
    corrected = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(1, corrected)[order.argsort()].tolist()
