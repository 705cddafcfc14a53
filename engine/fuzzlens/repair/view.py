"""What a repair shows. A repair on findings of format 3 or older has no intervals, no AugMix and no pictures."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fuzzlens.audits.take_home import FILE as SHORTCUT_FILE
from fuzzlens.repair.results import CONTROLS, HELD_OUT, MODELS, read_change
from fuzzlens.repair.sources import RepairSubject
from fuzzlens.repair.store import RepairStore, broken_images, sample_draws
from fuzzlens.runs.progress import how_far
from fuzzlens.stats.paired import Change, points
from fuzzlens.text import join_truncated, plural
from fuzzlens.views.view import Answer, Block, Code, Curves, Example, Gallery, Picture, Series, Table, View

Report = Mapping[str, Any]

MODEL_TITLES = {"original": "Original", "control": "No augmentation", "augmix": "AugMix", "repaired": "Repaired"}
_HEADER = ("Accuracy", *(MODEL_TITLES[model] for model in MODELS), "Repaired − original")
_BY_HARM = {"harmed": "Of those, the {:,} that the shortcut harms", "unharmed": "The other {:,}"}
_SMOOTHED_POINTS = 15
_STEERED = "The fresh campaigns use the same generator. One steered towards the repaired model may find more."
_TAKING_A_MARK_HOME = """# Save it with: fuzzlens export {audit} {file}
from shortcut import remedy

# Among your transforms, after resizing and before any other augmentation:
#     transforms.Compose([transforms.Resize(size), remedy, ..., transforms.ToTensor(), ...])"""
_CONTROL_PHRASES = {"control": "retraining with no augmentation", "augmix": "AugMix"}


def in_points(change: Change) -> str:
    """A difference with its interval, in percentage points, as in `+4.2 (+1.0 to +7.5)`."""
    difference = change.difference
    return f"{points(difference.value)} ({points(difference.low)} to {points(difference.high)})"


def repair_view(store: RepairStore) -> View:
    view = View(RepairSubject.of_repair(store).title, how_far(store), warnings=store.warnings())
    report = store.meta("report")
    if report is None:
        return view
    on_findings = [findings_table(report, store.settings.fresh_inputs)] if "fresh" in report else []
    if not has_intervals(report):
        return replace(view, sentences=_without_intervals(report), blocks=on_findings)
    blocks: list[Block] = [main_table(report), *on_findings]
    if report["causes"]:
        blocks.append(Code(take_home(report), title="To use the same remedy in your own training"))
    return replace(
        view,
        headline=headline(report),
        sentences=sentences(report),
        blocks=blocks,
        details=lambda: [untrained_table(report), broken_gallery(store), draws_gallery(store)],
    )


def has_intervals(report: Report) -> bool:
    return "against" in report


def headline(report: Report) -> str:
    """The answer to "did it work?", in one sentence."""
    trained = _changes(report, "trained")
    subject = "what it was trained on" if report["causes"] else "the held-out findings"
    if "audit" in report:
        subject = "the images with the mark moved"
    if trained["original"].is_worse:
        return f"The repair made the model worse at {subject}. Keep the original."
    unbeaten = [_CONTROL_PHRASES[control] for control in CONTROLS if not trained[control].is_better]
    if not trained["original"].is_better:
        sentence = f"The repair made no clear difference to {subject}."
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
    if harmed := report["accuracy"].get("harmed"):
        lines.insert(
            0,
            f"On the {plural(report['sizes']['harmed'], 'unchanged image')} that the shortcut harms, accuracy went "
            f"from {harmed['original']:.0%} to {harmed['repaired']:.0%}.",
        )
    if "untrained" in report["against"]:
        lines.append(_untrained(report))
    if "fuzzgan" in report.get("fresh", ()):
        lines.append(_STEERED)
    return lines


def _without_intervals(report: Report) -> list[str]:
    held_out = report["accuracy"][HELD_OUT]
    clean = report["accuracy"]["clean"]
    return [
        f"Trained on {report['sizes']['taught']:,} findings, the repaired model reads {held_out['repaired']:.0%} of "
        f"the held-out ones correctly; retraining without findings gives {held_out['control']:.0%}.",
        f"Clean accuracy moved by {points(clean['repaired'] - clean['original'], 2)} points.",
        *([_STEERED] if "fuzzgan" in report["fresh"] else []),
    ]


def _gain(report: Report) -> str:
    change = _changes(report, "trained")["original"]
    titles = join_truncated([row["title"] for row in report["rows"] if row["group"] == "trained"])
    where = f"Under what it was trained on ({titles})" if report["causes"] else "On findings that were held out"
    if "audit" in report:
        where = "With the mark pasted on every image, or painted out"
    sentence = f"{where}, accuracy went from {change.old:.1%} to {change.new:.1%}."
    won_back = report["won_back"] if report["causes"] else None  # every finding was wrong, so it would say no more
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
        f"Their accuracy moved by {in_points(change)} points."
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


def main_table(report: Report) -> Table:
    """The clean images, what was trained on, and the rest together."""
    clean_images = report["against"]["clean"]["original"]["images"]
    rows = [_group_row(report, "clean", plural(clean_images, "clean image")), *_condition_rows(report, "trained")]
    for key, title in _BY_HARM.items():
        if accuracy := report["accuracy"].get(key):
            shares = (f"{accuracy[model]:.1%}" for model in MODELS)
            change = points(accuracy["repaired"] - accuracy["original"])
            rows.insert(-len(report["causes"]), (title.format(report["sizes"][key]), *shares, change))
    if untrained := len(_condition_rows(report, "untrained")):
        rows.append(_group_row(report, "untrained", f"{plural(untrained, 'condition')} not trained on"))
    return Table(_HEADER, rows, caption=method_note(report))


def untrained_table(report: Report) -> Table:
    caption = "A condition that resembles one that was trained on, as two kinds of noise do, often gains too."
    return Table(_HEADER, _condition_rows(report, "untrained"), title="Not trained on", caption=caption)


def _condition_rows(report: Report, group: str) -> list[tuple[str, ...]]:
    return [_cells(row["title"], row["accuracy"], row["change"]) for row in report["rows"] if row["group"] == group]


def _group_row(report: Report, group: str, title: str) -> tuple[str, ...]:
    return _cells(title, report["accuracy"][group], report["against"][group]["original"])


def _cells(title: str, accuracy: Mapping[str, float], change: Mapping[str, Any]) -> tuple[str, ...]:
    return (title, *(f"{accuracy[model]:.1%}" for model in MODELS), in_points(read_change(change)))


def findings_table(report: Report, fresh_inputs: int) -> Table:
    """The accuracy on findings as the FuzzGAN paper measures it, and what fresh campaigns still find."""
    sizes = report["sizes"]
    models = [model for model in MODELS if model in report["accuracy"]["clean"]]
    mixed_findings = sizes["mixed"] // 3  # the mixed set has two real images for each finding
    titles = {
        "clean": f"Accuracy on {sizes['clean']:,} clean images",
        HELD_OUT: f"Accuracy on {sizes[HELD_OUT]:,} held-out findings",
        "mixed": f"Accuracy on {mixed_findings:,} findings mixed with {sizes['mixed'] - mixed_findings:,} real images",
    }
    rows = [(title, *(f"{report['accuracy'][key][model]:.2%}" for model in models)) for key, title in titles.items()]
    for strategy, findings in report["fresh"].items():
        verdict = "Unchecked" if strategy in report["unchecked"] else "Confirmed"
        inputs = report.get("fresh_inputs", {}).get(strategy, fresh_inputs)  # up to format 3, the setting decided alone
        title = f"{verdict} findings in a fresh {strategy} campaign of {inputs:,} inputs"
        rows.append((title, *(f"{findings[model]:,}" for model in models)))
    return Table(("", *(MODEL_TITLES[model] for model in models)), rows)


def broken_gallery(store: RepairStore) -> Gallery:
    count = read_change(store.meta("report")["against"]["clean"]["original"]).broken
    broken = broken_images(store)
    caption = f"The repaired model misreads {plural(count, 'clean image')} that the original reads rightly."
    if len(broken) < count:
        caption += f" These are the first {len(broken)}."
    pictures = [Picture(item.image, item.label, [Answer(f"→ {item.answer}", is_wrong=True)]) for item in broken]
    examples = [Example(pictures[start : start + 2]) for start in range(0, len(pictures), 2)]
    return Gallery(examples, title="Clean images that it broke", caption=caption)


def draws_gallery(store: RepairStore) -> Gallery:
    rows = [Example([Picture(image) for image in images], title) for title, images in sample_draws(store).items()]
    caption = "If you could not name these yourself, stop, and repair at a lower severity or with milder mutators."
    return Gallery(rows, "strip", title="What it trains on", caption=caption)


def training_curves(progress: Sequence[Mapping[str, Any]]) -> Curves:
    """Each model's accuracy on its training batches, as the mean of the last few, since one batch is small."""
    series = {}
    for model in ("repaired", *CONTROLS):
        own = [point for point in progress if point.get("model") == model]
        shares = [point["right"] for point in own]
        smoothed = [float(np.mean(shares[max(0, end - _SMOOTHED_POINTS) : end])) for end in range(1, len(shares) + 1)]
        series[MODEL_TITLES[model]] = Series([point["training_step"] for point in own], smoothed)
    caption = "Each model is measured on what it is shown, so these curves do not say which is better."
    return Curves(series, "step", has_shares=True, title="Training images read rightly", caption=caption)


def accuracy_curves(progress: Sequence[Mapping[str, Any]]) -> list[Curves]:
    """What a repair without intervals measured as it trained."""
    measured = [point for point in progress if "accuracy" in point]
    epochs = [point["epoch"] for point in measured]
    curves = []
    for images, title in ((HELD_OUT, "Accuracy on held-out findings"), ("clean", "Accuracy on clean images")):
        series = {
            MODEL_TITLES[model]: Series(epochs, [point["accuracy"][images][model] for point in measured])
            for model in ("repaired", "control")
        }
        curves.append(Curves(series, "epoch", has_shares=True, title=title))
    return curves if measured else []


def method_note(report: Report) -> str:
    """How the table was measured."""
    images = plural(report["rows"][-1]["images"], "held-out image")
    strengths = f"Conditions are at severity {report['severity']}"
    if "audit" not in report and not all(cause["is_graded"] for cause in report["causes"]):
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
    if "audit" in report:
        return _TAKING_A_MARK_HOME.format(audit=report["audit"], file=SHORTCUT_FILE)
    mutators = "".join(f"    {json.dumps(cause['spelling'])},\n" for cause in report["causes"])
    lines = ["from fuzzlens import Remedy", "", f"remedy = Remedy([\n{mutators}])", ""]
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
