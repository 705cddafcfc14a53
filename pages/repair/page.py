"""Repair: can the findings fix the model?"""

from pathlib import Path
from typing import Any

import streamlit as st

from fuzzlens.errors import FuzzLensError
from fuzzlens.paths import in_classroom
from fuzzlens.presentation import job_summary
from fuzzlens.runs import CampaignStore, RepairStore, list_runs
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.files import anchor_paths
from fuzzlens.settings.repair import RepairSettings
from pages.components import charts, markup, runs, sources, training
from pages.components.custom import chart
from pages.components.fields import Fields, help_of
from pages.components.frame import as_text

CURVES = {"held_out": "Accuracy on held-out findings", "clean": "Accuracy on clean images"}
ADVANCED = {
    "rate": "Learning rate",
    "share": "Share of findings",
    "findings": "Most findings",
    "fresh_inputs": "Fresh inputs",
    "random_seed": "Random seed",
    "device": "Device",
}


def has_confirmed(store: CampaignStore) -> bool:
    try:
        return store.progress().confirmed > 0 and not store.in_memory
    except FuzzLensError:
        return False


def form(campaigns: dict[str, str]) -> None:
    fields, base = Fields("repair"), RepairSettings(runs=("latest",))
    left, middle, right = st.columns([3, 2, 1])
    hint = help_of(RepairSettings, "runs")
    values: dict[str, Any] = {
        "runs": left.multiselect("Campaigns", campaigns, next(iter(campaigns)), campaigns.__getitem__, help=hint)
    }
    with middle:
        values["data"] = sources.optional_data(fields, base, "data", "Training data")
    with right:
        values["epochs"] = fields.setting(base, "epochs", "Epochs")
    with st.expander("Advanced", type="compact"), st.container(horizontal=True):
        values |= {field: fields.setting(base, field, label) for field, label in ADVANCED.items()}
    if st.button("Start repair", type="primary", icon=":material/play_arrow:"):
        try:
            runs.start_checked(RepairSettings.build(anchor_paths(values, Path.cwd())))
        except FuzzLensError as error:
            st.error(as_text(str(error)), icon=":material/error:")


def result(store: RepairStore, report: dict[str, Any]) -> None:
    left, right = st.columns([64, 36], gap="large")
    with left:
        header = ("", "Original", "Control", "Repaired")
        markup.table(header, job_summary.repair_rows(report, store.settings.fresh_inputs))
    with right:
        st.markdown(as_text(job_summary.repair_verdict(report)))
        with st.container(horizontal=True):
            hint = "Classroom mode loads no weights." if in_classroom() else "Fuzz the repaired model."
            if st.button("Fuzz it", type="primary", icon=":material/play_arrow:", help=hint, disabled=in_classroom()):
                own = {"weights": str(store.product), "name": "Repaired model"}
                runs.start(CampaignSettings.build({**report["campaign"], **own}))
            name = store.product.name
            st.download_button(
                "Download weights", store.product.read_bytes, name, on_click="ignore", icon=":material/download:"
            )


def progress(store: RepairStore, points: list[dict[str, Any]]) -> None:
    with st.container():
        if report := store.meta("report"):
            result(store, report)
    looks = [point for point in points if "accuracy" in point]
    if not looks:
        return
    epochs = [point["epoch"] for point in looks]
    for column, (key, title) in zip(st.columns(2, gap="large"), CURVES.items(), strict=True):
        with column:
            st.subheader(title)
            series = {
                name: (epochs, [point["accuracy"][key][name] for point in looks]) for name in ("repaired", "control")
            }
            chart(charts.lines(series, "epoch", key, height=230, shares=True), key=f"{key}-{store.id}", alt=title)
    st.caption(
        "The control is retrained for as long, without findings. No held-out finding shares a seed with a trained one."
    )


st.title("Repair")
st.markdown("Retrain a copy of the model on its confirmed findings. The original is never changed.")
campaigns = runs.labels([store for store in list_runs(CampaignStore) if has_confirmed(store)])
repair = runs.current(RepairStore)
if repair:
    training.watch(repair, progress)
if campaigns:
    with st.expander("Start another repair") if repair else st.container(border=True):
        form(campaigns)
elif not repair:
    runs.empty_state("Nothing to repair yet", "A repair learns from a campaign's confirmed findings, so run one first.")
