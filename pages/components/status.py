"""A run's state: its badge, its progress or outcome, and noticing that it has changed."""

import streamlit as st

from fuzzlens.records import RunState
from fuzzlens.runs import control
from fuzzlens.runs.store import Store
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
