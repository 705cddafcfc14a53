"""What a study reports about each cell."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.stats.ranks import MeanEstimate
from fuzzlens.study.store import CellResult


@dataclass(frozen=True)
class Measure:
    """Something that a study measures in every cell, and compares between its arms.

    Attributes:
        read: `read(result, criterion)` gives a curve over the budget, one value, or None if the cell found nothing
            to measure.
        by_criterion: whether it is measured under each criterion apart, so that values under two do not compare.
    """

    key: str
    title: str
    help: str
    read: Callable[[CellResult, str], np.ndarray | float | None]
    more_is_better: bool = True
    has_curve: bool = False
    by_criterion: bool = False

    def curve(self, result: CellResult, criterion: str) -> np.ndarray:
        """The cell's values along the budget, `[points]`. There may be only one, which is NaN in place of None."""
        return np.atleast_1d(np.array(self.read(result, criterion), float))

    def value(self, result: CellResult, criterion: str) -> float:
        """The cell's value at the end of the budget."""
        return float(self.curve(result, criterion)[-1])

    def unit(self, criterion: str | None) -> str:
        if criterion is None or not self.by_criterion:
            return ""
        return "points" if is_share(criterion) else CriterionSettings.parse(criterion).unit


@cache
def is_share(criterion: str) -> bool:
    """Whether the criterion that is spelt so is a share from 0 to 1, and not a count."""
    return CriterionSettings.parse(criterion).is_share


def _improvement(result: CellResult, criterion: str) -> np.ndarray:
    """The rise above the seeds' coverage along the budget. A share's is in percentage points."""
    curve = np.array(result.coverage[criterion])
    rise = curve - curve[0]
    return 100 * rise if is_share(criterion) else rise


def _mean_improvement(result: CellResult, criterion: str) -> np.ndarray | None:
    rises = [_improvement(result, name) for name in sorted(result.coverage) if is_share(name)]
    return np.mean(rises, 0) if rises else None


def _milliseconds_per_failure(result: CellResult, criterion: str) -> float | None:
    failures = result.failures[-1]
    return 1000 * result.seconds / failures if failures else None


_MEASURES = (
    Measure(
        key="confirmed",
        title="Confirmed findings",
        help="New failures that the referee confirms, one for each seed and wrong class. With no referee, all of them.",
        read=lambda result, _: np.array(result.found),
        has_curve=True,
    ),
    Measure(
        key="coverage",
        title="Coverage improvement",
        help=(
            "How far the column's own criterion rose above the seeds: in percentage points, or as a count if it is one."
        ),
        read=_improvement,
        has_curve=True,
        by_criterion=True,
    ),
    Measure(
        key="mean_coverage",
        title="Mean coverage improvement",
        help="The rise in percentage points, averaged over all the study's criteria that are shares.",
        read=_mean_improvement,
        has_curve=True,
    ),
    Measure(
        key="failures",
        title="Adversarial inputs",
        help=(
            "Valid inputs that the model gets wrong, repeats included, with no check that they still show their label."
        ),
        read=lambda result, _: np.array(result.failures),
        has_curve=True,
    ),
    Measure(
        key="milliseconds",
        title="Milliseconds per adversarial input",
        help="Processor time on one thread, or wall time on a GPU, with every criterion tracked. Less is better.",
        read=_milliseconds_per_failure,
        more_is_better=False,
    ),
    Measure(
        key="seeds_broken",
        title="Seeds broken",
        help="Seeds with a confirmed finding.",
        read=lambda result, _: result.seeds_broken,
    ),
    Measure(
        key="class_pairs",
        title="Class pairs",
        help="Distinct pairs of a true and a predicted class among the confirmed findings.",
        read=lambda result, _: result.class_pairs,
    ),
    Measure(
        key="distance",
        title="Distance from the seed",
        help="The confirmed findings' mean L2 distance from their seeds, with pixels from 0 to 1. Less is better.",
        read=lambda result, _: result.distance,
        more_is_better=False,
    ),
    Measure(
        key="weaknesses",
        title="Weaknesses",
        help=(
            "Different combinations of one mutator, a true class and a wrong class among the confirmed findings. "
            "With no referee, among all of them."
        ),
        read=lambda result, _: None if result.weaknesses is None else np.array(result.weaknesses),
        has_curve=True,
    ),
)
MEASURES = {measure.key: measure for measure in _MEASURES}


def number_text(value: float) -> str:
    """The value with about three significant figures, and never an exponent."""
    if not math.isfinite(value):
        return "–"
    # These limits are where rounding would reach 100 and 10.
    if value == 0 or abs(value) >= 99.95:
        return f"{value:,.0f}"
    if abs(value) >= 9.995:
        return f"{value:.1f}"
    return f"{value:.2f}"


def estimate_text(estimate: MeanEstimate | None) -> str:
    if estimate is None:
        return "–"
    if estimate.margin is None:
        return number_text(estimate.mean)
    return f"{number_text(estimate.mean)} ± {number_text(estimate.margin)}"
