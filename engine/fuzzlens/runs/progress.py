"""How far a run has come, in the same words for the command line, the reports and the pages."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fuzzlens.messages import Message
from fuzzlens.records import RunState
from fuzzlens.runs import control
from fuzzlens.runs.store import Store


class Position(NamedTuple):
    """What a progress bar shows. `share` is from 0 to 1."""

    activity: str
    share: float
    detail: str = ""


_MINUTE = 60
_HOUR = 60 * _MINUTE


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
    count = f"{unit} {step:,} of {steps:,}" if unit else f"{step / steps:.0%} of all the work is done"
    done = f"{point['stage']}: {count}"
    if point["remaining"] is None:
        return f"{done}."
    return f"{done}, about {duration(point['remaining'])} left."


def outcome_sentence(status: control.Status, point: Mapping[str, Any], unit: str = "step") -> str:
    """What became of a run that is not active. `point` is its last progress row, which may be empty."""
    state = "Stopped before the end." if status.state == RunState.STOPPED else state_sentence(status)
    if not point:
        return state
    step, steps = point["step"], point["steps"]
    done = f"{step:,} of {steps:,} {unit}s"
    if not unit:
        done = "It" if step == steps else f"{step / steps:.0%} of the work"
    return Message(state, f"{done} took {duration(point['seconds'])}.")


def state_sentence(status: control.Status) -> str:
    """What became of a run of any kind. It is empty while the run is active."""
    by_state = {
        RunState.FINISHED: status.reason,
        RunState.PAUSED: f"Paused. Resume carries on from exactly here. {status.reason}".strip(),
        RunState.STOPPED: f"Stopped. What it found is kept. {status.reason}".strip(),
        RunState.INTERRUPTED: "The worker ended unexpectedly. Nothing shown here is lost, and Resume carries on.",
        RunState.FAILED: Message(
            "The run failed:", status.reason if status.reason.endswith(".") else f"{status.reason}."
        ),
    }
    return by_state.get(status.state, "")


def how_far(store: Store) -> str:
    """Where a run that counts steps stands, or what became of it."""
    status = control.status(store)
    point = store.last_point()
    if not status.state.active:
        return outcome_sentence(status, point, store.unit)
    return progress_sentence(point, store.unit) if point else "It is starting."
