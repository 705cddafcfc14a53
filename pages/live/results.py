"""The part of Live that ticks: where each view goes, for a search and for a run that only measures."""

from collections.abc import Sequence

import streamlit as st

from fuzzlens.records import Progress, RunState, Setup
from fuzzlens.runs import CampaignStore, weakness_groups
from fuzzlens.runs.weakness_groups import Discovery
from pages.components import status
from pages.components.account import what_was_tested
from pages.live import coverage, headlines, images, weakness_map
from pages.live.neuron_map import neuron_map
from pages.live.yields import yields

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
    weaknesses = weakness_groups.discoveries(store)
    with st.container():  # one element however many notes there are, or the charts below would lose their zoom
        headlines.progress_and_advice(store, current, setup, len(weaknesses))
    if active and tick == FIRST_TICK_SECONDS:
        coverage.placeholder()
        return
    if setup is None or not curve:
        return
    if store.settings.budget.coverage_only:
        _measurement(store, curve[-1], setup)
    else:
        _search(store, curve, setup, weaknesses, active)
    if curve[-1].non_finite:
        images.non_finite(store, setup)
    if setup.wrong_seeds:
        images.wrong_seeds(store, setup)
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
        images.newest_findings(store, setup, weaknesses, active)
    with curves_place:
        coverage.curves(store, curve, setup)
    with map_place:
        weakness_map.draw(store, setup, weaknesses)
    with bottom_left:
        neuron_map(store, setup)
    with bottom_right:
        yields(store, setup)


def _measurement(store: CampaignStore, progress: Progress, setup: Setup) -> None:
    headlines.coverage_stats(store, progress, setup)
    left, right = st.columns([42, 58], gap="medium")
    with left:
        coverage.bars(store, progress, setup)
    with right:
        neuron_map(store, setup)
