"""What a user corrects after a health check.

An entry of the library keeps a correction for good. For what is bundled, it lasts until the tab is closed.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import streamlit as st

from fuzzlens import library
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.settings.data_options import OF_DATA, read_mapping
from pages.library import health_report


def of_session(model: str, data: str) -> dict[str, Any]:
    """The settings that have been corrected for this pair and are in no entry."""
    by_pair = st.session_state.setdefault("corrections", {})
    return by_pair.setdefault((model, data), {})


def correct(model: str, data: str, changes: Mapping[str, Any]) -> None:
    """Keeps changes to the settings that describe a model or its data."""
    of_data = {field: value for field, value in changes.items() if field in OF_DATA}
    of_model = {field: value for field, value in changes.items() if field not in OF_DATA}
    for entry, values in ((library.find("model", model), of_model), (library.find("data", data), of_data)):
        if entry:
            entry.update(**values)
        else:
            of_session(model, data).update(values)
    health_report.forget()


def follow(settings: CampaignSettings, advice: Mapping[str, Any]) -> None:
    """Keeps all that a health check advises."""
    correct(settings.model, settings.data, {field: value for field, value in advice.items() if field != "mapping"})
    if "mapping" in advice:
        map_labels(settings, advice["mapping"])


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
