"""Repair: can the findings fix the model?"""

import streamlit as st

from fuzzlens.runs import RepairStore
from pages.components import training
from pages.components.messages import empty_state
from pages.components.run_choice import current_run
from pages.repair.form import repair_form, repairable_campaigns
from pages.repair.results import results

st.title("Repair")
st.markdown("Retrain a copy of the model on its confirmed findings. The original is never changed.")

repair = current_run(RepairStore)
if repair:
    training.watch(repair, results)

campaigns = repairable_campaigns()
if campaigns:
    panel = st.expander("Start another repair") if repair else st.container(border=True)
    with panel:
        repair_form(campaigns)
elif not repair:
    empty_state("Nothing to repair yet", "A repair learns from a campaign's confirmed findings, so run one first.")
