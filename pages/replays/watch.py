"""A replay's result: what still fails, by weakness, with the pictures."""

import math
from dataclasses import replace
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fuzzlens.replays.results import CAVEAT, ReplayResults
from fuzzlens.replays.view import WEAKNESSES, cases, replay_view, weakness_table
from fuzzlens.runs.api import ExportFormat
from fuzzlens.views import junit
from pages.components import layout, markup, navigation, watching
from pages.components.markup import what_was_tested
from pages.components.messages import as_text, explained, notes
from pages.replays.form import replay_form

_RESULTS_KEY = "replay-results"
_WEAKNESS_KEY = "replay-weakness"


def replay_panel(header: DeltaGenerator) -> None:
    """Draws the form, or this tab's last replay with its buttons inside the page's `header`."""
    results: ReplayResults | None = st.session_state.get(_RESULTS_KEY)
    if results is None:
        st.subheader("Are the old findings fixed?")
        st.markdown("Show any model the images that broke an earlier one, and see which of them still fail.")
        with st.container(border=True):
            results = replay_form()
        if results:
            st.session_state[_RESULTS_KEY] = results
            st.session_state.pop(_WEAKNESS_KEY, None)
            st.rerun()
        return
    with header:
        checks = ExportFormat("JUnit, for CI", partial(junit.to_xml, results.checks(max_failing=0)))
        watching.export_menu({".csv": ExportFormat("Every case", results.to_csv), ".xml": checks}, "replay")
        st.button("New", icon=":material/add:", help="Replay again.", on_click=_forget)
    view = replace(replay_view(results), sentences=results.details)
    notes(view.warnings)
    markup.draw("verdict", view, view.title)
    with layout.row():
        st.caption(CAVEAT.replace("with `fuzzlens diff`", "in a diff"), width="stretch")
        navigation.link("compare", "Compare two models", view="models")
    if results.weaknesses:
        _weaknesses_and_pictures(results)
    what_was_tested(results.facts)


def _forget() -> None:
    st.session_state.pop(_RESULTS_KEY, None)


def _choose(position: str) -> None:
    """A second click on a weakness shows all weaknesses again."""
    is_chosen = st.session_state.get(_WEAKNESS_KEY) == int(position)
    st.session_state[_WEAKNESS_KEY] = None if is_chosen else int(position)


def _weaknesses_and_pictures(results: ReplayResults) -> None:
    position = st.session_state.get(_WEAKNESS_KEY)
    chosen = None if position is None else results.weaknesses[position]
    left, right = st.columns([62, 38], gap="large")
    with left, explained():  # a suite's file may have changed since it was replayed
        gallery = cases(results, chosen)
        st.subheader(as_text(gallery.title))
        markup.show(gallery)
    with right:
        table_place = st.container()
        pages = math.ceil(len(results.weaknesses) / WEAKNESSES)
        page = st.pagination(pages, key="replay-page") if pages > 1 else 1
        with table_place:
            table = weakness_table(results, first=(page - 1) * WEAKNESSES)
            markup.pick_in(table, key="replay-weaknesses", chosen=str(position), on_pick=_choose)
