"""A training, a repair or a study's progress, in the same numbers and sentences for the command line and the pages."""

from collections.abc import Mapping
from typing import Any

from fuzzlens.presentation.summary import state_sentence
from fuzzlens.records import RunState
from fuzzlens.runs import control
from fuzzlens.runs.studies import StudyStore
from fuzzlens.runs.trainings import GeneratorStore, RepairStore

REPAIR_COLUMNS = ("original", "control", "repaired")


def position(store: GeneratorStore | RepairStore | StudyStore) -> dict[str, Any]:
    status, point = control.status(store), store.last_point()
    return {
        "run": store.id,
        "kind": store.kind,
        "state": status.state.value,
        "name": store.settings.title,
        "reason": status.reason,
        **{key: point.get(key, 0) for key in ("step", "steps", "seconds")},
    }


def summarise(store: GeneratorStore | RepairStore) -> dict[str, Any]:
    """The object that `--json` prints."""
    return {
        **position(store),
        "warnings": warnings(store),
        "report": store.meta("report"),
        "product": str(store.product) if control.status(store).state == RunState.FINISHED else None,
    }


def warnings(store: GeneratorStore | RepairStore) -> list[str]:
    """Those known from the start, then the latest diagnosis."""
    notes: list[str] = next((point["notes"] for point in reversed(store.points()) if "notes" in point), [])
    return [*(store.meta("setup") or {}).get("warnings", []), *notes]


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def progress_sentence(point: Mapping[str, Any], unit: str = "step") -> str:
    left = "" if point["remaining"] is None else f", about {duration(point['remaining'])} left"
    return f"{point['stage']}: {unit} {point['step']:,} of {point['steps']:,}{left}."


def outcome_sentence(status: control.Status, point: Mapping[str, Any], unit: str = "step") -> str:
    done = f" {point['step']:,} of {point['steps']:,} {unit}s took {duration(point['seconds'])}." if point else ""
    return ("Stopped before the end." if status.state == RunState.STOPPED else state_sentence(status)) + done


def share(value: float | None) -> str:
    return "–" if value is None else f"{value:.1%}"


def vitals_texts(vitals: Mapping[str, float | None]) -> dict[str, str]:
    spread = "–" if vitals["spread"] is None else f"{vitals['spread']:.2f}"
    return {"Errors": share(vitals["errors"]), "Label kept": share(vitals["label_kept"]), "Spread": spread}


def repair_rows(report: Mapping[str, Any], fresh_inputs: int) -> list[tuple[str, ...]]:
    """A row per measure: its name, then its value for each of `REPAIR_COLUMNS`."""
    sizes = report["sizes"]
    third = sizes["mixed"] // 3
    titles = {
        "clean": f"Accuracy on {sizes['clean']:,} clean images",
        "held_out": f"Accuracy on {sizes['held_out']:,} held-out findings",
        "mixed": f"Accuracy on {third:,} findings mixed with {sizes['mixed'] - third:,} real images",
    }
    rows = [
        (title, *(f"{report['accuracy'][key][name]:.2%}" for name in REPAIR_COLUMNS)) for key, title in titles.items()
    ]
    for strategy, counts in report["fresh"].items():
        kind = "Unchecked" if strategy in report["unchecked"] else "Confirmed"
        title = f"{kind} findings in a fresh {strategy} campaign of {fresh_inputs:,} inputs"
        rows.append((title, *(f"{counts[name]:,}" for name in REPAIR_COLUMNS)))
    return rows


def repair_verdict(report: Mapping[str, Any]) -> str:
    accuracy = report["accuracy"]
    clean = 100 * (accuracy["clean"]["repaired"] - accuracy["clean"]["original"])
    sentences = [
        f"Trained on {report['sizes']['taught']:,} findings, the repaired model reads "
        f"{accuracy['held_out']['repaired']:.0%} of the held-out ones correctly; retraining without findings gives "
        f"{accuracy['held_out']['control']:.0%}.",
        f"Clean accuracy moved by {clean:+.2f} points.",
    ]
    if "fuzzgan" in report["fresh"]:
        sentences.append("The generator was steered towards the original, so one steered anew would find more.")
    return " ".join(sentences)
