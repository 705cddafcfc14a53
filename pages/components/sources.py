"""Choosing a model, data or a referee: bundled, from the library, or by a name or path that the user types."""

from collections.abc import Mapping

import streamlit as st

from fuzzlens import library
from fuzzlens.paths import in_classroom
from fuzzlens.settings import bundled
from fuzzlens.settings.base import Settings
from fuzzlens.settings.referee import DEFAULT_BACKBONE_MEGABYTES, LEARN
from pages.components import classroom, drafts
from pages.components.fields import Fields, help_of

DATA_EXAMPLE = "path/to/folder, or a zip, CSV or npz"
HUB_MODELS = {
    "timm:resnet18.a1_in1k": "ResNet-18 (a 47 MB download)",
    "timm:resnet50.a1_in1k": "ResNet-50 (a 102 MB download)",
    "timm:vgg16.tv_in1k": "VGG-16 (a 553 MB download)",
}
LEARNT_REFEREE = {LEARN: f"Learnt from the images (an {DEFAULT_BACKBONE_MEGABYTES} MB download)"}
_MODEL_EXAMPLE = "timm:resnet18, hf:NAME, model.onnx or model.py:build"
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


def own_mutators() -> dict[str, str]:
    """The names of the library's mutators, by their `file.py:function`. Nothing is run to list them."""
    titles = _with_own_entries("mutator", {})
    return {entry.settings["mutator"]: titles[entry.source] for entry in own_entries("mutator")}


def known_referees(*, can_learn: bool = False) -> dict[str, str]:
    learnt = LEARNT_REFEREE if can_learn and not in_classroom() else {}
    return {"auto": "Automatic", **learnt, "none": "None", **known_models()}


def typed_path(text: str) -> str:
    return text.strip().strip('"')  # Windows' "Copy as path" adds the quotes


def source(fields: Fields, base: Settings, field: str, label: str, known: Mapping[str, str], example: str) -> str:
    """A select box of the `known` sources. Outside a classroom, its last option opens a box for typing any other."""
    value = getattr(base, field) or ""
    titles = dict(known)
    if not in_classroom():
        titles[_TYPED] = _TYPED
    index = list(titles).index(value) if value in known else len(titles) - 1
    titles = fields.with_entered(field, titles)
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
    known = known_referees(can_learn=not getattr(base, "why_no_learnt_referee", ""))
    return source(fields, base, "referee", "Referee", known, _MODEL_EXAMPLE)


def data(fields: Fields, base: Settings, model: str, label: str = "Data") -> str:
    """The data. When another `model` is chosen, bundled data that does not suit it gives way to data that does."""
    model_key = fields.key("model-of-data")
    if st.session_state.get(model_key, model) != model:
        chosen = st.session_state.get(fields.key("data"), dict(base)["data"])
        if chosen in bundled.DATA and (suited := data_for(model, split=chosen.partition(":")[2])):
            drafts.put(fields.key("data"), suited)
    st.session_state[model_key] = model
    return source(fields, base, "data", label, known_data(), DATA_EXAMPLE)


def data_for(model: str, split: str = "test") -> str | None:
    """The images that go with a model. For a user's own, those are the first whose labels are mapped to it."""
    if model in bundled.MODELS:
        return f"{bundled.MODELS[model].family}:{'train' if split == 'train' else 'test'}"
    if model in HUB_MODELS:
        return "photos:sample"
    entries = own_entries("data")
    if not entries or not model.startswith(library.PREFIX):
        return None
    mapped = (entry for entry in entries if entry.mapping(model))
    return next(mapped, entries[0]).source


def optional_data(fields: Fields, base: Settings, field: str, label: str, if_none: str = "Automatic") -> str | None:
    return source(fields, base, field, label, {"": if_none, **known_data()}, DATA_EXAMPLE) or None


def models(fields: Fields, base: Settings, field: str, label: str, placeholder: str) -> list[str]:
    """Any number of models, chosen or typed."""
    titles = _with_own_entries(
        "model", {name: name for name, known in bundled.MODELS.items() if known.role == "subject"}
    )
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
