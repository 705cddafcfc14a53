"""Choosing a model, data or a referee: bundled, from the library, or by a name or path that the user types."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from fuzzlens import library
from fuzzlens.paths import in_classroom
from fuzzlens.settings import bundled
from fuzzlens.settings.base import Settings
from fuzzlens.settings.model_and_data import ModelAndDataSettings
from pages.components import classroom
from pages.components.fields import Fields, help_of

DATA_EXAMPLE = "path/to/folder, or a zip, CSV or npz"
DETAIL_LABELS = {"classes": "Class names", "size": "Image size", "normalise": "Normalisation"}
HUB_MODELS = {
    "timm:resnet18.a1_in1k": "ResNet-18 (a 47 MB download)",
    "timm:resnet50.a1_in1k": "ResNet-50 (a 102 MB download)",
}
_MODEL_EXAMPLE = "timm:resnet18, or path/to/model.py:build"
_TYPED = "A name or a path…"


def own_entries(kind: library.Kind) -> list[library.Entry]:
    """The library's entries; in a classroom, only the visitor's own."""
    if not in_classroom():
        return library.entries(kind)
    visitor = classroom.current_visitor()
    return [entry for entry in library.entries(kind) if entry.owner == visitor]


def _with_own_entries(kind: library.Kind, others: Mapping[str, str]) -> dict[str, str]:
    """Titles by source, the user's own first. The titles in a list must differ, so a repeated name gets its id."""
    entries = own_entries(kind)
    names = [entry.name for entry in entries] + list(others.values())
    titles = {}
    for entry in entries:
        is_unique = names.count(entry.name) == 1
        titles[entry.source] = entry.name if is_unique else f"{entry.name} ({entry.folder.name})"
    return {**titles, **others}


def known_models() -> dict[str, str]:
    titles = {name: model.title for name, model in bundled.MODELS.items()}
    if not in_classroom():
        titles |= HUB_MODELS
    return _with_own_entries("model", titles)


def known_data() -> dict[str, str]:
    return _with_own_entries("data", bundled.DATA)


def known_referees() -> dict[str, str]:
    return {"auto": "Automatic", "none": "None", **known_models()}


def typed_path(text: str) -> str:
    return text.strip().strip('"')  # Windows' "Copy as path" adds the quotes


def source(fields: Fields, base: Settings, field: str, label: str, known: Mapping[str, str], example: str) -> str:
    """A select box of the `known` sources. Outside a classroom, its last option opens a box for typing any other."""
    value = getattr(base, field) or ""
    titles = dict(known)
    if not in_classroom():
        titles[_TYPED] = _TYPED
    index = list(titles).index(value) if value in known else len(titles) - 1
    hint = help_of(type(base), field)
    chosen = st.selectbox(label, titles, index, titles.__getitem__, help=hint, **fields.persistent(field))
    if chosen != _TYPED:
        return chosen
    start = "" if value in known else value
    typed = st.text_input(f"{label}: name or path", start, placeholder=example, **fields.persistent(f"{field}.path"))
    return typed_path(typed)


def model(fields: Fields, base: Settings) -> str:
    return source(fields, base, "model", "Model", known_models(), _MODEL_EXAMPLE)


def referee(fields: Fields, base: Settings) -> str:
    return source(fields, base, "referee", "Referee", known_referees(), _MODEL_EXAMPLE)


def data(fields: Fields, base: Settings, label: str = "Data") -> str:
    return source(fields, base, "data", label, known_data(), DATA_EXAMPLE)


def optional_data(fields: Fields, base: Settings, field: str, label: str) -> str | None:
    return source(fields, base, field, label, {"": "Automatic", **known_data()}, DATA_EXAMPLE) or None


def models(fields: Fields, base: Settings, field: str, label: str, placeholder: str) -> list[str]:
    """Any number of models, chosen or typed."""
    titles = _with_own_entries("model", {name: name for name in bundled.MODELS if not name.endswith("referee")})
    given = list(getattr(base, field))
    chosen = st.multiselect(
        label,
        list(dict.fromkeys([*titles, *given])),
        default=given,
        format_func=lambda name: titles.get(name, name),
        help=help_of(type(base), field),
        placeholder=placeholder,
        accept_new_options=not in_classroom(),
        **fields.persistent(field),
    )
    return [typed_path(name) for name in chosen]


def details(fields: Fields, base: ModelAndDataSettings) -> dict[str, Any]:
    """The settings that only a user's own model or labels need, folded away unless one of them is set."""
    labels = {}
    if not in_classroom():
        labels = {"weights": "Checkpoint", **DETAIL_LABELS, "referee_weights": "Referee's checkpoint"}
    any_is_set = any(getattr(base, field) for field in (*labels, "only_layers", "mapping"))
    with st.expander("Checkpoint, preprocessing, layers and labels", any_is_set, type="compact"):
        values: dict[str, Any] = {field: typed_path(text) or None for field, text in fields.row(base, labels).items()}
        with st.container(horizontal=True):
            values["only_layers"] = fields.words(base, "only_layers", "Only these layers", placeholder="All")
            values["mapping"] = fields.words(base, "mapping", "Label mapping", placeholder="cats=0")
    return values
