"""The ranked weaknesses, each as a card with its mildest example. A click shows its findings in the grid."""

import math
from collections.abc import Hashable
from dataclasses import replace

import streamlit as st

from fuzzlens.campaign import ranking, reviews, view
from fuzzlens.campaign import weaknesses as campaign_weaknesses
from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.sentences import NOT_A_RATE
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.weaknesses import WeaknessGroup, as_weaknesses
from fuzzlens.records import Setup
from pages.campaign.gallery import filters
from pages.components import layout, markup

PAGE_SIZE = 10
_HELP = (
    f"A weakness is a true class, a wrong class and what the failure needs. {ranking.RANKING} "
    "A seed is on the edge if the model was unsure of it before any change."
)


def weakness_cards(store: CampaignStore, setup: Setup, selection: Selection) -> None:
    version = (
        str(store.folder),
        setup.referee,
        store.last_step(),
        reviews.tally(store.folder),
        store.counts(selection),
    )
    groups = _groups(version, selection, store, setup)
    combined = [group for group in groups if len(group.needs) > 1]
    with layout.row():
        if combined:
            titles = {False: f"All {len(groups):,}", True: f"{len(combined):,} need changes together"}
            if layout.switch("Which weaknesses", titles, key="combined"):
                groups = combined
        st.caption(
            "A seed, its mildest failure, and the strongest." if setup.seeds else "The commonest first.",
            help=_HELP,
            width="stretch",
        )
        # A new key for each list returns to its first page.
        key = f"weakness-page-{store.id}-{selection}-{groups is combined}"
        page = st.pagination(max(1, math.ceil(len(groups) / PAGE_SIZE)), key=key)
    shown = ranking.describe(store, setup, groups, limit=PAGE_SIZE, offset=(page - 1) * PAGE_SIZE)
    cards = replace(view.weakness_cards(store, setup, shown), caption=NOT_A_RATE)
    markup.pick_in(cards, key="weaknesses", chosen=filters.chosen_weakness() or "", on_pick=filters.choose_weakness)


@st.cache_data(max_entries=16, show_spinner=False)
def _groups(version: Hashable, selection: Selection, _store: CampaignStore, _setup: Setup) -> list[WeaknessGroup]:
    """`version` changes whenever the findings do. The underscores keep Streamlit from hashing those arguments."""
    return campaign_weaknesses.groups(_store, _setup, as_weaknesses(_store.findings, _setup, selection))
