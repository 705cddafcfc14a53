"""A weakness repair's report in sentences and tables, for the terminal, the page and Python. It needs no torch."""

import json
from collections.abc import Mapping
from typing import Any

from fuzzlens.diffs.paired import Change
from fuzzlens.repair.report import CONTROLS, MODELS, read_change
from fuzzlens.text import join_truncated, plural

Report = Mapping[str, Any]

MODEL_TITLES = {"original": "Original", "control": "No augmentation", "augmix": "AugMix", "repaired": "Repaired"}
HEADER = ("Accuracy", *(MODEL_TITLES[model] for model in MODELS), "Repaired − original")
_CONTROL_PHRASES = {"control": "retraining with no augmentation", "augmix": "AugMix"}


def points(change: Change) -> str:
    """A difference with its interval, in percentage points, as in `+4.2 (+1.0 to +7.5)`."""
    difference = change.difference
    value, low, high = (f"{100 * share:+.1f}" for share in (difference.value, difference.low, difference.high))
    return f"{value} ({low} to {high})".replace("-", "−")


def headline(report: Report) -> str:
    """The answer to "did it work?", in one sentence."""
    trained = _changes(report, "trained")
    if trained["original"].is_worse:
        return "The repair made the model worse at what it was trained on. Keep the original."
    unbeaten = [_CONTROL_PHRASES[control] for control in CONTROLS if not trained[control].is_better]
    if not trained["original"].is_better:
        sentence = "The repair made no clear difference to what it was trained on."
    elif unbeaten:
        sentence = f"The repair helped, but it is not clearly better than {' or '.join(unbeaten)}."
    else:
        sentence = "The repair helped, and it beats both controls."
    harmed = _harmed(report)
    if harmed:
        sentence += f" It made the model worse on {join_truncated(harmed, 3)}."
    return sentence


def _changes(report: Report, group: str) -> dict[str, Change]:
    return {rival: read_change(plain) for rival, plain in report["against"][group].items()}


def _harmed(report: Report) -> list[str]:
    """What the repaired model is clearly worse on than the original."""
    harmed = ["clean images"] if _changes(report, "clean")["original"].is_worse else []
    harmed += [row["title"] for row in report["rows"] if read_change(row["change"]).is_worse]
    if "untrained" in report["against"] and _changes(report, "untrained")["original"].is_worse:
        harmed.append("the other conditions as a whole")
    return harmed


def sentences(report: Report) -> list[str]:
    """What the repair gained, how it compares with the controls, and what it cost."""
    lines = [_gain(report), _controls(report), _clean(report)]
    if "untrained" in report["against"]:
        lines.append(_untrained(report))
    return lines


def _gain(report: Report) -> str:
    change = _changes(report, "trained")["original"]
    titles = join_truncated([row["title"] for row in report["rows"] if row["group"] == "trained"])
    sentence = f"Under what it was trained on ({titles}), accuracy went from {change.old:.1%} to {change.new:.1%}."
    won_back = report["won_back"]
    if change.is_better and won_back is not None:
        sentence += f" That wins back {'all' if won_back >= 1 else format(won_back, '.0%')} of what was lost there."
    elif not change.is_worse and not change.is_better:
        sentence += f" On {plural(change.images, 'image')}, that could be chance."
    return sentence


def _controls(report: Report) -> str:
    parts = []
    for control in CONTROLS:
        change = _changes(report, "trained")[control]
        relation = "not clearly different"
        if change.is_better:
            relation = "clearly less"
        elif change.is_worse:
            relation = "clearly more"
        parts.append(f"{_CONTROL_PHRASES[control]} gives {change.old:.1%}, which is {relation}")
    return f"For the same cost, {', and '.join(parts)}."


def _clean(report: Report) -> str:
    change = _changes(report, "clean")["original"]
    return (
        f"Of {plural(change.images, 'clean image')}, it broke {change.broken:,} and fixed {change.fixed:,}. "
        f"Their accuracy moved by {points(change)} points."
    )


def _untrained(report: Report) -> str:
    changes = _changes(report, "untrained")
    original = changes["original"]
    sentence = (
        f"Under the conditions that it was not trained on, accuracy went from {original.old:.1%} to {original.new:.1%}."
    )
    for control in CONTROLS:
        if changes[control].is_worse:
            sentence += f" There, {_CONTROL_PHRASES[control]} does clearly better, with {changes[control].old:.1%}."
    return sentence


def main_rows(report: Report) -> list[tuple[str, ...]]:
    """The cells under `HEADER` for the clean images, each cause that was trained on, and the rest together."""
    clean_images = report["against"]["clean"]["original"]["images"]
    rows = [_group_row(report, "clean", plural(clean_images, "clean image")), *condition_rows(report, "trained")]
    untrained = len(condition_rows(report, "untrained"))
    if untrained:
        rows.append(_group_row(report, "untrained", f"{plural(untrained, 'condition')} not trained on"))
    return rows


def condition_rows(report: Report, group: str) -> list[tuple[str, ...]]:
    """The cells under `HEADER` for each condition of a group."""
    return [_cells(row["title"], row["accuracy"], row["change"]) for row in report["rows"] if row["group"] == group]


def _group_row(report: Report, group: str, title: str) -> tuple[str, ...]:
    return _cells(title, report["accuracy"][group], report["against"][group]["original"])


def _cells(title: str, accuracy: Mapping[str, float], change: Mapping[str, Any]) -> tuple[str, ...]:
    return (title, *(f"{accuracy[model]:.1%}" for model in MODELS), points(read_change(change)))


def footnote(report: Report) -> str:
    """How the table was measured."""
    images = plural(report["rows"][0]["images"], "held-out image")
    strengths = f"Conditions are at severity {report['severity']}"
    if not all(cause["is_graded"] for cause in report["causes"]):
        strengths = (
            "A campaign's mutators are drawn afresh at the strengths that broke the model, and conditions are at "
            f"severity {report['severity']}"
        )
    return (
        f"{strengths}, on {images}. Differences are in points, and their intervals all hold together with a chance "
        f"of 95%. The repair took {plural(report['steps']['repaired'], 'step')}, and each control "
        f"{report['steps']['control']:,}, which costs as many passes of the model."
    )


def take_home(report: Report) -> str:
    """Python that applies the remedy in a user's own training."""
    mutators = "".join(f"    {json.dumps(cause['spelling'])},\n" for cause in report["causes"])
    lines = ["from fuzzlens.repair.remedy import Remedy", "", f"remedy = Remedy([\n{mutators}])", ""]
    if any(cause["is_attack"] for cause in report["causes"]):
        lines.append("# In your training loop, since an attack needs the model:")
    else:
        lines += [
            "# Among your transforms, after resizing and before Normalize:",
            "#     transforms.Compose([..., transforms.ToTensor(), remedy, transforms.Normalize(mean, std)])",
            "# Or in your training loop, to choose the hardest draws as this repair did:",
        ]
    lines += [
        f"#     images = remedy.hardest(model, images, labels, draws={report['draws']})",
        "# Those images are floats from 0 to 1, so that model must include the normalisation.",
    ]
    return "\n".join(lines)
