"""The fields that say how a user's own model is fed and how their labels are found."""

from collections.abc import Collection, Mapping
from typing import Any

import streamlit as st

from fuzzlens.paths import in_classroom
from fuzzlens.settings.base import Settings
from fuzzlens.settings.model_and_data import ModelAndDataSettings
from pages.components.fields import Fields
from pages.components.sources import typed_path
from pages.components.titles import CHECKPOINT, LABELS, OUTPUT, PREPROCESSING, REFEREE, TITLES


def row(fields: Fields, base: Settings, labels: Mapping[str, str]) -> dict[str, Any]:
    """Fields side by side. One that is left empty gives None."""
    return {field: typed_path(text or "") or None for field, text in fields.row(base, labels).items()}


def details(fields: Fields, base: ModelAndDataSettings, without: Collection[str] = ()) -> dict[str, Any]:
    """All these fields but those `without`, folded away unless one of them is set."""
    rows = [LABELS] if in_classroom() else [CHECKPOINT | OUTPUT, PREPROCESSING, REFEREE, LABELS]
    rows = [{field: label for field, label in labels.items() if field not in without} for labels in rows]
    any_is_set = any(getattr(base, field) for field in (*TITLES, "only_layers", "mapping"))
    values: dict[str, Any] = {}
    with st.expander("Checkpoint, preprocessing, layers and labels", any_is_set, type="compact"):
        for labels in filter(None, rows):
            values |= row(fields, base, labels)
        with st.container(horizontal=True):
            if "only_layers" not in without:
                values["only_layers"] = fields.words(base, "only_layers", "Only these layers", placeholder="All")
            values["mapping"] = fields.words(base, "mapping", "Label mapping", placeholder="cats=0")
    return values
