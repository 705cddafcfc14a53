"""Generator: what can a GAN find without seeds?"""

import streamlit as st

from fuzzlens.campaign.presets import fuzzgan_settings
from fuzzlens.generators.store import GeneratorStore
from fuzzlens.runs.catalogue import list_runs
from pages.components import classroom, layout, starting
from pages.components.messages import explained, notes
from pages.components.run_choice import generator_labels
from pages.generators.loading import load_explorer
from pages.generators.naked_eye import naked_eye_test
from pages.generators.playground import playground
from pages.generators.quality import quality
from pages.generators.train_tab import train_tab

VIEWS_OF_A_GENERATOR = {"Playground": playground, "Naked-eye test": naked_eye_test, "Quality": quality}
TRAIN = "Train"
TAB_KEY = "generator-tab"

# A generator that the user has just trained is the one that they mean, until they choose another.
trained = [store.id for store in list_runs(GeneratorStore) if store.product.exists() and classroom.owns(store)]
not_seen_before = [run_id for run_id in trained if run_id not in st.session_state.get("trained-generators", ())]
if not_seen_before:
    st.session_state["generator"] = not_seen_before[0]
st.session_state["trained-generators"] = trained

with layout.row():
    st.title("Generator", width="stretch")
    source = layout.select("Generator", generator_labels(), key="generator", persist_state="session", width=340)
    start = layout.start_button("Start a campaign", help="Fuzz with this generator.")
st.markdown("A generator draws new images from noise, each aimed at one neuron and made for the model to misread.")
if start:
    with explained():
        starting.start(fuzzgan_settings(source, load_explorer(source).settings))

# A link to a training, or the start of one, opens the tab that shows it.
training_id = st.query_params.get("run")
if training_id and (starting.was_just_started(training_id) or TAB_KEY not in st.session_state):
    st.session_state[TAB_KEY] = TRAIN

title, tab = layout.open_tab([*VIEWS_OF_A_GENERATOR, TRAIN], key=TAB_KEY)
with tab, explained():
    if title == TRAIN:
        train_tab()
    else:
        notes(load_explorer(source).warnings)
        VIEWS_OF_A_GENERATOR[title](source)
