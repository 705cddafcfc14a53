"""A training, a repair or a study's progress, in the same numbers and sentences for the command line and the pages."""

from collections.abc import Mapping
from typing import Any

from fuzzlens.presentation import account
from fuzzlens.presentation.sentences import state_sentence
from fuzzlens.records import RunState
from fuzzlens.runs import Store, TrainingStore, control

REPAIR_COLUMNS = ("original", "control", "repaired")
_MINUTE = 60
_HOUR = 60 * _MINUTE


def position(store: Store) -> dict[str, Any]:
    """The state of a run that counts steps, and how many it has done."""
    status = control.status(store)
    point = store.last_point()
    return {
        "run": store.id,
        "kind": store.kind,
        "state": status.state.value,
        "name": store.settings.title,
        "reason": status.reason,
        "step": point.get("step", 0),
        "steps": point.get("steps", 0),
        "seconds": point.get("seconds", 0),
        **account.to_json(store.tested(), store.setup_warnings()),
    }


def summarise(store: TrainingStore) -> dict[str, Any]:
    """The object that `--json` prints."""
    summary = position(store)
    summary["warnings"] = warnings(store)
    summary["report"] = store.meta("report")
    is_over = summary["state"] in (RunState.FINISHED, RunState.STOPPED)
    summary["product"] = str(store.product) if is_over and store.product.exists() else None
    return summary


def warnings(store: TrainingStore) -> list[str]:
    """A training's warnings from its set-up, and then the notes of its latest diagnosis."""
    return store.setup_warnings() + store.diagnosis()


def duration(seconds: float) -> str:
    if seconds < 1.5 * _MINUTE:
        return f"{seconds:.0f} s"
    if seconds < 1.5 * _HOUR:
        return f"{seconds / _MINUTE:.0f} min"
    return f"{seconds / _HOUR:.1f} h"


def steps_shown(point: Mapping[str, Any]) -> tuple[int, int]:
    """The steps that are done, and all of them: the run's, unless its stage counts its own."""
    step, steps = point.get("within_stage", (point["step"], point["steps"]))
    return step, steps


def progress_sentence(point: Mapping[str, Any], unit: str = "step") -> str:
    """Where an active run stands, from its last progress row."""
    step, steps = steps_shown(point)
    done = f"{point['stage']}: {unit} {step:,} of {steps:,}"
    if point["remaining"] is None:
        return f"{done}."
    return f"{done}, about {duration(point['remaining'])} left."


def outcome_sentence(status: control.Status, point: Mapping[str, Any], unit: str = "step") -> str:
    """What became of a run that is not active. `point` is its last progress row, which may be empty."""
    state = "Stopped before the end." if status.state == RunState.STOPPED else state_sentence(status)
    if not point:
        return state
    return f"{state} {point['step']:,} of {point['steps']:,} {unit}s took {duration(point['seconds'])}."


def share(value: float | None) -> str:
    """A share from 0 to 1 as a percentage, or a dash if it was not measured."""
    return "–" if value is None else f"{value:.1%}"


def vitals_texts(vitals: Mapping[str, float | None]) -> dict[str, str]:
    """A generator's three scores as text, by their titles."""
    spread = "–" if vitals["spread"] is None else f"{vitals['spread']:.2f}"
    return {"Errors": share(vitals["errors"]), "Label kept": share(vitals["label_kept"]), "Spread": spread}


def repair_rows(report: Mapping[str, Any], fresh_inputs: int) -> list[tuple[str, ...]]:
    """A row per measure: its name, then its value for each of `REPAIR_COLUMNS`."""
    sizes = report["sizes"]
    mixed_findings = sizes["mixed"] // 3  # the mixed set has two real images for each finding
    mixed_real = sizes["mixed"] - mixed_findings
    titles = {
        "clean": f"Accuracy on {sizes['clean']:,} clean images",
        "held_out": f"Accuracy on {sizes['held_out']:,} held-out findings",
        "mixed": f"Accuracy on {mixed_findings:,} findings mixed with {mixed_real:,} real images",
    }
    rows = []
    for image_set, title in titles.items():
        accuracies = [f"{report['accuracy'][image_set][model]:.2%}" for model in REPAIR_COLUMNS]
        rows.append((title, *accuracies))
    for strategy, findings in report["fresh"].items():
        verdict = "Unchecked" if strategy in report["unchecked"] else "Confirmed"
        title = f"{verdict} findings in a fresh {strategy} campaign of {fresh_inputs:,} inputs"
        counts = [f"{findings[model]:,}" for model in REPAIR_COLUMNS]
        rows.append((title, *counts))
    return rows


def repair_verdict(report: Mapping[str, Any]) -> str:
    """What a repair achieved and what it cost, in a few sentences."""
    held_out = report["accuracy"]["held_out"]
    clean = report["accuracy"]["clean"]
    clean_points = 100 * (clean["repaired"] - clean["original"])
    sentences = [
        f"Trained on {report['sizes']['taught']:,} findings, the repaired model reads {held_out['repaired']:.0%} of "
        f"the held-out ones correctly; retraining without findings gives {held_out['control']:.0%}.",
        f"Clean accuracy moved by {clean_points:+.2f} points.",
    ]
    if "fuzzgan" in report["fresh"]:
        sentences.append("The generator was steered towards the original, so one steered anew would find more.")
    return " ".join(sentences)
