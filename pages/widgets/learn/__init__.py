"""The Learn page's tabs."""

from typing import TYPE_CHECKING

import streamlit as st

if TYPE_CHECKING:
    from fuzzlens.teaching.lab import Lab


@st.cache_resource(max_entries=3, show_spinner="Loading the model…")
def open_lab(model: str, data: str) -> "Lab":
    from fuzzlens.teaching.lab import Lab

    return Lab({"model": model, "data": data})
