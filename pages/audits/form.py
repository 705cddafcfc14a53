"""Setting up an audit."""

import streamlit as st

from fuzzlens.audits.settings import AuditSettings
from pages.components import sources, starting
from pages.components.fields import Fields
from pages.components.subjects import Subject


def audit_form(subject: Subject) -> None:
    fields = Fields(f"audit.{subject.query}")
    base = AuditSettings()
    values = dict(subject.values)
    with st.container(border=True):
        training_column, referee_column = st.columns(2)
        with training_column:
            values["train_data"] = sources.optional_data(fields, base, "train_data", "Training images", "None")
        with referee_column:
            values["referee"] = sources.referee(fields, base)
        starting.submit_button("Start audit", AuditSettings, values)
