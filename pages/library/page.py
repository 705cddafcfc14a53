"""Library: which models, data and runs do I have?"""

import streamlit as st

from pages.library.check_tab import check_tab
from pages.library.stored_tab import shelves_tab

st.title("Library")
check, shelves = st.tabs(["Add and check", "Everything stored"], key="shelf", on_change="rerun")
for tab, view in ((check, check_tab), (shelves, shelves_tab)):
    if tab.open:
        with tab:
            view()
