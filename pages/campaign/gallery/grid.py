"""The filtered findings, a page at a time."""

from collections.abc import Sequence

import streamlit as st

from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.pictures import is_photograph
from fuzzlens.records import Setup
from fuzzlens.runs import control
from fuzzlens.text import plural
from pages.campaign.address import GalleryAddress
from pages.campaign.finding_grid import caption_legend, finding_grid
from pages.campaign.gallery import filters
from pages.components import layout, navigation


def grid(address: GalleryAddress, store: CampaignStore, setup: Setup, ids: Sequence[int]) -> None:
    photographs = is_photograph(setup.image_shape)
    with layout.row():
        filters.chips(address, store, setup)
        st.caption(plural(len(ids), "finding"), help=f"Click one to inspect it. {caption_legend(setup)}")
        shown = address.page_of(ids, 24 if photographs else 80)
    if not ids:
        st.info("No finding matches these filters.")
        return
    by_id = {finding.id: finding for finding in store.findings.select(Selection(ids=shown))}
    findings = [by_id[finding_id] for finding_id in shown]
    finding_grid(address, findings, setup, key=f"gallery-{store.id}", tile_width=96 if photographs else 74)


def no_findings(store: CampaignStore) -> None:
    if store.settings.budget.coverage_only:
        st.info("This run only measured coverage, so it has no findings.")
    elif control.status(store).state.active:
        st.info("No findings yet. The campaign is still at work.")
    else:
        st.info("This run has no findings. Its Live page says why, and what to try.")
    navigation.link("live", "Open Live", run=store.id)
