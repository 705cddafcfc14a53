"""The part of Live that ticks: where each view goes, for a search and for a run that only measures."""

import json
from collections.abc import Sequence
from dataclasses import replace

import streamlit as st

from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.view import WEAKNESS_MAP_HELP, weakness_map
from fuzzlens.campaign.weaknesses import Discovery, discoveries
from fuzzlens.records import Progress, RunState, Setup
from pages.campaign.live import coverage, headlines
from pages.campaign.live.images import newest_findings, non_finite, wrong_seeds
from pages.campaign.live.neuron_map import neuron_map
from pages.components import markup, navigation, status
from pages.components.markup import what_was_tested

# The first results are eagerly awaited, and the curves are steepest soon after. Later, slow ticks leave the cores to
# the campaign.
FIRST_TICK_SECONDS = 0.25
EARLY_TICK_SECONDS = 2.5
LATE_TICK_SECONDS = 5
EARLY_SECONDS = 15  # of the search
CURVE_POINTS = 250


def results(store: CampaignStore, state: RunState) -> None:
    tick = _tick_seconds(store)
    st.fragment(_draw, run_every=tick if state.active else None)(store, state, tick)


def _tick_seconds(store: CampaignStore) -> float:
    point = store.last_point()
    if not point.get("step"):
        return FIRST_TICK_SECONDS
    return EARLY_TICK_SECONDS if point["seconds"] < EARLY_SECONDS else LATE_TICK_SECONDS


def _draw(store: CampaignStore, drawn_as: RunState, tick: float) -> None:
    current = status.rerun_if_changed(store, drawn_as)
    if _tick_seconds(store) != tick:
        st.rerun()  # to change the pace of the ticks
    active = current.state.active
    setup = store.setup()
    curve = store.curve(CURVE_POINTS)
    weaknesses = discoveries(store)
    with st.container():  # one element however many notes there are, or the charts below would lose their zoom
        headlines.progress_and_advice(store, current, setup, len(weaknesses))
    if active and tick == FIRST_TICK_SECONDS:
        coverage.placeholder()
        return
    if setup is None or not curve:
        return
    if store.settings.budget.coverage_only:
        headlines.coverage_stats(store, curve[-1], setup)
        neuron_map(store, setup)
    else:
        _search(store, curve, setup, weaknesses, active)
    if curve[-1].non_finite:
        non_finite(store, setup)
    if setup.wrong_seeds:
        wrong_seeds(store, setup)
    what_was_tested(store.tested())


def _search(
    store: CampaignStore, curve: Sequence[Progress], setup: Setup, weaknesses: Sequence[Discovery], active: bool
) -> None:
    headlines.search_stats(store, curve, setup, weaknesses)
    top_left, top_right = st.columns([58, 42], gap="medium")
    bottom_left, bottom_right = st.columns([58, 42], gap="medium")
    # What the strategy is after comes first.
    if store.settings.strategy.seeks_weaknesses or not curve[0].coverage:
        map_place, curves_place = top_left, bottom_left
    else:
        map_place, curves_place = bottom_left, top_left
    with top_right:
        newest_findings(store, setup, weaknesses, active)
    with curves_place:
        coverage.curves(store, curve, setup)
    with map_place:
        _weakness_map(store, setup, weaknesses)
    with bottom_left:
        neuron_map(store, setup)
    with bottom_right:
        _yields(store, setup)


def _weakness_map(store: CampaignStore, setup: Setup, weaknesses: Sequence[Discovery]) -> None:
    """It fills in as weaknesses are found. A click opens a cell in the Gallery."""
    squares = weakness_map(store, setup, weaknesses)
    with st.container(horizontal=True, vertical_alignment="center", height=38, border=False):
        st.subheader(squares.title, help=WEAKNESS_MAP_HELP)
    squares = replace(squares, caption=f"{squares.caption} Click a cell to see them.")
    if picked := markup.pick_in(squares, key=f"weakness-map-{store.id}"):
        label, mutator = json.loads(picked)
        navigation.go_to("gallery", run=store.id, label=setup.class_name(label), needs=mutator)


def _yields(store: CampaignStore, setup: Setup) -> None:
    operator = store.settings.strategy.operator
    hint = "An input is credited to the last step that made it. Gained: inputs that raised the guide."
    # The height is that of the neuron map's heading, which is beside this one.
    with st.container(horizontal=True, vertical_alignment="center", height=38, border=False):
        st.subheader(f"Yield per {operator}", help=hint)
    found = "confirmed" if setup.referee else "findings"
    rows = sorted(store.mutator_yields(), key=lambda row: row[found], reverse=True)
    markup.draw("yields", operator, found, rows)
