"""Audit: why does the model fail on unchanged images?"""

from fuzzlens.audits.store import AuditStore
from pages.audits.address import AuditAddress
from pages.audits.form import audit_form
from pages.audits.watch import watch
from pages.components import run_choice, subjects
from pages.components.messages import empty_state

address = AuditAddress.read()
if address.model and not address.run:
    audit_form(subjects.heading("Why does it fail?", address.settle()))
elif audit := run_choice.shown_run(address, AuditStore):
    watch(address, audit)
else:
    empty_state("No audits yet", "An audit seeks the causes of a model's real mistakes.", "Choose a model", "models")
