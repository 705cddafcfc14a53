"""Generator: what can a GAN find without seeds?"""

import streamlit as st

from fuzzlens.campaign.presets import fuzzgan_settings
from fuzzlens.generators.store import GeneratorStore
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.settings import bundled
from pages.components import layout, run_choice, starting
from pages.components.messages import explained, notes
from pages.generators.address import GeneratorAddress
from pages.generators.loading import load_explorer
from pages.generators.naked_eye import naked_eye_test
from pages.generators.playground import playground
from pages.generators.quality import quality
from pages.generators.train_tab import train_tab

TITLES = {"playground": "Playground", "game": "Naked-eye test", "quality": "Quality", "train": "Train"}

header = layout.row()
header.title("Generator", width="content")
address = GeneratorAddress.read()
source = address.run or next(iter(bundled.GENERATORS))
training = None if source in bundled.GENERATORS else run_choice.shown_run(address, GeneratorStore)
can_draw = training is None or training.product.exists()
first_view = "train" if training else "playground"
address = address.settle(run=source, view=address.view if address.view in TITLES else first_view)

with header:
    st.markdown("It draws new images from noise, for the model to misread.", width="stretch")
    labels = run_choice.generator_labels() | run_choice.run_labels(list_runs(GeneratorStore))
    address.select("run", "Generator", labels, width=340)
    start = layout.start_button("Start a campaign", help="Fuzz with this generator.", disabled=not can_draw)
if start:
    with explained():
        starting.start(fuzzgan_settings(source, load_explorer(source).settings))

with address.tabs("view", TITLES), explained():
    if address.view == "train":
        train_tab(training)
    elif not can_draw:
        st.info("This generator's training has not ended. It is under Train.")
    else:
        notes(load_explorer(source).warnings)
        if address.view == "playground":
            playground(address)
        else:
            (naked_eye_test if address.view == "game" else quality)(source)
