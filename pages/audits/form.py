"""Setting up an audit."""

from typing import Any

import streamlit as st

from fuzzlens.audits.settings import AuditSettings
from pages.components import source_options, sources, starting
from pages.components.fields import Fields


def audit_form() -> None:
    fields = Fields("audit")
    base = AuditSettings()
    values: dict[str, Any] = {}
    model_column, data_column, training_column, referee_column = st.columns(4)
    with model_column:
        values["model"] = sources.model(fields, base)
    with data_column:
        values["data"] = sources.data(fields, base, values["model"])
    with training_column:
        values["train_data"] = sources.optional_data(fields, base, "train_data", "Training images", "None")
    with referee_column:
        values["referee"] = sources.referee(fields, base)
    values |= source_options.details(fields, base, without=base.unused)
    starting.submit_button("Start audit", AuditSettings, values)


@st.dialog("New audit", width="large")
def audit_dialog() -> None:
    audit_form()
