"""A generator with its model and data, loaded once for all visitors."""

from typing import TYPE_CHECKING

import streamlit as st

if TYPE_CHECKING:
    from fuzzlens.generators.explorer import GeneratorExplorer


@st.cache_resource(max_entries=2, show_spinner="Loading the generator…")
def load_explorer(source: str) -> "GeneratorExplorer":
    from fuzzlens.generators.explorer import GeneratorExplorer

    return GeneratorExplorer(source)
