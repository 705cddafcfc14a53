"""Many findings as a few weaknesses: groups by class pair, cause or seed, each in a sentence."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from fuzzlens.records import Finding, Setup
from fuzzlens.runs.findings import Findings, Selection
from fuzzlens.text import join_truncated, plural

Grouping: TypeAlias = Literal["pair", "cause", "seed"]
_EXAMPLES = 3


@dataclass(frozen=True)
class Weakness:
    """`filters` are the fields of a `Selection` that pick it out. `share` is of the findings that were grouped."""

    title: str
    sentence: str
    count: int
    share: float
    filters: dict[str, list[Any]]
    examples: list[Finding]


def weaknesses(findings: Findings, setup: Setup, selection: Selection, by: Grouping, limit: int) -> list[Weakness]:
    """The `limit` largest groups of the selected findings. Only a run with seeds can be grouped by them."""
    total, narrowed = findings.count(selection), selection
    if by == "seed":
        narrowed = replace(selection, seeds=[seed for seed, _ in findings.totals(selection, "seed_id", limit=limit)])
    groups: dict[tuple, Counter[tuple]] = defaultdict(Counter)
    for label, prediction, cause, *seed, count in findings.totals(
        narrowed, "label", "prediction", "cause", *["seed_id"] * (by == "seed")
    ):
        key = {"pair": (label, prediction), "cause": (cause,), "seed": tuple(seed)}[by]
        groups[key][label, prediction, cause] += count
    found = []
    for key, members in sorted(groups.items(), key=lambda group: -group[1].total())[:limit]:
        fields = {"pair": ("labels", "predictions"), "cause": ("causes",), "seed": ("seeds",)}[by]
        filters: dict[str, Any] = {field: [value] for field, value in zip(fields, key, strict=True)}
        examples = list(findings.select(replace(selection, order="oldest", **filters), limit=_EXAMPLES))
        words = _in_words(by, key, members, setup)
        found.append(Weakness(*words, members.total(), members.total() / total, filters, examples))
    return found


def _in_words(by: Grouping, key: tuple, members: Counter[tuple], setup: Setup) -> tuple[str, str]:
    pairs, causes, name = Counter[tuple[int, int]](), Counter[str](), setup.class_name
    for (label, prediction, cause), count in members.items():
        pairs[label, prediction] += count
        causes[cause] += count
    ((label, prediction), in_pair), (cause, by_cause) = pairs.most_common(1)[0], causes.most_common(1)[0]
    total, turn = members.total(), f"{name(label)} turns into {name(prediction)}"
    findings, under = plural(total, "finding"), f"{_part(by_cause, total)}under {cause}"
    if by == "pair":
        return f"{name(label)} → {name(prediction)}", f"{turn} in {findings}, {under}."
    if by == "cause":
        return cause[0].upper() + cause[1:], f"{findings}. {f'In {in_pair:,} of them, ' * (total > 1)}{turn}."
    wrong = join_truncated([name(each) for _, each in sorted(pairs)], 4)
    return f"Seed {key[0]}", f"This {name(label)} turns into {wrong}: {findings}, {under}."


def _part(part: int, whole: int) -> str:
    return "" if whole == 1 else f"{'all' if part == whole else f'{part:,}'} of them "
