"""A study's comparisons in plain sentences."""

from collections.abc import Sequence

from fuzzlens.settings.strategies import StrategySettings
from fuzzlens.study.analysis import Analysis, Comparison

_MOST_NAMED = 4
_TOO_FEW = "There are too few repeats so far for any difference to pass the corrected test."


def verdicts(analysis: Analysis) -> dict[str, list[str]]:
    """For each guided strategy with results: whether coverage helped, which criterion did best, and how PGD fared."""
    said = {}
    for strategy in analysis.study.settings.guided:
        own = [each for each in analysis.comparisons if each.arm.strategy == strategy.spelling]
        baseline, criteria, attack = (
            [each for each in own if each.family == family] for family in ("baseline", "criteria", "attack")
        )
        if own and not any(each.attainable or each.outcome != "no clear difference" for each in own):
            said[strategy.label] = [f"No clear difference. {_TOO_FEW}"]
        elif own:
            sentences = _against(_baseline_name(strategy), baseline), _ranking(criteria), _against("PGD", attack)
            said[strategy.label] = [sentence for sentence in sentences if sentence]
    return said


def _baseline_name(strategy: StrategySettings) -> str:
    return "itself without coverage" if strategy.baseline.name == strategy.name else "random mutation"


def _against(name: str, comparisons: Sequence[Comparison]) -> str:
    parts = []
    for outcome in ("better", "worse", "no clear difference"):
        guides = [str(each.arm.guide) for each in comparisons if each.outcome == outcome]
        words = outcome if outcome.startswith("no") else f"clearly {outcome}"
        if guides:
            everything = len(guides) == len(comparisons) > 1
            parts.append(f"{words} with {_quantifier(outcome) if everything else _names(guides)}")
    return f"Against {name}: {'; '.join(parts)}." if parts else ""


def _quantifier(outcome: str) -> str:
    return "any criterion" if outcome.startswith("no") else "every criterion"


def _ranking(comparisons: Sequence[Comparison]) -> str:
    if not comparisons:
        return ""
    if all(each.outcome == "no clear difference" for each in comparisons):
        reason = "" if any(each.attainable for each in comparisons) else ", and too few repeats to show one"
        return f"No clear difference between the criteria{reason}."
    duels: dict[str, dict[str, tuple[float, bool]]] = {}
    for each in comparisons:
        one, other = str(each.arm.guide), str(each.other.guide)
        duels.setdefault(one, {})[other] = each.effect, each.outcome == "better"
        duels.setdefault(other, {})[one] = 1 - each.effect, each.outcome == "worse"
    leader = max(duels, key=lambda name: sum(effect for effect, _ in duels[name].values()) / len(duels[name]))
    beaten, level = ([name for name, (_, won) in duels[leader].items() if won == flag] for flag in (True, False))
    if not level:
        return f"{leader} is clearly the best criterion."
    ahead = f", clearly ahead of {_names(beaten)}" if beaten else ""
    return f"{leader} ranks first{ahead}, with no clear difference from {_names(level)}."


def _names(criteria: Sequence[str]) -> str:
    if len(criteria) > _MOST_NAMED:
        return f"{len(criteria)} criteria"
    return " and ".join(filter(None, [", ".join(criteria[:-1]), criteria[-1]]))
