"""Saying how common each condition is in one's own traffic, for one expected accuracy."""

from dataclasses import replace
from functools import partial

import streamlit as st

from fuzzlens.errors import SettingsError
from fuzzlens.scorecards import sentences
from fuzzlens.scorecards.entries import TrafficShare
from fuzzlens.scorecards.results import ScorecardResults
from fuzzlens.scorecards.store import ScorecardStore
from fuzzlens.sweep.settings import SEVERITIES
from pages.components import classroom
from pages.components.messages import as_text, explained


def traffic_editor(store: ScorecardStore, results: ScorecardResults) -> None:
    """The traffic is stored with the run, so the report and the command line give the same figure."""
    traffic = store.traffic()
    can_edit = classroom.owns(store)
    with st.expander("Your traffic: one expected accuracy", key=f"traffic-{store.id}"):
        st.caption("Say what share of your images has each condition. All other images count as clean.")
        for position, item in enumerate(traffic):
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(as_text(_describe(results, item)), width="content")
                remove = partial(_remove, store, item)
                key = f"remove-{position}-{item.spelling}"
                st.button("Remove", key=key, on_click=remove, type="tertiary", disabled=not can_edit)
        if can_edit:
            _add_form(store, results)
        if traffic:
            st.markdown(f"**{as_text(sentences.traffic_sentence(results, traffic))}**")


def _describe(results: ScorecardResults, item: TrafficShare) -> str:
    severities = f"severities {item.mildest} to {item.harshest}"
    if item.mildest == item.harshest:
        severities = f"severity {item.mildest}"
    return f"{100 * item.share:g}% of the images: {results.setup.condition(item.condition).phrase} at {severities}."


def _add_form(store: ScorecardStore, results: ScorecardResults) -> None:
    titles = {condition.name: condition.title for condition in results.setup.conditions}
    with st.form(f"add-traffic-{store.id}", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
        condition = st.selectbox("Condition", titles, format_func=titles.__getitem__)
        mildest, harshest = st.slider("Severities", SEVERITIES[0], SEVERITIES[-1], value=(1, 3))
        percent = st.number_input("Share of the images, in %", 0.0, 100.0, value=None, step=1.0, format="%g")
        is_submitted = st.form_submit_button("Add", icon=":material/add:")
    if is_submitted:
        with explained():
            if percent is None:
                raise SettingsError("No share is given. Type one, in per cent.")
            # A condition at these severities has one share, so adding it twice changes nothing.
            added = TrafficShare(condition, mildest, harshest, percent / 100)
            others = [item for item in store.traffic() if replace(item, share=added.share) != added]
            _save(store, [*others, added])
            st.rerun()


def _remove(store: ScorecardStore, item: TrafficShare) -> None:
    traffic = store.traffic()
    if item in traffic:  # another tab may have removed it
        traffic.remove(item)
        _save(store, traffic)


def _save(store: ScorecardStore, traffic: list[TrafficShare]) -> None:
    store.set_traffic([item.spelling for item in traffic])
