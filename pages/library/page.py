"""Library: which models, data and runs do I have?"""

import streamlit as st

from fuzzlens.paths import in_classroom
from pages.components import layout
from pages.library.check_tab import check_tab
from pages.library.mutators_tab import mutators_tab
from pages.library.stored_tab import stored_tab

VIEWS = {"Add and check": check_tab, "Your mutators": mutators_tab, "Everything stored": stored_tab}
if in_classroom():
    del VIEWS["Your mutators"]  # it would run a visitor's code

st.title("Library")
title, tab = layout.open_tab(VIEWS, key="library-tab")
with tab:
    VIEWS[title]()
