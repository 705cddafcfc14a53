"""A study's comparisons in plain sentences."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from fuzzlens.settings.strategies import StrategySettings
from fuzzlens.stats.ranks import least_p
from fuzzlens.study.analysis import LEVEL, Analysis, ArmComparison, Family
from fuzzlens.study.settings import StudySettings
from fuzzlens.text import plural

_MAX_NAMED = 4  # more criteria than this are counted and not listed
_UNCLEAR = "no clear difference"
_TOO_FEW = "No clear difference. There are too few repeats for any difference to pass the corrected test."
# For each outcome: how it is said, and how to say that it holds under all the criteria.
_WORDING = {
    "better": ("clearly better", "every criterion"),
    "worse": ("clearly worse", "every criterion"),
    _UNCLEAR: ("no clear difference", "any criterion"),
}


def verdicts(analysis: Analysis) -> dict[str, list[str]]:
    """Sentences on each guided strategy with results: whether coverage helped, the best criterion, and how PGD did."""
    by_strategy = {}
    for strategy in analysis.study.settings.guided:
        comparisons = [
            comparison for comparison in analysis.comparisons if comparison.arm.strategy == strategy.spelling
        ]
        if comparisons:
            by_strategy[strategy.label] = _sentences(strategy, comparisons)
    return by_strategy


def _sentences(strategy: StrategySettings, comparisons: Sequence[ArmComparison]) -> list[str]:
    if _all_unclear(comparisons) and _too_few_repeats(comparisons):
        return [_TOO_FEW]
    by_family: dict[Family, list[ArmComparison]] = defaultdict(list)
    for comparison in comparisons:
        by_family[comparison.family].append(comparison)

    sentences = []
    if by_family["baseline"]:
        sentences.append(_against(_baseline_name(strategy), by_family["baseline"]))
    if by_family["criteria"]:
        sentences.append(_ranking(by_family["criteria"]))
    if by_family["attack"]:
        sentences.append(_against("PGD", by_family["attack"]))
    return sentences


def design_warnings(settings: StudySettings) -> list[str]:
    """A warning if no strategy could beat its baseline clearly in so few repeats, whatever the results."""
    comparisons = len(settings.guided) * len(settings.criteria)
    needed = next(repeats for repeats in count(1) if _least_p(repeats, len(settings.models)) * comparisons < LEVEL)
    if not comparisons or settings.repeats >= needed:
        return []
    return [
        f"With {plural(settings.repeats, 'repeat')}, no difference from a baseline can be clear, however large it is. "
        f"Give at least {needed}, or compare fewer strategies and criteria."
    ]


def _least_p(repeats: int, models: int) -> float:
    results = np.zeros(repeats)
    return least_p([(results, results)] * models)


def _all_unclear(comparisons: Sequence[ArmComparison]) -> bool:
    return all(comparison.outcome == _UNCLEAR for comparison in comparisons)


def _too_few_repeats(comparisons: Sequence[ArmComparison]) -> bool:
    return not any(comparison.attainable for comparison in comparisons)


def _baseline_name(strategy: StrategySettings) -> str:
    return "itself without coverage" if strategy.baseline.name == strategy.name else "random mutation"


def _against(opponent: str, comparisons: Sequence[ArmComparison]) -> str:
    """The sentence that sorts a strategy's criteria by how it did, under each of them, against one opponent."""
    clauses = []
    for outcome, (phrase, all_criteria) in _WORDING.items():
        guides = [str(comparison.arm.guide) for comparison in comparisons if comparison.outcome == outcome]
        if len(guides) > 1 and len(guides) == len(comparisons):
            clauses.append(f"{phrase} with {all_criteria}")
        elif guides:
            clauses.append(f"{phrase} with {_listed(guides)}")
    return f"Against {opponent}: {'; '.join(clauses)}."


@dataclass(frozen=True)
class _Matchup:
    """A comparison of two criteria, as one of them sees it."""

    rival: str
    effect: float
    clearly_won: bool


def _ranking(comparisons: Sequence[ArmComparison]) -> str:
    """The sentence that names the criterion with the highest mean A12, and the rivals that it clearly beats."""
    if _all_unclear(comparisons):
        if _too_few_repeats(comparisons):
            return "No clear difference between the criteria, and too few repeats to show one."
        return "No clear difference between the criteria."

    matchups: dict[str, list[_Matchup]] = defaultdict(list)
    for comparison in comparisons:
        guide = str(comparison.arm.guide)
        rival = str(comparison.other.guide)
        matchups[guide].append(_Matchup(rival, comparison.effect, clearly_won=comparison.outcome == "better"))
        matchups[rival].append(_Matchup(guide, 1 - comparison.effect, clearly_won=comparison.outcome == "worse"))

    def mean_effect(criterion: str) -> float:
        return sum(matchup.effect for matchup in matchups[criterion]) / len(matchups[criterion])

    leader = max(matchups, key=mean_effect)
    beaten = [matchup.rival for matchup in matchups[leader] if matchup.clearly_won]
    unbeaten = [matchup.rival for matchup in matchups[leader] if not matchup.clearly_won]
    if not unbeaten:
        return f"{leader} is clearly the best criterion."
    ahead = f", clearly ahead of {_listed(beaten)}" if beaten else ""
    return f"{leader} ranks first{ahead}, with no clear difference from {_listed(unbeaten)}."


def _listed(criteria: Sequence[str]) -> str:
    if len(criteria) > _MAX_NAMED:
        return f"{len(criteria)} criteria"
    *others, last = criteria
    return f"{', '.join(others)} and {last}" if others else last
