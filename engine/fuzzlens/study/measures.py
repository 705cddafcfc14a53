"""What a study reports about each cell."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from fuzzlens.records import CellResult
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.study.statistics import Estimate


@dataclass(frozen=True)
class Measure:
    """`read(result, criterion)` gives a curve over the budget, or one value; NaN if the cell found nothing to measure.

    Attributes:
        by_criterion: whether each criterion is its own yardstick, so that values under two of them do not compare.
    """

    key: str
    title: str
    help: str
    read: Callable[[CellResult, str], np.ndarray | float | None]
    more_is_better: bool = True
    has_curve: bool = False
    by_criterion: bool = False

    def curve(self, result: CellResult, criterion: str) -> np.ndarray:
        return np.atleast_1d(np.array(self.read(result, criterion), float))

    def value(self, result: CellResult, criterion: str) -> float:
        return float(self.curve(result, criterion)[-1])

    def unit(self, criterion: str | None) -> str:
        if criterion is None or not self.by_criterion:
            return ""
        return "points" if is_share(criterion) else CriterionSettings.parse(criterion).unit


@cache
def is_share(criterion: str) -> bool:
    return CriterionSettings.parse(criterion).is_share


def _improvement(result: CellResult, criterion: str) -> np.ndarray:
    curve = np.array(result.coverage[criterion])
    return (curve - curve[0]) * (100 if is_share(criterion) else 1)


def _mean_improvement(result: CellResult, criterion: str) -> np.ndarray | None:
    shares = [_improvement(result, each) for each in sorted(result.coverage) if is_share(each)]
    return np.mean(shares, 0) if shares else None


_MEASURES = (
    Measure(
        "confirmed",
        "Confirmed findings",
        "New failures that the referee confirms, one for each seed and wrong class. With no referee, all of them.",
        lambda result, _: np.array(result.found),
        has_curve=True,
    ),
    Measure(
        "coverage",
        "Coverage improvement",
        "How far the column's own criterion rose above the seeds: in percentage points, or as a count if it is one.",
        _improvement,
        has_curve=True,
        by_criterion=True,
    ),
    Measure(
        "mean_coverage",
        "Mean coverage improvement",
        "The rise in percentage points, averaged over all the study's criteria that are shares.",
        _mean_improvement,
        has_curve=True,
    ),
    Measure(
        "failures",
        "Adversarial inputs",
        "Valid inputs that the model gets wrong, repeats included, with no check that they still show their label.",
        lambda result, _: np.array(result.failures),
        has_curve=True,
    ),
    Measure(
        "milliseconds",
        "Milliseconds per adversarial input",
        "Processor time on one thread, or wall time on a GPU, with every criterion tracked. Less is better.",
        lambda result, _: 1000 * result.seconds / result.failures[-1] if result.failures[-1] else None,
        more_is_better=False,
    ),
    Measure("seeds_broken", "Seeds broken", "Seeds with a confirmed finding.", lambda result, _: result.seeds_broken),
    Measure(
        "class_pairs",
        "Class pairs",
        "Distinct pairs of a true and a predicted class among the confirmed findings.",
        lambda result, _: result.class_pairs,
    ),
    Measure(
        "distance",
        "Distance from the seed",
        "The confirmed findings' mean L2 distance from their seeds, with pixels from 0 to 1. Less is better.",
        lambda result, _: result.distance,
        more_is_better=False,
    ),
)
MEASURES = {measure.key: measure for measure in _MEASURES}


def number_text(value: float) -> str:
    """About three significant figures, and never an exponent."""
    if not math.isfinite(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 99.95 or value == 0 else f"{value:.{1 if abs(value) >= 9.995 else 2}f}"


def estimate_text(estimate: Estimate | None) -> str:
    if estimate is None:
        return "–"
    return number_text(estimate.mean) + ("" if estimate.margin is None else f" ± {number_text(estimate.margin)}")
