"""The ranked weaknesses, each as a card with its mildest example. A click shows its findings in the grid."""

from collections.abc import Hashable
from dataclasses import replace

import streamlit as st

from fuzzlens.campaign import ranking, reviews, view
from fuzzlens.campaign import weaknesses as campaign_weaknesses
from fuzzlens.campaign.measuring.record import main_weaknesses
from fuzzlens.campaign.measuring.view import why_only_examples
from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.sentences import NOT_A_RATE
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.weaknesses import WeaknessGroup, as_weaknesses
from fuzzlens.records import Setup
from pages.campaign.address import GalleryAddress
from pages.campaign.main_weaknesses import main_rows
from pages.components import layout, markup

PAGE_SIZE = 10
_HELP = (
    f"A weakness is a true class, a wrong class and what the failure needs. {ranking.RANKING} "
    "A seed is on the edge if the model was unsure of it before any change."
)


def main_weakness_rows(address: GalleryAddress, store: CampaignStore, setup: Setup) -> None:
    if rows := main_rows(store, setup):
        markup.pick_in(rows, key="main", chosen=address.weakness, on_pick=lambda pick: address.toggle(weakness=pick))


def weakness_cards(address: GalleryAddress, store: CampaignStore, setup: Setup) -> None:
    groups = _groups(version_of(store), address.filtered(setup), store, setup)
    combined = [group for group in groups if len(group.needs) > 1]
    with layout.row():
        if combined or address.combined:
            titles = {False: f"All {len(groups):,}", True: f"{len(combined):,} need changes together"}
            address.switch("combined", "Which weaknesses", titles)
        listed = combined if address.combined else groups
        st.caption("A seed, its mildest failure, and the strongest." if setup.seeds else "Commonest first.", help=_HELP)
        places = address.page_of(range(len(listed)), PAGE_SIZE, "cards")
    shown = ranking.describe(store, setup, listed, limit=PAGE_SIZE, offset=places[0] if places else 0)
    cards = replace(
        view.weakness_cards(store, setup, shown),
        caption=why_only_examples(store, setup) if not main_weaknesses(store) else NOT_A_RATE,
    )
    markup.pick_in(cards, key="weaknesses", chosen=address.weakness, on_pick=lambda pick: address.toggle(weakness=pick))


def version_of(store: CampaignStore) -> Hashable:
    """It changes whenever the run's findings do."""
    return str(store.folder), store.last_step(), store.counts(), reviews.tally(store.folder)


@st.cache_data(max_entries=16, show_spinner=False)
def _groups(version: Hashable, selection: Selection, _store: CampaignStore, _setup: Setup) -> list[WeaknessGroup]:
    """The underscores keep Streamlit from hashing those arguments."""
    return campaign_weaknesses.groups(_store, _setup, as_weaknesses(_store.findings, _setup, selection))
