"""Library: which models, data and runs do I have?"""

import streamlit as st

from pages.components import layout
from pages.library.check_tab import check_tab
from pages.library.stored_tab import stored_tab

VIEWS = {"Add and check": check_tab, "Everything stored": stored_tab}

st.title("Library")
title, tab = layout.open_tab(VIEWS, key="library-tab")
with tab:
    VIEWS[title]()
