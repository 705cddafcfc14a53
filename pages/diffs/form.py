"""Setting up a diff."""

from typing import Any

import streamlit as st

from fuzzlens.diffs.settings import MODEL_OPTIONS, NEW, DiffSettings
from fuzzlens.paths import in_classroom
from pages.components import source_options, sources, starting
from pages.components.fields import Fields, help_of
from pages.components.subjects import Subjects
from pages.components.titles import LABELS, PREPROCESSING, TITLES
from pages.diffs.address import DiffAddress
from pages.scorecards.form import ADVANCED, choose_conditions

_FIRST_OPTIONS = ("weights", "classes")  # the others are folded away
_EXAMPLE = "timm:resnet18, or path/to/model.py:build"


def diff_form(address: DiffAddress) -> None:
    """The address's model, if it names one, is the old one."""
    fields, base = Fields("diff"), DiffSettings()
    if address.model:
        subject = Subjects().get(address.model, address.data)
        subject.require_startable()
        fields, base = fields.under(str(subject.query)), DiffSettings.build(subject.values)
    values: dict[str, Any] = {}
    old_column, new_column = st.columns(2, gap="large")
    with old_column:
        values["model"] = sources.source(fields, base, "model", "Old model", sources.known_models(), _EXAMPLE)
        values |= _model_options(fields, base, prefix="", age="Old")
    with new_column:
        same = "Choose a model" if in_classroom() else "The same, with another checkpoint"
        known = {"": same, **sources.known_models()}
        values["new_model"] = sources.source(fields, base, "new_model", "New model", known, _EXAMPLE) or None
        values |= _model_options(fields, base, prefix=NEW, age="New")
    data_column, images_column, conditions_column = st.columns([2, 1, 2])
    with data_column:
        values["data"] = sources.data(fields, base, values["model"])
    with images_column:
        values["images"] = fields.setting(base, "images", "Images")
    with conditions_column:
        values["conditions"] = choose_conditions(fields, base)
        if st.checkbox("The clean images alone", **fields.persistent("clean_alone")):
            values["conditions"] = []
    with st.expander("Labels, tolerance and advanced settings", type="compact"):
        values |= source_options.row(fields, base, LABELS)
        values["mapping"] = fields.words(base, "mapping", "Label mapping", placeholder="cats=0")
        values |= fields.row(base, {"tolerance": "Tolerance", **ADVANCED})
    starting.submit_button("Compare models", DiffSettings, values)


def _model_options(fields: Fields, base: DiffSettings, prefix: str, age: str) -> dict[str, Any]:
    """One model's checkpoint, class names and preprocessing. A classroom's visitors may give none of them."""
    if in_classroom():
        return {}
    placeholders = {"weights": "path/to/best.pth", "classes": "As for the old model" if prefix else "cat,dog"}
    values = {}
    with st.container(horizontal=True):
        for key in _FIRST_OPTIONS:
            field = prefix + key
            label = f"{age} {TITLES[key].lower()}"
            hint = help_of(DiffSettings, field)
            given = str(getattr(base, field) or "")
            text = st.text_input(label, given, placeholder=placeholders[key], help=hint, **fields.persistent(field))
            values[field] = sources.typed_path(text) or None
    with st.expander("Preprocessing, if it is not the old model's" if prefix else "Preprocessing", type="compact"):
        others = [key for key in MODEL_OPTIONS if key in TITLES and key not in _FIRST_OPTIONS]
        first = [key for key in others if key in PREPROCESSING]
        for keys in (first, [key for key in others if key not in first]):
            values |= source_options.row(fields, base, {prefix + key: TITLES[key] for key in keys})
    return values
