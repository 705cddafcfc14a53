"""Choosing a model, data or a referee: bundled, from the library, or by a name or path that the user types."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from fuzzlens import library
from fuzzlens.errors import SettingsError
from fuzzlens.paths import in_classroom
from fuzzlens.settings import bundled
from fuzzlens.settings.base import Settings
from fuzzlens.settings.model_and_data import ModelAndDataSettings
from pages.components import classroom
from pages.components.fields import Fields, help_of

MODEL_EXAMPLE, DATA_EXAMPLE = "timm:resnet18, or path/to/model.py:build", "path/to/folder, or a zip, CSV or npz"
OWN = "A name or a path…"
DETAILS = {"classes": "Class names", "size": "Image size", "normalise": "Normalisation"}
_HUB = {
    "timm:resnet18.a1_in1k": "ResNet-18 (a 47 MB download)",
    "timm:resnet50.a1_in1k": "ResNet-50 (a 102 MB download)",
}


def own_entries(kind: library.Kind) -> list[library.Entry]:
    return [
        entry for entry in library.entries(kind) if not in_classroom() or entry.owner == classroom.current_visitor()
    ]


def _titles(kind: library.Kind, others: Mapping[str, str]) -> dict[str, str]:
    """The user's own come first. A list's labels must differ, so a repeated name gets its id."""
    own = own_entries(kind)
    names = [*(entry.name for entry in own), *others.values()]
    titles = {
        each.source: each.name if names.count(each.name) == 1 else f"{each.name} ({each.folder.name})" for each in own
    }
    return {**titles, **others}


def known_models() -> dict[str, str]:
    return _titles(
        "model", {name: each.title for name, each in bundled.MODELS.items()} | ({} if in_classroom() else _HUB)
    )


def known_data() -> dict[str, str]:
    return _titles("data", bundled.DATA)


def follow_model(model_key: str, data_key: str) -> None:
    """When a bundled or offered model is chosen, choose the images that go with it."""
    if known := bundled.MODELS.get(name := st.session_state[model_key]):
        st.session_state[data_key] = f"{known.family}:test"
    elif name in _HUB:
        st.session_state[data_key] = "photos:sample"
    elif own := own_entries("data"):
        st.session_state[data_key] = next((each for each in own if each.mapping(name)), own[0]).source


def typed_path(text: str) -> str:
    return text.strip().strip('"')  # Windows' "Copy as path" adds the quotes


def source(fields: Fields, base: Settings, field: str, label: str, known: Mapping[str, str], example: str) -> str:
    value, options = getattr(base, field) or "", {**known, **({} if in_classroom() else {OWN: OWN})}
    place = list(options).index(value) if value in known else len(options) - 1
    chosen = st.selectbox(
        label, options, place, options.__getitem__, help=help_of(type(base), field), **fields.kept(field)
    )
    if chosen != OWN:
        return chosen
    start = "" if value in known else value
    return typed_path(
        st.text_input(f"{label}: name or path", start, placeholder=example, **fields.kept(f"{field}.path"))
    )


def data(fields: Fields, base: Settings, label: str = "Data") -> str:
    return source(fields, base, "data", label, known_data(), DATA_EXAMPLE)


def optional_data(fields: Fields, base: Settings, field: str, label: str) -> str | None:
    return source(fields, base, field, label, {"": "Automatic", **known_data()}, DATA_EXAMPLE) or None


def model(fields: Fields, base: ModelAndDataSettings) -> dict[str, Any]:
    return {"model": source(fields, base, "model", "Model", known_models(), MODEL_EXAMPLE)}


def details(fields: Fields, base: ModelAndDataSettings) -> dict[str, Any]:
    """What only a user's own model or labels need, folded away unless some of it is set."""
    texts = {} if in_classroom() else {"weights": "Checkpoint", **DETAILS, "referee_weights": "Referee's checkpoint"}
    lists = {"only_layers": ("Only these layers", "All"), "mapping": ("Label mapping", "cats=0")}
    used = any(getattr(base, field) for field in (*texts, *lists))
    with st.expander("Checkpoint, preprocessing, layers and labels", used, type="compact"):
        with st.container(horizontal=True):
            values: dict[str, Any] = {
                key: typed_path(fields.setting(base, key, text)) or None for key, text in texts.items()
            }
        with st.container(horizontal=True):
            return values | {key: fields.words(base, key, *words) for key, words in lists.items()}


def models(fields: Fields, base: Settings, field: str, label: str, placeholder: str) -> list[str]:
    known = {name: name for name in bundled.MODELS if not name.endswith("referee")}
    chosen, options = list(getattr(base, field)), _titles("model", known)
    typed = st.multiselect(
        label, list(dict.fromkeys([*options, *chosen])), chosen, lambda name: options.get(name, name),
        help=help_of(type(base), field), placeholder=placeholder, accept_new_options=not in_classroom(),
        **fields.kept(field),
    )  # fmt: skip
    return list(map(typed_path, typed))


def referee(fields: Fields, base: Settings) -> str:
    known = {"auto": "Automatic", "none": "None", **known_models()}
    return source(fields, base, "referee", "Referee", known, MODEL_EXAMPLE)


def require_typed(values: Mapping[str, Any]) -> None:
    for field in ("model", "data", "referee"):
        if values.get(field) == "":
            raise SettingsError(f"No {field} is given. Type its name or path, or choose one from the list.")
