"""What a user corrects after a health check.

An entry of the library keeps a correction for good. For what is bundled, it lasts until the tab is closed.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import streamlit as st

from fuzzlens import library
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.data_options import read_mapping
from pages.library import health_report


def of_session(model: str, data: str) -> dict[str, Any]:
    """The settings that have been corrected for this pair and are in no entry."""
    by_pair = st.session_state.setdefault("corrections", {})
    return by_pair.setdefault((model, data), {})


def correct_model(settings: CampaignSettings, changes: Mapping[str, Any]) -> None:
    if entry := library.find("model", settings.model):
        entry.update(**changes)
    else:
        of_session(settings.model, settings.data).update(changes)
    health_report.forget()


def map_labels(settings: CampaignSettings, pairs: Iterable[str]) -> None:
    """Adds pairs such as `cats=0` to the mapping of these images' labels to this model's classes."""
    entry = library.find("data", settings.data)
    earlier = entry.mapping(settings.model) if entry else settings.mapping
    merged = [f"{label}={target}" for label, target in read_mapping([*earlier, *pairs]).items()]
    if entry:
        entry.set_mapping(settings.model, merged)
    else:
        of_session(settings.model, settings.data)["mapping"] = merged
    health_report.forget()
