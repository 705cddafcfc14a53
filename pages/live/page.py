"""Live: is it getting anywhere?"""

import streamlit as st

from fuzzlens.presentation.command import to_command
from fuzzlens.runs import Selection, control
from fuzzlens.settings.files import to_toml
from pages.components import inspector, layout, status
from pages.components.controls import run_controls
from pages.components.how_often import how_often, start_scorecard
from pages.components.judging import judge_button
from pages.components.run_choice import current_campaign, run_picker
from pages.live import neuron_dialog
from pages.live.results import results

header = layout.row()
header.title("Live", width="content")
store = current_campaign(if_none="Start a campaign, and its coverage curves and findings grow here.")
state = control.status(store).state
with header:
    status.badge(state)
    wants_scorecard = how_often(store)
    run_picker(store)
    run_controls(store, state)
    judge_button(store)

if wants_scorecard:
    start_scorecard(store)
results(store, state)

with st.expander("This run's settings"):
    if not store.settings.in_memory:
        st.code(to_command(store.settings), "shell", wrap_lines=True)
    layout.download_button("Save as TOML", to_toml(store.settings), f"{store.id}.toml")

inspector.show_if_asked(store, Selection(order="newest"))
neuron_dialog.show_if_asked(store)
