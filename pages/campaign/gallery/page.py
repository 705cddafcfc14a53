"""Gallery: what broke, and is it real?"""

import streamlit as st

from fuzzlens.campaign.selection import Selection
from pages.campaign.gallery import filters, header
from pages.campaign.gallery.grid import grid, no_findings
from pages.campaign.gallery.overview import overview, shows_weaknesses
from pages.campaign.how_often import how_often, start_scorecard
from pages.campaign.inspector import dialog as inspector
from pages.campaign.judging import judge_button
from pages.components import layout
from pages.components.run_choice import current_campaign, run_picker

top = layout.row()
top.title("Gallery", width="content")
store = current_campaign(if_none="Every image that a campaign gets the model to misread is collected here.")
setup = store.setup()
filters.forget_those_of_another_run(store)

if setup is None or not store.findings.count():
    selection = Selection()
    with top:
        st.space("stretch")
        run_picker(store)
    no_findings(store)
else:
    filtered = filters.filter_row(store, setup)
    selection = filters.within_chosen_weakness(filtered)
    count = store.findings.count(selection)
    is_narrow = shows_weaknesses()
    left, right = st.columns([70, 30] if is_narrow else [35, 65], gap="medium")
    # The grid is drawn first, since it is the quickest.
    with right:
        grid(store, setup, selection, count, is_narrow=is_narrow)
    with top:
        header.headline(store)
        wants_scorecard = how_often(store)
        header.refresh_button(store)
        judge_button(store)
        run_picker(store)
        header.export_menu(store, selection, count)
    with left:
        if wants_scorecard:
            start_scorecard(store)
        overview(store, setup, filtered)

inspector.show_if_asked(store, selection)
