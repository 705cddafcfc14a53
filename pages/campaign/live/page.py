"""Live: is it getting anywhere?"""

import streamlit as st

from fuzzlens.campaign.results import advice
from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.runs import control
from fuzzlens.settings.files import to_toml
from fuzzlens.text import plural
from pages.campaign.address import LiveAddress
from pages.campaign.how_often import how_often
from pages.campaign.inspector import dialog as inspector
from pages.campaign.judging import judge_button
from pages.campaign.live import neuron_dialog
from pages.campaign.live.results import results
from pages.campaign.main_weaknesses import measure_button
from pages.components import layout, run_choice, status
from pages.components.controls import run_controls
from pages.components.messages import empty_state

header = layout.row()
header.title("Live", width="content")
address = LiveAddress.read()
store = run_choice.shown_run(address, CampaignStore)
if store is None:
    empty_state("No runs yet", "Start a campaign, and its coverage curves and findings grow here.")
address = address.settle(run=store.id)
state = control.status(store).state
with header:
    if (setup := store.setup()) and (count := len(advice(store, store.progress(), setup))):
        st.markdown(f":orange-badge[:material/lightbulb: {plural(count, 'note')} below]", width="content")
    status.badge(state)
    how_often(store)
    run_choice.picker(address, CampaignStore)
    run_controls(store, state)
    judge_button(store)
    measure_button(store)

results(address, store, state)

with st.expander("This run's settings"):
    if not store.settings.in_memory:
        st.code(store.settings.command(), "shell", wrap_lines=True)
    layout.download_button("Save as TOML", to_toml(store.settings), f"{store.id}.toml")

inspector.show_if_asked(address, store, address.listed(store, Selection(order="newest")))
neuron_dialog.show_if_asked(address, store)
