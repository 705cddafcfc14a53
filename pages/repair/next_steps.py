"""What can be done with a finished repair's weights."""

from typing import Any

import streamlit as st

from fuzzlens.paths import in_classroom
from fuzzlens.runs import RepairStore
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.diff import DiffSettings
from fuzzlens.settings.scorecard import ScorecardSettings
from pages.components import layout, starting
from pages.components.messages import explained

_DIFF_IMAGES = 500


def next_steps(store: RepairStore, report: dict[str, Any]) -> None:
    """Buttons that download the weights, compare them with the original, and fuzz them."""
    weights = store.product
    campaign = report["campaign"]
    can_load = not in_classroom() and not store.in_memory
    with st.container(horizontal=True):
        layout.download_button("Download weights", weights.read_bytes, weights.name, icon=":material/download:")
        hint = "Compare it with the original under every condition, at all five severities."
        if layout.start_button("Full diff", primary=False, help=_hint(store, hint), disabled=not can_load):
            with explained():
                starting.start(_diff_settings(store, report))
        if report.get("from_campaign", True):
            hint = _hint(store, "Fuzz the repaired model.")
            if layout.start_button("Fuzz it", help=hint, disabled=not can_load):
                starting.start(CampaignSettings.build(campaign | {"weights": str(weights), "name": "Repaired model"}))


def _hint(store: RepairStore, usual: str) -> str:
    if in_classroom():
        return "Classroom mode loads no weights."
    if store.in_memory:
        return "This repair rests on objects in a Python program, so do it there."
    return usual


def _diff_settings(store: RepairStore, report: dict[str, Any]) -> DiffSettings:
    campaign = CampaignSettings.from_stored(report["campaign"] | {"weights_entry": report.get("weights_entry")})
    original = ScorecardSettings.of_campaign(campaign).model_and_data
    return DiffSettings.build(
        original | {"new_weights": str(store.product), "images": _DIFF_IMAGES, "name": "Original and repaired"}
    )
