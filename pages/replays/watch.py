"""A replay's result: what still fails, by weakness, with the pictures."""

import secrets
from dataclasses import replace
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fuzzlens.replays import view as views
from fuzzlens.replays.results import CAVEAT, ReplayResults
from fuzzlens.runs.api import ExportFormat
from fuzzlens.views import junit
from pages.components import layout, markup, navigation, watching
from pages.components.markup import what_was_tested
from pages.components.messages import as_text, explained, notes
from pages.replays.address import ReplayAddress
from pages.replays.form import replay_form

_MOST_KEPT = 8
# A replay is no stored run. The latest results are kept here, by the name that an address has for them.
_results: dict[str, ReplayResults] = {}


def replay_view(header: DeltaGenerator) -> None:
    """Draws the form, or the address's result with its buttons inside the page's `header`."""
    address = ReplayAddress.read().model_copy(update={"view": "replay"})
    results = (_results | st.session_state.get("own-replay", {})).get(address.result)
    if results is None:
        if address.result:
            st.warning("That result is no longer kept. Replay it again.")
        st.subheader("Are the old findings fixed?")
        with st.container(border=True):
            results = replay_form(address)
        if results:
            name = secrets.token_hex(8)
            _results[name] = results
            st.session_state["own-replay"] = {name: results}  # which other tabs' replays cannot push out
            for old in list(_results)[:-_MOST_KEPT]:
                _results.pop(old, None)
            address.go(result=name)
        return
    is_known = (address.weakness or 0) < len(results.weaknesses)
    address = address.settle(weakness=address.weakness if is_known else None)
    with header:
        checks = ExportFormat("JUnit, for CI", partial(junit.to_xml, results.checks(max_failing=0)))
        watching.export_menu({".csv": ExportFormat("Every case", results.to_csv), ".xml": checks}, "replay")
        if st.button("New", icon=":material/add:", help="Replay again."):
            address.go(result=None)
    view = replace(views.replay_view(results), sentences=results.details)
    notes(view.warnings)
    markup.draw("verdict", view, f"{view.title}, from {results.suite.name}")
    with layout.row():
        st.caption(CAVEAT.replace("with `fuzzlens diff`", "in a diff"), width="stretch")
        navigation.link("compare", "Compare two models", view="models", new="True")
    if results.weaknesses:
        _weaknesses_and_pictures(address, results)
    what_was_tested(results.facts)


def _weaknesses_and_pictures(address: ReplayAddress, results: ReplayResults) -> None:
    left, right = st.columns([62, 38], gap="large")
    with left, explained():  # a suite's file may have changed since it was replayed
        gallery = views.cases(results, None if address.weakness is None else results.weaknesses[address.weakness])
        st.subheader(as_text(gallery.title))
        markup.show(gallery)
    with right:
        first, *_ = address.page_of(range(len(results.weaknesses)), views.WEAKNESSES)
        table = views.weakness_table(results, first)
        chosen = str(address.weakness)
        markup.pick_in(table, key="replayed", chosen=chosen, on_pick=lambda pick: address.toggle(weakness=pick))
