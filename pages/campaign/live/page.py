"""Live: is it getting anywhere?"""

import streamlit as st

from fuzzlens.campaign.selection import Selection
from fuzzlens.runs import control
from fuzzlens.settings.files import to_toml
from pages.campaign.how_often import how_often, start_scorecard
from pages.campaign.inspector import dialog as inspector
from pages.campaign.judging import judge_button
from pages.campaign.live import neuron_dialog
from pages.campaign.live.results import results
from pages.components import layout, status
from pages.components.controls import run_controls
from pages.components.run_choice import current_campaign, run_picker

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
        st.code(store.settings.command(), "shell", wrap_lines=True)
    layout.download_button("Save as TOML", to_toml(store.settings), f"{store.id}.toml")

inspector.show_if_asked(store, Selection(order="newest"))
neuron_dialog.show_if_asked(store)
