"""Watching a run that counts steps: its header, and the part of its page that is drawn again while it works."""

from collections.abc import Callable, Mapping

import streamlit as st

from fuzzlens.messages import Message
from fuzzlens.records import RunState
from fuzzlens.runs import control
from fuzzlens.runs.api import ExportFormat, run_of
from fuzzlens.runs.store import Store
from fuzzlens.views.view import View
from pages.components import layout, status
from pages.components.controls import run_controls
from pages.components.markup import what_was_tested
from pages.components.messages import as_text, explained, notes

TICK_SECONDS = 2


def header(store: Store, *, with_badge: bool = True, with_exports: bool = True) -> None:
    """The run's state, controls and exports, side by side."""
    run = run_of(store)
    state = run.state
    if with_badge:
        status.badge(state)
    run_controls(store, state)
    if with_exports and not state.active and store.last_step():
        export_menu(run.formats(), f"{store.kind}-{store.id}")


def export_menu(formats: Mapping[str, ExportFormat], name: str) -> None:
    with st.popover("Export", icon=":material/download:"):
        for ending, (title, content) in formats.items():
            layout.download_button(f"{title} (.{ending.rpartition('.')[2]})", content, name + ending, width="stretch")


def watch(
    store: Store, draw: Callable[[View], None], *, postscript: str = "", view: Callable[[], View] | None = None
) -> None:
    """A run's progress and warnings, what `draw` makes of its view, and its account.

    `postscript` ends its outcome. `view` makes less than the run's whole view, for a page that draws little of it.
    """
    state = control.status(store).state
    tick = st.fragment(_tick, run_every=TICK_SECONDS if state.active else None)
    tick(store, state, view or run_of(store).view, draw, postscript)


def _tick(
    store: Store, drawn_as: RunState, make_view: Callable[[], View], draw: Callable[[View], None], postscript: str
) -> None:
    current = status.rerun_if_changed(store, drawn_as)
    run = run_of(store)
    view = make_view()
    with st.container():  # always there, so that what follows keeps its place
        if current.state.active and store.last_point() and not current.reason:
            st.progress(run.position().share, as_text(view.outcome))
        elif current.state != RunState.FINISHED or postscript:
            status.state_line(current, Message(view.outcome, postscript))
        notes(view.warnings)
    with st.container(), explained():
        draw(view)
    what_was_tested(run.tested)
