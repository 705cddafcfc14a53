"""Real seeds before and after one mutator, with the model's answers, for the settings that the form holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import streamlit as st

from fuzzlens import library
from fuzzlens.errors import FuzzLensError
from fuzzlens.messages import Message
from fuzzlens.settings.constraints import ConstraintSettings
from fuzzlens.settings.data_options import OF_DATA
from fuzzlens.settings.model_options import OF_MODEL
from fuzzlens.settings.mutators import MutatorSettings
from pages.components import markup
from pages.components.messages import as_text

if TYPE_CHECKING:
    from fuzzlens.campaign.search.preview import Preview, Previewer

_MOSTLY_INVALID = 0.5
_MODEL_AND_DATA = ("model", "data", "loading_rules", *OF_DATA, *(key for key in OF_MODEL if key != "only_layers"))


def are_possible(values: Mapping[str, Any]) -> bool:
    """Whether the form's model, data and constraint can be used. If not, the page says why."""
    try:
        ConstraintSettings.parse(values["constraint"])
        _previewer_for(values)
    except FuzzLensError as error:
        st.warning(as_text(Message("No previews.", error.message)))
        return False
    return True


def strip(values: Mapping[str, Any], mutator: Mapping[str, Any]) -> None:
    """Three rows for one mutator's table: the seeds, their mutants, and what the model reads those as."""
    sources = _sources(values)
    try:
        settings = MutatorSettings.parse(mutator)
        times_of_change = _times_of_change({**sources, "mutator": settings.plugin})
        constraint_spelling = ConstraintSettings.parse(values["constraint"]).spelling
        preview = _preview(sources, times_of_change, settings.full_spelling, constraint_spelling)
    except FuzzLensError as error:
        st.error(as_text(error.message))
        return
    markup.draw("preview_strip", preview, mutator["name"], _previewer_for(values).class_names)
    invalid = 1 - preview.valid.mean()
    if invalid > _MOSTLY_INVALID:
        st.warning(f"{invalid:.0%} of these would be invalid. Narrow the values, or loosen the constraint.")


def _sources(values: Mapping[str, Any]) -> dict[str, Any]:
    return {field: values[field] for field in _MODEL_AND_DATA if values.get(field) is not None}


def _times_of_change(sources: Mapping[str, Any]) -> list[float]:
    """When each file that `sources` name was last changed. It is part of the caches' keys, so an edit shows."""
    return [_time_of_change(field, source) for field, source in sources.items() if isinstance(source, str)]


def _time_of_change(field: str, source: str) -> float:
    """0 for a source that is no file."""
    try:
        if entry := library.find("data" if field == "data" else "model", source):
            return entry.folder.stat().st_mtime
        if ".py:" in source:
            source = source.rpartition(":")[0]
        return Path(source).stat().st_mtime
    except (OSError, ValueError):
        return 0


def _previewer_for(values: Mapping[str, Any]) -> "Previewer":
    sources = _sources(values)
    return _previewer(sources, _times_of_change(sources))


@st.cache_resource(max_entries=2, show_spinner="Loading the model for the previews…")
def _previewer(sources: dict[str, Any], times_of_change: list[float]) -> "Previewer":
    from fuzzlens.campaign.search.preview import Previewer

    return Previewer(sources)


@st.cache_data(max_entries=64, show_spinner=False)
def _preview(sources: dict[str, Any], times_of_change: list[float], mutator: str, constraint: str) -> "Preview":
    previewer = _previewer(sources, _times_of_change(sources))
    return previewer.preview(MutatorSettings.parse(mutator), ConstraintSettings.parse(constraint))
