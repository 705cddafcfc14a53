"""Audit: why does the model fail on unchanged images?"""

import streamlit as st

from fuzzlens.audits.store import AuditStore
from pages.audits.form import audit_form
from pages.audits.watch import watch
from pages.components.run_choice import current_run

audit = current_run(AuditStore)
if audit:
    watch(audit)
else:
    st.title("Why does it fail?")
    st.markdown(
        "An audit shows a model's real mistakes, and looks for their causes: a mark that it has learnt in place of the "
        "thing itself, wrong labels, copies of its training images, and groups of images on which it does worse."
    )
    with st.container(border=True):
        audit_form()
