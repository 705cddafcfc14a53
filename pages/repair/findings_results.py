"""A repair on findings: its accuracy as it trains, and its report when it has finished."""

from typing import Any

import streamlit as st

from fuzzlens.presentation import job_summary
from fuzzlens.runs import RepairStore
from pages.components import charts, numbers
from pages.components.charts import Series
from pages.components.messages import as_text
from pages.components.training import Points
from pages.repair.next_steps import next_steps

_CHART_TITLES = {"held_out": "Accuracy on held-out findings", "clean": "Accuracy on clean images"}


def findings_results(store: RepairStore, points: Points) -> None:
    with st.container():  # there from the start, so that the charts below keep their zoom when the report comes
        if report := store.meta("report"):
            _report(store, report)
    evaluations = [point for point in points if "accuracy" in point]
    if evaluations:
        _curves(store, evaluations)


def _report(store: RepairStore, report: dict[str, Any]) -> None:
    left, right = st.columns([64, 36], gap="large")
    with left:
        rows = job_summary.repair_rows(report, store.settings.fresh_inputs)
        numbers.table(("", "Original", "Control", "Repaired"), rows)
    with right:
        st.markdown(as_text(job_summary.repair_verdict(report)))
        next_steps(store, report)


def _curves(store: RepairStore, evaluations: Points) -> None:
    epochs = [point["epoch"] for point in evaluations]
    for column, (image_set, title) in zip(st.columns(2, gap="large"), _CHART_TITLES.items(), strict=True):
        series = {
            model: Series(epochs, [point["accuracy"][image_set][model] for point in evaluations])
            for model in ("repaired", "control")
        }
        figure = charts.lines(series, "epoch", image_set, height=230, shares=True)
        with column:
            st.subheader(title)
            charts.live_chart(figure, key=f"{image_set}-{store.id}", alt=title)
    st.caption(
        "The control is retrained for as long, without findings. No held-out finding shares a seed with a trained one."
    )
