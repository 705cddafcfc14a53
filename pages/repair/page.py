"""Repair: can retraining fix what broke the model?"""

import streamlit as st

from fuzzlens.repair.sources import RepairSubject, list_sources, why_nothing_to_repair
from fuzzlens.repair.store import RepairStore
from pages.components.messages import as_text, empty_state
from pages.components.run_choice import current_run
from pages.repair.form import repair_form, usable_runs
from pages.repair.watch import watch

st.title("Repair")

# A link that names a run to learn from asks for the form, and not for the last repair.
is_for_form = "source" in st.query_params and "run" not in st.query_params
repair = None if is_for_form else current_run(RepairStore)
introduction = "Retrain a copy of the model against what broke it, and compare it with controls on held-out images."
if repair:
    introduction = RepairSubject.of_repair(repair).sentence(repair.settings)
st.markdown(as_text(f"{introduction} The original is never changed."))
if repair:
    watch(repair)

runs = usable_runs()
if runs:
    panel = st.expander("Start another repair") if repair else st.container(border=True)
    with panel:
        repair_form(runs)
elif not repair:
    empty_state("Nothing to learn from yet", as_text(why_nothing_to_repair(list_sources())))
