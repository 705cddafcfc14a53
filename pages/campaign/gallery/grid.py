"""The filtered findings, a page at a time."""

import math

import streamlit as st

from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.pictures import is_photograph
from fuzzlens.records import Setup
from fuzzlens.runs import control
from fuzzlens.text import plural
from pages.campaign.finding_grid import caption_legend, finding_grid
from pages.campaign.gallery import filters
from pages.components import layout, navigation


@st.fragment
def grid(store: CampaignStore, setup: Setup, selection: Selection, count: int, *, is_narrow: bool) -> None:
    """A fragment, so that turning a page does not work out the overview again."""
    photographs = is_photograph(setup.image_shape)
    page_size = 24 if photographs else 80
    tile_width = 104 if photographs else 74
    if is_narrow:
        tile_width = min(tile_width, 88)
    with layout.row():
        filters.clear_buttons(selection)
        st.caption(f"{plural(count, 'finding')}. Click one to inspect it.", help=caption_legend(setup), width="stretch")
        # A new key for each selection returns to its first page.
        page = st.pagination(max(1, math.ceil(count / page_size)), key=f"page-{store.id}-{selection}")
    if count == 0:
        st.info("No finding matches these filters. Clear one to see more.")
        return
    findings = store.findings.select(selection, limit=page_size, offset=(page - 1) * page_size)
    finding_grid(findings, setup, key=f"gallery-{store.id}", tile_width=tile_width)


def no_findings(store: CampaignStore) -> None:
    if store.settings.budget.coverage_only:
        st.info("This run only measured coverage, so it has no findings.")
    elif control.status(store).state.active:
        st.info("No findings yet. The campaign is still at work.")
    else:
        st.info("This run has no findings. Its Live page says why, and what to try.")
    navigation.link("live", "Open Live", run=store.id)
