"""A run's state: its badge, its progress or outcome, and noticing that it has changed."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from fuzzlens.presentation import job_summary
from fuzzlens.records import RunState
from fuzzlens.runs import Store, control
from pages.components.messages import as_text

_BADGE_COLOURS = {
    RunState.QUEUED: "gray",
    RunState.RUNNING: "green",
    RunState.PAUSED: "orange",
    RunState.FINISHED: "blue",
    RunState.STOPPED: "gray",
    RunState.FAILED: "red",
    RunState.INTERRUPTED: "orange",
}


def rerun_if_changed(store: Store, drawn_as: RunState) -> control.Status:
    """The run's status, for a part of a page that ticks. If its state has changed, the whole page is drawn again."""
    if not store.folder.exists():
        st.rerun()
    status = control.status(store)
    if status.state != drawn_as:
        st.rerun()
    return status


def badge(state: RunState) -> None:
    st.markdown(f":{_BADGE_COLOURS[state]}-badge[{state.title()}]", width="stretch")


def state_line(status: control.Status, outcome: str) -> None:
    """What an active run's worker is setting up, or else the `outcome` of the run."""
    if status.state.active:
        st.progress(status.share or 0.0, as_text(f"{status.reason or 'Starting'}…"))
    elif status.state == RunState.FINISHED:
        st.success(as_text(outcome))
    elif status.state == RunState.FAILED:
        st.error(as_text(outcome))
    elif status.state == RunState.INTERRUPTED:
        st.warning(as_text(outcome))
    else:
        st.info(as_text(outcome))


def job_progress(status: control.Status, point: Mapping[str, Any], *, unit: str = "step", postscript: str = "") -> None:
    """How far a run that counts steps has come, from its last progress row. `postscript` follows its outcome."""
    if status.state.active and point and not status.reason:
        step, steps = job_summary.steps_shown(point)
        st.progress(step / steps, as_text(job_summary.progress_sentence(point, unit)))
    else:
        state_line(status, f"{job_summary.outcome_sentence(status, point, unit)} {postscript}")
