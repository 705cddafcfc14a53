"""Whether the guidance that raised coverage also found more faults, from a study's own results."""

from dataclasses import dataclass

import numpy as np

from fuzzlens.settings.strategies import StrategySettings
from fuzzlens.settings.study import Arm
from fuzzlens.study.analysis import Study


@dataclass(frozen=True)
class Point:
    """Means over the repeats. A guided arm's `baseline` is the same search with no guide."""

    arm: Arm
    coverage: float
    found: float
    baseline: Arm | None


def points(study: Study, criterion: str, model: str) -> dict[Arm, Point]:
    """The arms that this criterion guides, and their baselines."""
    guided = {
        arm: Arm(StrategySettings.parse(arm.strategy).baseline.spelling)
        for arm in study.settings.arms
        if arm.guide == criterion
    }
    found = {}
    for arm in dict.fromkeys([*guided, *guided.values()]):
        results = [row[0] for row in study.repeats(arm, [model])]
        coverage, faults = np.mean([(each.coverage[criterion][-1], each.found[-1]) for each in results], 0).tolist()
        found[arm] = Point(arm, coverage, faults, guided.get(arm))
    return found


def score(study: Study, model: str) -> tuple[int, int, int]:
    """Over every criterion: the guided arms, those that ended with more of it than their baseline, and those of the
    latter that found no more faults."""
    tables = [points(study, criterion.spelling, model) for criterion in study.settings.criteria]
    pairs = [(each, table[each.baseline]) for table in tables for each in table.values() if each.baseline]
    higher = [(ours, theirs) for ours, theirs in pairs if ours.coverage > theirs.coverage]
    return len(pairs), len(higher), sum(ours.found <= theirs.found for ours, theirs in higher)
