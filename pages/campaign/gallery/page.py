"""Gallery: what broke, and is it real?"""

from dataclasses import replace

import streamlit as st

from fuzzlens.campaign.measuring.record import main_weaknesses
from fuzzlens.campaign.store import CampaignStore
from pages.campaign.address import GalleryAddress
from pages.campaign.gallery import header
from pages.campaign.gallery.feature_map import feature_map
from pages.campaign.gallery.filters import filter_row
from pages.campaign.gallery.grid import grid, no_findings
from pages.campaign.gallery.groups import confusions, group_list
from pages.campaign.gallery.weakness_cards import main_weakness_rows, weakness_cards
from pages.campaign.how_often import how_often
from pages.campaign.inspector import dialog as inspector
from pages.campaign.judging import judge_button
from pages.campaign.main_weaknesses import measure_button
from pages.components import layout, run_choice
from pages.components.messages import empty_state

VIEWS = {
    "main": ("Main weaknesses", main_weakness_rows),
    "weaknesses": ("All weaknesses", weakness_cards),
    "groups": ("Groups", group_list),
    "confusions": ("Confusions", confusions),
    "map": ("Map", feature_map),
}

top = layout.row()
top.title("Gallery", width="content")
address = GalleryAddress.read()
store = run_choice.shown_run(address, CampaignStore)
if store is None:
    empty_state("No runs yet", "Every image that a campaign gets the model to misread is collected here.")
setup = store.setup()

if setup is None or not store.findings.count():
    address = address.settle(run=store.id)
    ids = []
    with top:
        st.space("stretch")
        run_choice.picker(address, CampaignStore)
    no_findings(store)
else:
    address = address.settle_in(store, setup)
    selection = address.selection(store, setup)
    ids = address.listed(store, selection)
    filters = st.container()
    left, right = st.columns([66, 34] if address.view in ("main", "weaknesses") else [35, 65], gap="medium")
    # The grid is drawn first, since it is the quickest.
    with right:
        grid(address, store, setup, ids)
    with filters:
        filter_row(address, store, setup)
    with top:
        header.headline(store)
        how_often(store)
        header.refresh_button(store)
        judge_button(store)
        measure_button(store)
        run_choice.picker(address, CampaignStore)
        header.export_menu(store, replace(selection, ids=ids), len(ids))
    titles = {view: title for view, (title, _) in VIEWS.items() if view != "main" or main_weaknesses(store)}
    with left, address.tabs("view", titles):
        VIEWS[address.view][1](address, store, setup)

inspector.show_if_asked(address, store, ids)
