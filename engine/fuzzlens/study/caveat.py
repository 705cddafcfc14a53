"""Whether the guidance that raised coverage also found more faults, from a study's own results."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fuzzlens.settings.strategies import StrategySettings
from fuzzlens.study.analysis import Study
from fuzzlens.study.settings import Arm


@dataclass(frozen=True)
class Point:
    """An arm's final coverage and findings, as means over its repeats.

    A guided arm's `baseline` is the same search with no guide. A baseline has none.
    """

    arm: Arm
    coverage: float
    found: float
    baseline: Arm | None


class GuidanceCounts(NamedTuple):
    """Three counts of arms, each a part of the one before."""

    guided: int
    more_coverage: int  # ended with more of their own criterion than their baseline
    no_more_faults: int  # and yet found no more faults than it


def points(study: Study, criterion: str, model: str) -> dict[Arm, Point]:
    """The points, on one model, of the arms that this criterion guides and of their baselines."""
    baselines = {
        arm: Arm(StrategySettings.parse(arm.strategy).baseline.spelling)
        for arm in study.settings.arms
        if arm.guide == criterion
    }
    by_arm = {}
    for arm in [*baselines, *baselines.values()]:
        finals = [(result.coverage[criterion][-1], result.found[-1]) for (result,) in study.repeats(arm, [model])]
        coverage, found = np.mean(finals, 0).tolist()
        by_arm[arm] = Point(arm, coverage, found, baselines.get(arm))
    return by_arm


def score(study: Study, model: str) -> GuidanceCounts:
    """How often, on one model and over every criterion, more coverage came with no more faults."""
    guided = 0
    more_coverage = 0
    no_more_faults = 0
    for criterion in study.settings.criteria:
        by_arm = points(study, criterion.spelling, model)
        for point in by_arm.values():
            if point.baseline is None:
                continue
            baseline = by_arm[point.baseline]
            guided += 1
            if point.coverage > baseline.coverage:
                more_coverage += 1
                if point.found <= baseline.found:
                    no_more_faults += 1
    return GuidanceCounts(guided, more_coverage, no_more_faults)
