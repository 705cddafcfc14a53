"""Watching a run that trains: its header, its progress and its ticking."""

from collections.abc import Callable
from typing import Any, TypeVar

import streamlit as st

from fuzzlens.presentation import job_summary
from fuzzlens.records import RunState
from fuzzlens.runs import GeneratorStore, RepairStore, control
from pages.components import runs, status
from pages.components.controls import run_controls
from pages.components.frame import as_text

S = TypeVar("S", GeneratorStore, RepairStore)
TICK_SECONDS = 1.5


def watch(store: S, body: Callable[[S, list[dict[str, Any]]], None]) -> None:
    """`body` draws the run's progress points, again on every tick."""
    state = control.status(store).state
    with st.container(horizontal=True, vertical_alignment="center"):
        runs.run_picker(store)
        status.badge(state)
        run_controls(store, state)
    st.fragment(_tick, run_every=TICK_SECONDS if state.active else None)(store, state, body)


def _tick(store: S, drawn_as: RunState, body: Callable[[S, list[dict[str, Any]]], None]) -> None:
    now = status.rerun_if_changed(store, drawn_as)
    points = store.points()
    last = points[-1] if points else {}
    with st.container():
        if now.state.active and last and not now.reason:
            st.progress(last["step"] / last["steps"], as_text(job_summary.progress_sentence(last)))
        else:
            status.state_line(now, job_summary.outcome_sentence(now, last))
        status.notes(job_summary.warnings(store))
    body(store, points)
