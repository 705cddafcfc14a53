"""The form that corrects how the chosen model is fed and how the chosen images are read."""

from typing import Any

import streamlit as st

from fuzzlens import library
from fuzzlens.paths import in_classroom
from fuzzlens.settings import bundled
from fuzzlens.settings.model_and_data import ModelAndDataSettings
from pages.components import source_options
from pages.components.fields import Fields
from pages.components.messages import as_text, explained
from pages.components.subjects import Subject
from pages.components.titles import LABELS, OUTPUT, PREPROCESSING, TITLES
from pages.models import corrections

_OF_MODEL = {"weights_entry": TITLES["weights_entry"], **PREPROCESSING}


def editor(subject: Subject, *, expanded: bool) -> None:
    """It is drawn even when the health check fails, since these fields are often the remedy."""
    model, data = subject.values["model"], subject.values["data"]
    rows = [] if in_classroom() else [_OF_MODEL, {"classes": TITLES["classes"], **OUTPUT}]
    if data not in bundled.DATA:
        rows.append(LABELS)
    if not rows:
        return
    current = _current_settings(subject)
    # The widgets start afresh whenever the stored values change, as a button of the health check can make them.
    fields = Fields(f"reading-{model}-{data}-{current.plain()}", is_kept=False)
    with (
        st.expander("Correct how the model is fed and the labels are found", expanded),
        st.form("reading", border=False),
    ):
        values: dict[str, Any] = {}
        for labels in rows:
            values |= source_options.row(fields, current, labels)
        if data not in bundled.DATA:
            with explained():
                st.caption(_choices(data))
        if st.form_submit_button("Save and check again"):
            with explained():
                checked = ModelAndDataSettings.build(values)
                corrections.correct(subject, {field: getattr(checked, field) for field in values})
                st.rerun()


def _current_settings(subject: Subject) -> ModelAndDataSettings:
    values = dict(subject.values)
    for entry in (library.find("model", values["model"]), library.find("data", values["data"])):
        if entry:
            values |= entry.values
    return ModelAndDataSettings.build({field: values[field] for field in TITLES if field in values})


@st.cache_data(max_entries=8, ttl=60, show_spinner=False)
def _choices(data: str) -> str:
    """Markdown that lists the splits, tables and columns that the images come with."""
    from fuzzlens.data.contents import list_contents

    contents = list_contents(data)
    sentences = []
    if contents.splits:
        sentences.append(f"Splits: {', '.join(contents.splits)}.")
    if contents.arrays:
        sentences.append(f"Arrays: {', '.join(contents.arrays)}.")
    for table, columns in contents.tables.items():
        sentences.append(f"{table} has the columns {', '.join(columns)}." if columns else f"{table} may hold labels.")
    return as_text(" ".join(sentences))
