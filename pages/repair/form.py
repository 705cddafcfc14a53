"""Setting up a repair."""

from typing import Any

import streamlit as st

from fuzzlens.errors import FuzzLensError
from fuzzlens.runs import CampaignStore, list_runs
from fuzzlens.settings.repair import RepairSettings
from pages.components import layout, source_options, sources, starting
from pages.components.fields import Fields, help_of
from pages.components.messages import explained
from pages.components.run_choice import run_labels

_ADVANCED = {
    "rate": "Learning rate",
    "share": "Share of findings",
    "findings": "Most findings",
    "fresh_inputs": "Fresh inputs",
    "random_seed": "Random seed",
    "device": "Device",
}


def repairable_campaigns() -> dict[str, str]:
    """Labels, by id, for the campaigns that have confirmed findings and a model that can be loaded again."""
    return run_labels(store for store in list_runs(CampaignStore) if _is_repairable(store))


def _is_repairable(store: CampaignStore) -> bool:
    try:
        return store.progress().confirmed > 0 and not store.in_memory
    except FuzzLensError:
        return False


def repair_form(campaigns: dict[str, str]) -> None:
    fields = Fields("repair")
    base = RepairSettings(runs=("latest",))
    newest = next(iter(campaigns))
    values: dict[str, Any] = {}
    runs_column, data_column, epochs_column = st.columns([3, 2, 1])
    with runs_column:
        hint = help_of(RepairSettings, "runs")
        values["runs"] = st.multiselect("Campaigns", campaigns, newest, campaigns.__getitem__, help=hint)
    with data_column:
        values["data"] = sources.optional_data(fields, base, "data", "Training data")
    with epochs_column:
        values["epochs"] = fields.setting(base, "epochs", "Epochs")
    with st.expander("Advanced", type="compact"):
        values |= fields.row(base, _ADVANCED)
        st.caption("How the training data's labels are found:")
        values |= source_options.row(fields, base, source_options.LABELS)
        values["mapping"] = fields.words(base, "mapping", "Label mapping", placeholder="cats=0")
    if layout.start_button("Start repair"):
        with explained():
            starting.check_and_start(starting.settings_from_form(RepairSettings, values))
