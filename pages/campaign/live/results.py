"""The parts of Live that tick: the first screen, which is quick to draw, and the maps and tables below it."""

import json
from collections.abc import Sequence

import streamlit as st

from fuzzlens.campaign.results import advice
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.view import WEAKNESS_MAP_HELP, weakness_map
from fuzzlens.campaign.weaknesses import Discovery, discoveries
from fuzzlens.records import RunState, Setup
from pages.campaign.address import LiveAddress, class_titles
from pages.campaign.live import coverage, headlines
from pages.campaign.live.images import newest_findings, non_finite, wrong_seeds
from pages.campaign.live.neuron_map import neuron_map
from pages.campaign.main_weaknesses import link_to_gallery, main_rows
from pages.components import markup, navigation, status
from pages.components.markup import what_was_tested
from pages.components.messages import notes
from pages.network.gaps import gaps_and_reference

# The first results are eagerly awaited, and the curves are steepest soon after. Later, slow ticks leave the cores to
# the campaign.
FIRST_TICK_SECONDS = 0.25
EARLY_TICK_SECONDS = 0.9
LATE_TICK_SECONDS = 5
EARLY_SECONDS = 30  # of the search
CURVE_POINTS = 250


def results(address: LiveAddress, store: CampaignStore, state: RunState) -> None:
    tick = _tick_seconds(store)
    st.fragment(_first_screen, run_every=tick if state.active else None)(address, store, state, tick)
    st.fragment(_details, run_every=LATE_TICK_SECONDS if state.active else None)(address, store, state)


def _tick_seconds(store: CampaignStore) -> float:
    point = store.last_point()
    if not point.get("step"):
        return FIRST_TICK_SECONDS
    return EARLY_TICK_SECONDS if point["seconds"] < EARLY_SECONDS else LATE_TICK_SECONDS


def _first_screen(address: LiveAddress, store: CampaignStore, drawn_as: RunState, tick: float) -> None:
    current = status.rerun_if_changed(store, drawn_as)
    if _tick_seconds(store) != tick:
        st.rerun()  # to change the pace of the ticks
    active = current.state.active
    setup = store.setup()
    curve = store.curve(CURVE_POINTS)
    weaknesses = discoveries(store)
    headlines.progress_line(store, current, setup, len(weaknesses))
    if active and tick == FIRST_TICK_SECONDS:
        coverage.placeholder()
    elif setup and curve and store.settings.budget.coverage_only:
        headlines.coverage_stats(store, curve[-1], setup)
        gaps_and_reference(store)
    elif setup and curve:
        with st.container(key="strip"):
            headlines.search_stats(store, curve, setup, weaknesses)
        left, right = st.columns([56, 44], gap="medium")
        with left:
            coverage.curves(address, store, curve, setup)
        with right:
            newest_findings(address, store, setup, weaknesses, active)


def _details(address: LiveAddress, store: CampaignStore, drawn_as: RunState) -> None:
    status.rerun_if_changed(store, drawn_as)
    setup = store.setup()
    if setup is None or not store.last_point():
        return
    progress = store.progress()
    with st.container():  # one element however many notes there are, so that what follows keeps its place
        notes(advice(store, progress, setup))
    with st.container():
        if rows := main_rows(store, setup):
            st.subheader(rows.title)
            link_to_gallery(store, rows)
    neuron_map(address, store, setup)
    if not store.settings.budget.coverage_only:
        left, right = st.columns([56, 44], gap="medium")
        with left:
            _weakness_map(store, setup, discoveries(store))
        with right:
            _yields(store, setup)
    if progress.non_finite:
        non_finite(store, setup)
    if setup.wrong_seeds:
        wrong_seeds(store, setup)
    what_was_tested(store.tested())


def _weakness_map(store: CampaignStore, setup: Setup, weaknesses: Sequence[Discovery]) -> None:
    """It fills in as weaknesses are found. A click opens a cell in the Gallery."""
    squares = weakness_map(store, setup, weaknesses)
    st.subheader(squares.title, help=f"{WEAKNESS_MAP_HELP} Click a cell to see them.")
    if picked := markup.pick_in(squares, key=f"weakness-map-{store.id}"):
        label, mutator = json.loads(picked)
        navigation.go_to("gallery", run=store.id, label=class_titles(setup)[label], needs=mutator)


def _yields(store: CampaignStore, setup: Setup) -> None:
    operator = store.settings.strategy.operator
    hint = "An input is credited to the last step that made it. Gained: inputs that raised the guide."
    st.subheader(f"Yield per {operator}", help=hint)
    found = "confirmed" if setup.referee else "findings"
    rows = sorted(store.mutator_yields(), key=lambda row: row[found], reverse=True)
    markup.draw("yields", operator, found, rows)
