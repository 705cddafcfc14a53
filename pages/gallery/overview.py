"""Three ways to see all of a run's findings at once. A click on any of them filters the grid."""

from dataclasses import replace

from fuzzlens.records import Setup
from fuzzlens.runs import CampaignStore, Selection
from pages.components import layout
from pages.gallery.feature_map import feature_map
from pages.gallery.groups import confusions, weakness_list

_VIEWS = {"Weaknesses": weakness_list, "Confusions": confusions, "Map": feature_map}


def overview(store: CampaignStore, setup: Setup, selection: Selection) -> None:
    title, tab = layout.open_tab(_VIEWS, key="overview")
    # The order makes no difference here, and a fixed one lets the views' caches outlast a change of it.
    unsorted = replace(selection, order="oldest")
    with tab:
        _VIEWS[title](store, setup, unsorted)
