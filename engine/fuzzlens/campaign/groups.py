"""Findings in a few broad groups, by class pair, cause or seed. `ranking` has the weaknesses themselves."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from fuzzlens.campaign.findings import Findings
from fuzzlens.campaign.selection import Selection
from fuzzlens.records import Finding, Setup
from fuzzlens.text import join_truncated, plural

Grouping: TypeAlias = Literal["pair", "cause", "seed"]
_EXAMPLES = 3
_MAX_NAMED_CLASSES = 4

# For each grouping, the columns that a group's findings share, with the field of `Selection` that filters by each.
_SHARED_COLUMNS: dict[Grouping, dict[str, str]] = {
    "pair": {"label": "labels", "prediction": "predictions"},
    "cause": {"cause": "causes"},
    "seed": {"seed_id": "seeds"},
}


@dataclass(frozen=True)
class FindingGroup:
    """A group of findings.

    `filters` are the fields of a `Selection` that pick it out. `share` is its part of the findings that were grouped.
    """

    title: str
    sentence: str
    count: int
    share: float
    filters: dict[str, list[Any]]
    examples: list[Finding]


@dataclass
class _Group:
    """The counts of a group's findings, by (label, prediction) and by cause."""

    by_pair: Counter[tuple[int, int]] = field(default_factory=Counter)
    by_cause: Counter[str] = field(default_factory=Counter)

    @property
    def size(self) -> int:
        return self.by_pair.total()


def largest_groups(
    findings: Findings, setup: Setup, selection: Selection, by: Grouping, limit: int
) -> list[FindingGroup]:
    """The `limit` largest groups of the selected findings. Only a run with seeds can be grouped by them."""
    total = findings.count(selection)
    groups = _count_groups(findings, selection, by, limit)
    largest_first = sorted(groups, key=lambda shared: groups[shared].size, reverse=True)
    found = []
    for shared in largest_first[:limit]:
        group = groups[shared]
        filter_names = _SHARED_COLUMNS[by].values()
        filters: dict[str, Any] = {name: [value] for name, value in zip(filter_names, shared, strict=True)}
        examples = findings.select(replace(selection, order="oldest", **filters), limit=_EXAMPLES)
        title, sentence = _describe(group, by, shared, setup)
        weakness = FindingGroup(
            title=title,
            sentence=sentence,
            count=group.size,
            share=group.size / total,
            filters=filters,
            examples=list(examples),
        )
        found.append(weakness)
    return found


def _count_groups(findings: Findings, selection: Selection, by: Grouping, limit: int) -> dict[tuple, _Group]:
    """The groups, by the values that their findings share."""
    columns = ["label", "prediction", "cause"]
    if by == "seed":
        # There may be many thousands of seeds, so only those with the most findings are counted in detail.
        largest = [seed_id for seed_id, _ in findings.totals(selection, "seed_id", limit=limit)]
        selection = replace(selection, seeds=largest)
        columns.append("seed_id")
    groups: dict[tuple, _Group] = defaultdict(_Group)
    for *values, count in findings.totals(selection, *columns):
        row = dict(zip(columns, values, strict=True))
        shared = tuple(row[column] for column in _SHARED_COLUMNS[by])
        groups[shared].by_pair[row["label"], row["prediction"]] += count
        groups[shared].by_cause[row["cause"]] += count
    return groups


def _describe(group: _Group, by: Grouping, shared: tuple, setup: Setup) -> tuple[str, str]:
    """A group's title and its sentence, which name its commonest class pair and cause."""
    (label, prediction), in_pair = group.by_pair.most_common(1)[0]
    cause, with_cause = group.by_cause.most_common(1)[0]
    true_class = setup.class_name(label)
    wrong_class = setup.class_name(prediction)
    mistake = f"{true_class} turns into {wrong_class}"
    findings = plural(group.size, "finding")
    under_cause = _under(cause, with_cause, group.size)
    if by == "pair":
        return f"{true_class} → {wrong_class}", f"{mistake} in {findings}, {under_cause}."
    if by == "cause":
        title = cause[0].upper() + cause[1:]
        if group.size == 1:
            return title, f"{findings}. {mistake}."
        return title, f"{findings}. In {in_pair:,} of them, {mistake}."
    (seed_id,) = shared
    wrong_classes = [setup.class_name(number) for _, number in sorted(group.by_pair)]
    listed = join_truncated(wrong_classes, _MAX_NAMED_CLASSES)
    return f"Seed {seed_id}", f"This {true_class} turns into {listed}: {findings}, {under_cause}."


def _under(cause: str, count: int, total: int) -> str:
    """How many of `total` findings have a cause, as in `3 of them under blur`."""
    if total == 1:
        return f"under {cause}"
    if count == total:
        return f"all of them under {cause}"
    return f"{count:,} of them under {cause}"
