"""A repair's results: the repaired model compared with the original and two controls."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

import numpy as np

from fuzzlens.stats.intervals import MISS_RATE, Estimate
from fuzzlens.stats.paired import Change, compare, verdict_of

Group = Literal["clean", "trained", "untrained"]
GROUPS: tuple[Group, ...] = get_args(Group)
CONTROLS = ("control", "augmix")  # the first is retrained with no augmentation
MODELS = ("original", *CONTROLS, "repaired")
HELD_OUT = "held_out"  # the name of the row of findings
_MOST_MIXED_FINDINGS = 1000
_RIVALS = ("original", *CONTROLS)
# The groups' comparisons share one half of the miss rate, and the rows' share the other (Bonferroni).
_FAMILY_MISS_RATE = MISS_RATE / 2


@dataclass(frozen=True)
class Row:
    """The clean images, the findings, or one condition or mutator, on the first so many of the held-out `images`."""

    name: str
    title: str
    group: Group
    images: int


def compare_answers(rows: Sequence[Row], answers: Mapping[str, np.ndarray], labels: np.ndarray) -> dict[str, Any]:
    """The figures of a report, as plain values, from each model's answers and the `labels`, both int `[images, rows]`.

    With a chance of 95%, all the intervals hold their true differences together.
    """
    right = {model: answers[model] == labels for model in MODELS}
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
    clean_before = float(right["original"][: min(rows[0].images, rows[1].images), 0].mean())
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


def accuracy_on_findings(rows: Sequence[Row], answers: Mapping[str, np.ndarray], labels: np.ndarray) -> dict[str, Any]:
    """The `accuracy` and `sizes` of the held-out findings, and of FuzzGAN's mix with twice as many real images."""
    clean, findings = rows[0].images, rows[1].images
    mixed = min(_MOST_MIXED_FINDINGS, findings, clean // 2)
    accuracy: dict[str, dict[str, float]] = {HELD_OUT: {}, "mixed": {}}
    for model in MODELS:
        right = answers[model] == labels
        accuracy[HELD_OUT][model] = float(right[:findings, 1].mean())
        accuracy["mixed"][model] = float(np.concatenate([right[:mixed, 1], right[: 2 * mixed, 0]]).mean())
    return {"accuracy": accuracy, "sizes": {"clean": clean, HELD_OUT: findings, "mixed": 3 * mixed}}
