"""Compare: which criterion or strategy works best?"""

import streamlit as st

from pages.compare.overlay import overlay_view
from pages.compare.studies import studies_view
from pages.components import layout

STUDIES = "Studies"
OVERLAY = "Overlay runs"

header = layout.row()
with header:
    st.title("Compare", width="content")
    st.session_state.setdefault("compare-view", OVERLAY if "runs" in st.query_params else STUDIES)
    view = st.segmented_control(
        "View", [STUDIES, OVERLAY], required=True, key="compare-view", label_visibility="collapsed"
    )
    st.space("stretch")

# Each view takes the other's parameter out of the URL, so that a link opens what is shown.
if view == OVERLAY:
    st.query_params.pop("run", None)
    overlay_view()
else:
    st.query_params.pop("runs", None)
    studies_view(header)
