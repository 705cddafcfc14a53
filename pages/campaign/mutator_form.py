"""A row per mutator: its switch, its sliders, and what they do to real seeds."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import streamlit as st

from fuzzlens import library
from fuzzlens.errors import FuzzLensError
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.constraints import ConstraintSettings
from fuzzlens.settings.mutators import MutatorSettings
from pages.components import markup
from pages.components.fields import Fields
from pages.components.frame import as_text

if TYPE_CHECKING:
    from fuzzlens.campaign.preview import Preview, Previewer

_SHOWN = 7
_KINDS = {"pixel": "blue", "geometric": "green", "condition": "orange", "gradient": "violet"}
_SUBJECT = ("model", "weights", "classes", "size", "normalise", "data", "mapping")
Sources = tuple[tuple[str, Any, float], ...]


def mutator_form(fields: Fields, base: CampaignSettings, values: Mapping[str, Any], *, visible: bool) -> list[Any]:
    """The chosen mutators' tables. Previews need torch, so they wait until the form is `visible`."""
    st.caption(
        "Each input is an image with one of these applied. A parameter is one value, or is drawn for each image from "
        "a range or a list. A chain of mutations takes at most one geometric step."
    )
    sources = _stamped(values)
    with st.container():
        previewing = visible and _can_preview(sources, values["constraint"])
    given = {mutator.name: mutator for mutator in base.mutators}
    chosen = {}
    for name, member in MutatorSettings.members.items():
        switch, sliders, strip = st.container(border=True).columns([24, 42, 34], gap="medium")
        label = f"**{member.title}** :{_KINDS[member.kind]}-badge[{member.kind}]"
        on = switch.toggle(label, name in given, **fields.kept(f"use.{name}"))
        (switch if on else sliders).caption(member.summary())
        if not on:
            continue
        with sliders.container(gap="xsmall"):
            chosen[name] = fields.parameters(given.get(name) or member())
        if previewing:
            with strip:
                _strip(sources, chosen[name], values["constraint"])
    # The order of the mutators feeds the random draws, so a loaded file keeps its own.
    return [chosen[name] for name in dict.fromkeys([*given, *chosen]) if name in chosen]


def _stamped(values: Mapping[str, Any]) -> Sources:
    """What names the model and the data, each with its file's time of change, so that an edit refreshes previews."""

    def changed(key: str, source: Any) -> float:
        try:
            entry = library.find("data" if key == "data" else "model", source)
            return (
                (entry.folder if entry else Path(source.rpartition(":")[0] if ".py:" in source else source))
                .stat()
                .st_mtime
            )
        except (OSError, ValueError, AttributeError):
            return 0

    named = {key: values[key] for key in _SUBJECT if values.get(key) is not None}
    return tuple((key, each, changed(key, each)) for key, each in named.items())


def _can_preview(sources: Sources, constraint: Any) -> bool:
    try:
        ConstraintSettings.parse(constraint)
        _previewer(sources)
    except FuzzLensError as error:
        st.warning(as_text(f"No previews. {error}"))
        return False
    return True


@st.cache_resource(max_entries=2, show_spinner="Loading the model for the previews…")
def _previewer(sources: Sources) -> "Previewer":
    from fuzzlens.campaign.preview import Previewer

    return Previewer({key: value for key, value, _ in sources})


@st.cache_data(max_entries=64, show_spinner=False)
def _preview(sources: Sources, mutator: str, constraint: str) -> "Preview":
    return _previewer(sources).preview(MutatorSettings.parse(mutator), ConstraintSettings.parse(constraint))


def _strip(sources: Sources, mutator: Any, constraint: Any) -> None:
    try:
        preview = _preview(
            sources, MutatorSettings.parse(mutator).spelling, ConstraintSettings.parse(constraint).spelling
        )
    except FuzzLensError as error:
        st.error(as_text(str(error)))
        return
    shown = range(min(_SHOWN, len(preview.before)))
    names = _previewer(sources).class_names
    rows = {
        "before": [markup.image(preview.before[i], f"A seed of class {names[preview.labels[i]]}", 96) for i in shown],
        "after": [markup.image(preview.after[i], f"The same seed after {mutator['name']}", 96) for i in shown],
        "read as": [_reading(preview, i, names) for i in shown],
    }
    gap = "<span></span>" * (_SHOWN - len(shown))
    cells = "".join(f'<span class="fl-muted">{label}</span>{"".join(row)}{gap}' for label, row in rows.items())
    st.html(f'<div class="fl-strip" data-mutator="{mutator["name"]}">{cells}</div>')
    if (invalid := 1 - preview.valid.mean()) > 0.5:
        st.warning(
            f"{invalid:.0%} of these would be invalid. Narrow the values, or loosen the constraint under Search."
        )


def _reading(preview: "Preview", row: int, names: Sequence[str]) -> str:
    if not preview.valid[row]:
        return '<span class="fl-invalid">invalid</span>'
    wrong = preview.predictions[row] != preview.labels[row]
    name = escape(names[preview.predictions[row]])
    return f'<span class="{"fl-wrong" if wrong else ""}" title="{name}">{"✗ " if wrong else ""}{name}</span>'
