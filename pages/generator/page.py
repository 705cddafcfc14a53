"""Generator: what can a GAN find without seeds?"""

import streamlit as st

from fuzzlens.errors import FuzzLensError
from fuzzlens.settings.files import fuzzgan_settings
from pages.components import runs, status
from pages.components.frame import as_text
from pages.generator import explorer
from pages.generator.train_tab import training_tab

VIEWS = {
    "Playground": explorer.playground,
    "Naked-eye test": explorer.naked_eye_test,
    "Quality": explorer.quality_card,
}

with st.container(horizontal=True, vertical_alignment="center"):
    st.title("Generator", width="stretch")
    options = runs.generators()
    source = st.selectbox(
        "Generator", options, format_func=options.__getitem__, key="generator", persist_state="session",
        label_visibility="collapsed", width=340,
    )  # fmt: skip
    fuzz = st.button("Start a campaign", type="primary", icon=":material/play_arrow:", help="Fuzz with this generator.")
st.markdown("A generator draws new images from noise, each aimed at one neuron and made for the model to misread.")
if fuzz:
    runs.start(fuzzgan_settings(source, explorer.open_studio(source).settings))

if st.session_state.pop("show-training", False) or ("view" not in st.session_state and "run" in st.query_params):
    st.session_state["view"] = "Train"
*tabs, train = st.tabs([*VIEWS, "Train"], key="view", on_change="rerun")
for tab, view in zip(tabs, VIEWS.values(), strict=True):
    if tab.open:
        with tab:
            try:
                status.notes(explorer.open_studio(source).warnings)
                view(source)
            except FuzzLensError as error:
                st.error(as_text(str(error)), icon=":material/error:")
if train.open:
    with train:
        training_tab()
