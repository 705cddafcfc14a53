"""Watching a run that trains a generator or repairs a model."""

from collections.abc import Callable
from typing import Any, TypeVar

import streamlit as st

from fuzzlens.presentation import job_summary
from fuzzlens.records import RunState
from fuzzlens.runs import TrainingStore, control
from pages.components import layout, status
from pages.components.account import what_was_tested
from pages.components.controls import run_controls
from pages.components.messages import notes
from pages.components.run_choice import run_picker

S = TypeVar("S", bound=TrainingStore)
Points = list[dict[str, Any]]
TICK_SECONDS = 1.5


def watch(store: S, draw_points: Callable[[S, Points], None]) -> None:
    """The run's header and progress. Below them, `draw_points` shows its progress rows, again on every tick."""
    state = control.status(store).state
    with layout.row():
        run_picker(store)
        status.badge(state)
        run_controls(store, state)
    tick = TICK_SECONDS if state.active else None
    st.fragment(_progress, run_every=tick)(store, state, draw_points)


def _progress(store: S, drawn_as: RunState, draw_points: Callable[[S, Points], None]) -> None:
    current = status.rerun_if_changed(store, drawn_as)
    points = store.points()
    with st.container():
        postscript = store.after_stop if current.state == RunState.STOPPED and points else ""
        status.job_progress(current, points[-1] if points else {}, postscript=postscript)
        notes(job_summary.warnings(store))
    with st.container():
        draw_points(store, points)
    what_was_tested(store.tested())
