"""A weakness repair's results: the repaired model compared with the original and two controls. It needs no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

import numpy as np

from fuzzlens.diffs.comparison import verdict_of
from fuzzlens.diffs.paired import Change, compare
from fuzzlens.scorecards.intervals import MISS_RATE, Estimate

Group = Literal["clean", "trained", "untrained"]
GROUPS: tuple[Group, ...] = get_args(Group)
CONTROLS = ("control", "augmix")  # the first is retrained with no augmentation
MODELS = ("original", *CONTROLS, "repaired")
_RIVALS = ("original", *CONTROLS)
# The groups' comparisons share one half of the miss rate, and the rows' share the other (Bonferroni).
_FAMILY_MISS_RATE = MISS_RATE / 2


@dataclass(frozen=True)
class Row:
    """The clean images, or one condition or mutator, on the first so many of the held-out `images`."""

    name: str
    title: str
    group: Group
    images: int


def measure(rows: Sequence[Row], answers: Mapping[str, np.ndarray], labels: np.ndarray) -> dict[str, Any]:
    """The figures of a report, as plain values, from each model's int `[images, rows]` answers.

    With a chance of 95%, all the intervals hold their true differences together.
    """
    right = {model: answers[model] == labels[:, None] for model in MODELS}
    accuracy = {}
    against = {}
    changes_from_original = []
    for group in GROUPS:
        columns = [number for number, row in enumerate(rows) if row.group == group]
        if not columns:
            continue  # every condition was trained on
        in_group = {model: right[model][: rows[columns[0]].images, columns] for model in MODELS}
        miss_rate = _FAMILY_MISS_RATE / (len(GROUPS) * len(_RIVALS))
        changes = {rival: compare(in_group[rival], in_group["repaired"], miss_rate=miss_rate) for rival in _RIVALS}
        accuracy[group] = {model: float(in_group[model].mean()) for model in MODELS}
        against[group] = {rival: asdict(change) for rival, change in changes.items()}
        changes_from_original.append(changes["original"])

    plain_rows = []
    for number, row in enumerate(rows):
        if row.group == "clean":
            continue
        in_row = {model: right[model][: row.images, number] for model in MODELS}
        change = compare(in_row["original"], in_row["repaired"], miss_rate=_FAMILY_MISS_RATE / (len(rows) - 1))
        changes_from_original.append(change)
        accuracies = {model: float(in_row[model].mean()) for model in MODELS}
        plain_rows.append({**asdict(row), "accuracy": accuracies, "change": asdict(change)})

    # The loss is measured on the same images clean and changed.
    clean_before = float(right["original"][: rows[1].images, 0].mean())
    lost = clean_before - accuracy["trained"]["original"]
    gained = accuracy["trained"]["repaired"] - accuracy["trained"]["original"]
    return {
        "verdict": verdict_of(changes_from_original).value,
        "won_back": gained / lost if lost > 0 else None,
        "accuracy": accuracy,
        "against": against,
        "rows": plain_rows,
    }


def read_change(plain: Mapping[str, Any]) -> Change:
    """One of a report's comparisons, in which the repaired model is the new one."""
    return Change(**{**plain, "difference": Estimate(**plain["difference"])})


def is_of_weakness(report: Mapping[str, Any]) -> bool:
    """Whether a repair's report is of this kind, and not that of a repair on findings."""
    return report.get("method") == "weakness"
