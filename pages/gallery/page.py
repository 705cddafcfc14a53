"""Gallery: what broke, and is it real?"""

import streamlit as st

from fuzzlens.runs import Selection
from pages.components import inspector, layout
from pages.components.run_choice import current_campaign, run_picker
from pages.gallery import filters, header
from pages.gallery.grid import grid, no_findings
from pages.gallery.overview import overview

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
    selection = filters.filter_row(store, setup)
    count = store.findings.count(selection)
    left, right = st.columns([35, 65], gap="medium")
    # The grid is drawn first, since it is what the user is waiting for.
    with right:
        grid(store, setup, selection, count)
    with top:
        header.headline(store)
        header.refresh_button(store)
        run_picker(store)
        header.export_menu(store, selection, count)
    with left:
        overview(store, setup, selection)

inspector.show_if_asked(store, selection)
