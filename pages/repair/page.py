"""Repair: can retraining fix what broke the model?"""

import streamlit as st

from fuzzlens.repair.sources import RepairSubject
from fuzzlens.repair.store import RepairStore
from pages.components import layout, navigation, run_choice, subjects, watching
from pages.components.messages import as_text
from pages.repair.address import RepairAddress
from pages.repair.form import repair_form
from pages.repair.watch import watch

header = layout.row()
header.title("Repair", width="content")
address = RepairAddress.read()
is_for_form = (address.source or address.new) and not address.run
repair = None if is_for_form else run_choice.shown_run(address, RepairStore)
if repair:
    address = address.settle(run=repair.id, source=(), new=False)
    with header:
        subjects.link_to_model(repair)
        watching.header(repair)
        navigation.link("repair", "New", ":material/add:", source=repair.settings.runs)
    st.markdown(as_text(RepairSubject.of_repair(repair).sentence(repair.settings)))
    watch(address, repair)
else:
    st.markdown("Retrain a copy of the model against what broke it, and compare it with controls on held-out images.")
    repair_form(address)
