"""One repair: what it trains on while it runs, and its verdict, tables, pictures and remedy when it has ended."""

from functools import partial

import streamlit as st

from fuzzlens.paths import in_classroom
from fuzzlens.records import RunState
from fuzzlens.repair.api import Repair
from fuzzlens.repair.store import RepairStore
from fuzzlens.repair.view import (
    accuracy_curves,
    broken_gallery,
    draws_gallery,
    has_intervals,
    take_home,
    training_curves,
    untrained_table,
)
from fuzzlens.runs import control
from fuzzlens.views.plotly import line_chart
from fuzzlens.views.view import Curves, Table, View
from pages.components import charts, markup, starting, watching
from pages.repair.address import RepairAddress


def watch(address: RepairAddress, store: RepairStore) -> None:
    is_stopped = control.status(store).state == RunState.STOPPED
    watching.watch(store, partial(_results, address, store), postscript=store.after_stop if is_stopped else "")


def _results(address: RepairAddress, store: RepairStore, view: View) -> None:
    report = store.meta("report")
    if report is None:
        _training(store)
        return
    left, right = st.columns([72, 28], gap="large")
    with left:
        markup.draw("verdict", view)
    with right:
        _next_steps(Repair(store))
    for block in view.blocks:
        if isinstance(block, Table):
            markup.show(block)
    if not has_intervals(report):
        _training(store)
        return
    blocks = {"": broken_gallery(store), "untrained": untrained_table(report)}
    titles = {name: block.title for name, block in blocks.items()}
    titles |= ({"remedy": "Take it home"} if report["causes"] else {}) | {"training": "Training"}
    if address.tab not in titles:
        address = address.settle(tab="")
    with address.tabs("tab", titles):
        if address.tab == "remedy":
            st.markdown("These lines apply the same remedy in your own training.")
            st.code(take_home(report), language="python")
        elif address.tab == "training":
            _training(store)
        else:
            markup.show(blocks[address.tab])


def _training(store: RepairStore) -> None:
    progress = store.points()
    draws = draws_gallery(store)
    shown = [draws, training_curves(progress)] if draws.examples else accuracy_curves(progress)
    for column, block in zip(st.columns([55, 45], gap="large"), shown, strict=False):
        with column:
            st.subheader(block.title)
            if isinstance(block, Curves):
                charts.live_chart(
                    line_chart(block, block.title, height=260), key=f"{block.title}-{store.id}", alt=block.title
                )
                st.caption(block.caption)
            else:
                markup.show(block)


def _next_steps(repair: Repair) -> None:
    """Buttons that compare the repaired model with the original, and fuzz it."""
    why_not = ""
    if in_classroom():
        why_not = "Classroom mode loads no weights."
    elif repair.store.in_memory:
        why_not = "This repair rests on objects in a Python program, so do it there."
    with st.container(horizontal=True):
        hint = why_not or "Compare it with the original under every condition, at all five severities."
        starting.button("Full diff", repair.full_diff, primary=False, help=hint, disabled=bool(why_not))
        if repair.report.get("from_campaign", True):
            hint = why_not or "Fuzz the repaired model."
            starting.button("Fuzz it", repair.campaign_again, help=hint, disabled=bool(why_not))
