"""Gallery: what broke, and is it real?"""

import math
from functools import partial
from typing import Any

import streamlit as st

from fuzzlens import export
from fuzzlens.records import Setup
from fuzzlens.runs import CampaignStore, Selection, control, summary
from fuzzlens.runs.findings import ORDERS
from pages.widgets import frame, inspector, runs
from pages.widgets.components import caption_key, finding_grid

PAGE_SIZE = 120
EXPORTS = {"zip": "PNG images with a table (.zip)", "npz": "NumPy arrays (.npz)", "csv": "Table only (.csv)"}


def filters(store: CampaignStore, setup: Setup) -> Selection:
    def pick(label: str, key: str, options: list, hint: str | None = None, name: Any = str) -> list:
        return st.multiselect(
            label, options, format_func=name, key=key, bind="query-params", placeholder="Any", help=hint
        )

    labels, predictions = store.findings.classes()
    with st.container(horizontal=True):
        return Selection(
            labels=pick("True class", "label", labels, name=setup.class_name),
            predictions=pick("Predicted class", "prediction", predictions, name=setup.class_name),
            mutators=pick(
                store.settings.strategy.operator.title(),
                "mutator",
                setup.operators,
                "Findings with this anywhere in their chain.",
            ),
            verdicts=pick(
                "Verdict",
                "verdict",
                ["confirmed", "doubtful"] if setup.referee else ["unchecked"],
                "Confirmed: the referee, a second model, is sure that the image still shows its true class.",
            ),
            order=st.selectbox(
                "Sort by", ORDERS, key="sort", bind="query-params", help="Closest: the smallest change from the seed."
            ),
        )


def exports(store: CampaignStore, selection: Selection, count: int) -> None:
    with st.popover(f"Export {summary.plural(count, 'finding')}", icon=":material/download:", disabled=not count):
        for kind, label in EXPORTS.items():
            content = partial(export.export_bytes, store, kind, selection)
            st.download_button(label, content, f"fuzzlens-{store.id}.{kind}", on_click="ignore", width="stretch")


def nothing_found(store: CampaignStore) -> None:
    if store.settings.budget.coverage_only:
        st.info("This run only measured coverage, so it has no findings.")
    elif control.status(store).state.active:
        st.info("No findings yet. The campaign is still at work.")
    else:
        st.info("This run has no findings. Its Live page says why, and what to try.")
    st.page_link(frame.page("live"), label="Open Live", icon=":material/monitoring:", query_params={"run": store.id})


def gallery(store: CampaignStore) -> None:
    setup, progress = store.setup(), store.progress()
    if setup is None or not progress.findings:
        nothing_found(store)
        return
    selection = filters(store, setup)
    count = store.findings.count(selection)
    with st.container(horizontal=True, vertical_alignment="center"):
        doubtful = progress.findings - progress.confirmed if setup.referee else 0
        legend = f", and {doubtful:,} doubtful (amber, marked ?)" if doubtful else ""
        total = f"**{summary.headline(progress, bool(setup.referee))}**{legend}."
        st.markdown(f"{total} {caption_key(setup)}", width="stretch")
        # A new key for each selection returns to its first page.
        page = st.pagination(max(1, math.ceil(count / PAGE_SIZE)), key=f"page-{store.id}-{selection}")
        exports(store, selection, count)
    if not count:
        st.info("No finding matches these filters. Clear one to see more.")
        return
    findings = store.findings.select(selection, limit=PAGE_SIZE, offset=(page - 1) * PAGE_SIZE)
    inspector.open_finding(finding_grid(findings, setup, key=f"gallery-{store.id}", tile=78))


header = st.container(horizontal=True, vertical_alignment="center")
header.title("Gallery", width="stretch")
store = runs.choose_campaign("Every image that a campaign gets the model to misread is collected here.")
with header:
    runs.run_picker(store)
    if control.status(store).state.active:
        st.button("Refresh", icon=":material/refresh:", help="This campaign is still finding more.")
gallery(store)
inspector.show_if_asked(store)
