"""One scorecard: its header, its three sentences, and the heat map beside the chosen cell."""

from functools import partial
from html import escape

import streamlit as st

from fuzzlens.records import RunState
from fuzzlens.runs import ScorecardStore, control
from fuzzlens.scorecards import files, sentences, summary
from fuzzlens.scorecards.results import read_results
from fuzzlens.scorecards.worst_case import WorstCase
from pages.components import layout, status
from pages.components.account import what_was_tested
from pages.components.controls import run_controls
from pages.components.messages import notes
from pages.components.run_choice import run_picker
from pages.scorecard import address
from pages.scorecard.cell import cell_view
from pages.scorecard.form import scorecard_dialog
from pages.scorecard.heat_map import heat_map
from pages.scorecard.traffic import traffic_editor
from pages.scorecard.worst_case import worst_case_view

_TICK_SECONDS = 2


def watch(store: ScorecardStore) -> None:
    state = control.status(store).state
    with layout.row():
        st.title("Scorecard", width="content")
        run_picker(store)
        status.badge(state)
        run_controls(store, state)
        if not state.active and store.last_step():
            _downloads(store)
        if st.button("New", icon=":material/add:", help="Start another scorecard."):
            scorecard_dialog()
    tick = _TICK_SECONDS if state.active else None
    st.fragment(_results, run_every=tick)(store, state)


def _downloads(store: ScorecardStore) -> None:
    name = f"scorecard-{store.id}"
    layout.download_button("Report", partial(files.to_html, store), f"{name}.html", icon=":material/download:")
    layout.download_button("CSV", partial(files.to_csv, store), f"{name}.csv", icon=":material/download:")


def _results(store: ScorecardStore, drawn_as: RunState) -> None:
    current = status.rerun_if_changed(store, drawn_as)
    results = read_results(store)
    with st.container():  # always there, so that what follows keeps its place
        if current.state != RunState.FINISHED:
            status.job_progress(current, store.last_point(), unit="image")
        notes(summary.warnings(store))
    if results is None:
        return
    lines = [*sentences.opening(results), *sentences.overall(results, store.traffic())]
    st.html(f'<ul class="fl-opening">{"".join(f"<li>{escape(line)}</li>" for line in lines)}</ul>')
    cell = address.chosen_cell(results)
    left, right = st.columns([38, 62], gap="large")
    with left:
        heat_map(results, cell)
    with right:
        cell_view(results, cell)
    traffic_editor(store, results)
    if worst_case := WorstCase.of(store):
        worst_case_view(worst_case)
    what_was_tested(store.tested())
