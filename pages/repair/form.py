"""Setting up a repair."""

from typing import Any

import streamlit as st

from fuzzlens.audits.store import AuditStore
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.errors import FuzzLensError
from fuzzlens.repair.settings import Method, RepairSettings
from fuzzlens.repair.sources import UNCHECKED, Source, best_method, list_sources, why_nothing_to_repair, why_unusable
from pages.components import source_options, sources, starting
from pages.components.fields import Fields, help_of
from pages.components.messages import as_text, empty_state, notes
from pages.components.run_choice import no_such_run, run_labels
from pages.components.titles import LABELS
from pages.repair.address import RepairAddress

_METHODS = {"weakness": "Fresh draws of what broke it", "findings": "The findings themselves"}
_ADVANCED = {
    "weakness": {"worst": "Worst conditions", "severity": "Severity", "draws": "Draws"},
    "findings": {"share": "Share of findings", "findings": "Most findings", "fresh_inputs": "Fresh inputs"},
}
_SHARED = {
    "images": "Held-out images",
    "rate": "Learning rate",
    "random_seed": "Random seed",
    "device": "Device",
    "precision": "Precision",
}
_LAYER_GROUPS = ("all", "early", "late", "norms", "last")


def usable(store: Source) -> bool:
    try:
        return why_unusable(store, unchecked=True) is None
    except FuzzLensError:
        return False


def repair_form(address: RepairAddress) -> None:
    runs = {store.id: store for store in list_sources()}
    offered = {run_id: store for run_id, store in runs.items() if run_id in address.source or usable(store)}
    if not offered and not address.source:
        empty_state("Nothing to learn from yet", as_text(why_nothing_to_repair(list(runs.values()))))
    address = address.settle(new=True, source=address.source or ([] if address.new else list(offered)[:1]))
    missing = {run_id: f"{run_id} (deleted)" for run_id in address.source if run_id not in runs}
    notes([no_such_run(run_id) for run_id in missing])
    with st.container(border=True):
        _form(address, run_labels(offered.values()) | missing, [runs[run] for run in address.source if run in runs])


def _form(address: RepairAddress, labels: dict[str, str], stores: list[Source]) -> None:
    fields = Fields("repair")
    runs_column, data_column = st.columns([3, 2])
    hint = help_of(RepairSettings, "runs")
    chosen = runs_column.multiselect(
        "Learn from", labels, format_func=labels.__getitem__, help=hint, **address.widget("source")
    )
    values: dict[str, Any] = {"runs": chosen}
    with data_column:
        values["data"] = sources.optional_data(fields, RepairSettings(runs=("latest",)), "data", "Training data")

    method_column, layers_column, length_column = st.columns([3, 1.3, 0.7])
    with method_column:
        values["method"] = method = _method(fields, stores)
    base = RepairSettings(runs=("latest",), method=method)
    with layers_column:
        values["train_layers"] = _layers(fields)
    with length_column:
        length = "epochs" if method == "findings" else "steps"
        values[length] = fields.setting(base, length, length.title())
    if any(isinstance(store, CampaignStore) and store.findings.count(UNCHECKED) for store in stores):
        hint = help_of(RepairSettings, "unchecked")
        values["unchecked"] = st.checkbox("Use unchecked findings", help=hint, **fields.persistent("unchecked"))

    with st.expander("Advanced", type="compact"):
        if not any(isinstance(store, AuditStore) for store in stores):
            values |= fields.row(base, _ADVANCED[method])
        values |= fields.row(base, _SHARED)
        st.caption("How the training data's labels are found:")
        values |= source_options.row(fields, base, LABELS)
        values["mapping"] = fields.words(base, "mapping", "Label mapping", placeholder="cats=0")
    starting.submit_button("Start repair", RepairSettings, values)


def _method(fields: Fields, stores: list[Source]) -> Method:
    """The methods that suit the chosen runs, with the better one first."""
    methods: list[Method] = [best_method(stores)]
    if methods == ["weakness"] and all(isinstance(store, CampaignStore) for store in stores):
        methods.append("findings")
    hint = help_of(RepairSettings, "method")
    return st.radio(
        "Train on",
        methods,
        format_func=_METHODS.__getitem__,
        horizontal=True,
        help=hint,
        **fields.persistent(f"method.{methods}"),
    )


def _layers(fields: Fields) -> list[str]:
    return st.multiselect(
        "Layers that may change",
        _LAYER_GROUPS,
        help=help_of(RepairSettings, "train_layers"),
        placeholder="Automatic",
        accept_new_options=True,
        **fields.persistent("train_layers"),
    )
