"""Choosing a model, data or a referee: a bundled name, or a path that the user types."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from fuzzlens.errors import SettingsError
from fuzzlens.settings import CampaignSettings, bundled
from fuzzlens.settings.base import Settings
from fuzzlens.settings.generator import GeneratorSettings
from pages.widgets.fields import Fields, help_of

MODEL_EXAMPLE, DATA_EXAMPLE = "path/to/model.py:build_model", "path/to/images.npz"
_OWN = "Your own file…"
_MODELS = {name: model.title for name, model in bundled.MODELS.items()}


def source(fields: Fields, base: Settings, field: str, label: str, known: Mapping[str, str], example: str) -> str:
    value, options = getattr(base, field) or "", {**known, _OWN: _OWN}
    place = list(options).index(value if value in known else _OWN)
    chosen = st.selectbox(
        label, options, place, options.__getitem__, help=help_of(type(base), field), **fields.kept(field)
    )
    if chosen != _OWN:
        return chosen
    start = "" if value in known else value
    typed = st.text_input(f"{label} file", start, placeholder=example, **fields.kept(f"{field}.path"))
    return typed.strip().strip('"')  # Windows' "Copy as path" adds the quotes


def model_and_weights(fields: Fields, base: CampaignSettings | GeneratorSettings) -> dict[str, Any]:
    model = source(fields, base, "model", "Model", _MODELS, MODEL_EXAMPLE)
    if model in _MODELS and not base.weights:
        return {"model": model}
    return {"model": model, "weights": fields.setting(base, "weights", "Weights file (optional)").strip('"') or None}


def models(fields: Fields, base: Settings, field: str, label: str, placeholder: str) -> list[str]:
    chosen = list(getattr(base, field))
    options = list(dict.fromkeys([*(name for name in _MODELS if not name.endswith("referee")), *chosen]))
    hint = f"{help_of(type(base), field)} For your own, type {MODEL_EXAMPLE}."
    typed = st.multiselect(
        label, options, chosen, help=hint, placeholder=placeholder, accept_new_options=True, **fields.kept(field)
    )
    return [each.strip().strip('"') for each in typed]


def referee(fields: Fields, base: Settings) -> str:
    return source(fields, base, "referee", "Referee", {"auto": "Automatic", "none": "None", **_MODELS}, MODEL_EXAMPLE)


def require_typed(values: Mapping[str, Any]) -> None:
    for field in ("model", "data", "referee"):
        if values.get(field) == "":
            raise SettingsError(f"No {field} is given. Type its file's path, or choose a bundled one.")
