"""Four ways to see all of a run's findings at once. A click on any of them filters the grid."""

from dataclasses import replace

import streamlit as st

from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.records import Setup
from pages.campaign.gallery.feature_map import feature_map
from pages.campaign.gallery.groups import confusions, group_list
from pages.campaign.gallery.weakness_cards import weakness_cards
from pages.components import layout

_VIEWS = {"Weaknesses": weakness_cards, "Groups": group_list, "Confusions": confusions, "Map": feature_map}
_KEY = "overview"


def shows_weaknesses() -> bool:
    """Whether the open view is the first, which needs more room than the others."""
    return st.session_state.get(_KEY) in (None, "Weaknesses")


def overview(store: CampaignStore, setup: Setup, selection: Selection) -> None:
    title, tab = layout.open_tab(_VIEWS, key=_KEY)
    # The order makes no difference here, and a fixed one lets the views' caches outlast a change of it.
    unsorted = replace(selection, order="oldest")
    with tab:
        _VIEWS[title](store, setup, unsorted)
