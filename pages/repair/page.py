"""Repair: can the findings fix the model?"""

import streamlit as st

from fuzzlens.repair.summary import RepairSubject, why_nothing_to_repair
from fuzzlens.runs import CampaignStore, RepairStore, list_runs
from pages.components import training
from pages.components.messages import as_text, empty_state
from pages.components.run_choice import current_run
from pages.repair.form import repair_form, repairable_campaigns
from pages.repair.results import results

st.title("Repair")

repair = current_run(RepairStore)
introduction = "Retrain a copy of the model on its confirmed findings."
if repair:
    introduction = RepairSubject.of_repair(repair).sentence
st.markdown(as_text(f"{introduction} The original is never changed."))
if repair:
    training.watch(repair, results)

campaigns = repairable_campaigns()
if campaigns:
    panel = st.expander("Start another repair") if repair else st.container(border=True)
    with panel:
        repair_form(campaigns)
elif not repair:
    empty_state("No confirmed findings to learn from", as_text(why_nothing_to_repair(list_runs(CampaignStore))))
