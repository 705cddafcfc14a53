"""Gallery: what broke, and is it real?"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import streamlit as st

from fuzzlens import export
from fuzzlens.pictures import is_photograph
from fuzzlens.presentation import summary
from fuzzlens.records import VERDICTS, Setup
from fuzzlens.runs import CampaignStore, Selection, control, reviews
from fuzzlens.runs.findings import ORDERS
from fuzzlens.text import plural
from pages.components import frame, inspector, runs
from pages.components.custom import caption_key, finding_grid
from pages.components.frame import as_text
from pages.gallery.overview import PARAMETERS, narrow, overview

PAGE_SIZE, PHOTOGRAPHS_A_PAGE = 80, 24
EXPORTS = {
    "html": "Report to send (.html)",
    "zip": "PNG images with a table (.zip)",
    "npz": "NumPy arrays (.npz)",
    "csv": "Table only (.csv)",
}
REVIEWED = {"any": None, "not yet": False, "done": True}


def from_url(field: str, kind: Callable[[str], Any]) -> list[Any]:
    with suppress(ValueError):
        return [kind(text[:80]) for text in st.query_params.get_all(PARAMETERS[field])[:50]]
    return []


def filters(store: CampaignStore, setup: Setup) -> Selection:
    def pick(label: str, key: str, options: Any, hint: str, name: Callable[[Any], str] = str) -> list:
        return st.multiselect(
            label, options, format_func=name, key=key, bind="query-params", placeholder="Any", help=hint
        )

    (labels, predictions), region = store.findings.classes(), from_url("region", float)
    verdict = "Confirmed: the referee, a second model, is sure that the image still shows its true class; or you are."
    with st.container(horizontal=True):
        return Selection(
            labels=pick("True class", "label", labels, "What the image should show.", setup.class_name),
            predictions=pick("Predicted class", "prediction", predictions, "What the model says.", setup.class_name),
            mutators=pick(
                store.settings.strategy.operator.title(), "mutator", setup.operators, "Anywhere in the lineage."
            ),
            verdicts=pick("Verdict", "verdict", VERDICTS[: 2 if setup.referee else 3], verdict),
            reviewed=REVIEWED[
                st.selectbox(
                    "Your review", REVIEWED, key="review", bind="query-params", help="Open a finding to review it."
                )
            ],
            order=st.selectbox(
                "Sort by", ORDERS, key="sort", bind="query-params", help="Closest: the smallest change from the seed."
            ),
            seeds=[seed for seed in from_url("seeds", int) if abs(seed) < 2**62],
            causes=from_url("causes", str),
            region=region if len(region) == 4 and all(map(math.isfinite, region)) else (),
        )


def exports(store: CampaignStore, selection: Selection, count: int) -> None:
    with st.popover(f"Export {plural(count, 'finding')}", icon=":material/download:", disabled=not count):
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


def headline(store: CampaignStore, setup: Setup) -> None:
    progress, tally = store.progress(), reviews.tally(store.folder)
    doubtful = progress.findings - progress.confirmed if setup.referee else 0
    legend = f", and {doubtful:,} doubtful (amber)" if doubtful else ""
    yours = f"  \n:small[{tally.sentence}]" if tally.real or tally.not_real else ""
    st.markdown(f"**{summary.headline(progress, bool(setup.referee))}**{legend}.{yours}", width="stretch")


def chips(selection: Selection) -> None:
    """The filters that have no box of their own."""
    titles = {
        "seeds": f"Seed {', '.join(map(str, selection.seeds))}",
        "causes": ", ".join(selection.causes),
        "region": "Part of the map",
    }
    for field, title in titles.items():
        if getattr(selection, field) and st.button(as_text(title), icon=":material/close:", key=f"clear-{field}"):
            narrow({field: []})
            st.rerun()


@st.fragment
def grid(store: CampaignStore, setup: Setup, selection: Selection, count: int) -> None:
    size, tile = (PHOTOGRAPHS_A_PAGE, 104) if is_photograph(setup.image_shape) else (PAGE_SIZE, 74)
    with st.container(horizontal=True, vertical_alignment="center"):
        chips(selection)
        st.caption(f"{caption_key(setup)} Click one to inspect it.", width="stretch")
        # A new key for each selection returns to its first page.
        page = st.pagination(max(1, math.ceil(count / size)), key=f"page-{store.id}-{selection}")
    if not count:
        st.info("No finding matches these filters. Clear one to see more.")
        return
    findings = store.findings.select(selection, limit=size, offset=(page - 1) * size)
    inspector.open_finding(finding_grid(findings, setup, key=f"gallery-{store.id}", tile=tile))


header = st.container(horizontal=True, vertical_alignment="center")
header.title("Gallery", width="content")
store = runs.choose_campaign("Every image that a campaign gets the model to misread is collected here.")
setup, selection = store.setup(), Selection()
if setup is None or not store.progress().findings:
    with header:
        st.space("stretch")
        runs.run_picker(store)
    nothing_found(store)
else:
    selection = filters(store, setup)
    count = store.findings.count(selection)
    left, right = st.columns([35, 65], gap="medium")
    with right:
        grid(store, setup, selection, count)
    with header:
        headline(store, setup)
        if control.status(store).state.active:
            st.button("Refresh", icon=":material/refresh:", help="This campaign is still finding more.")
        runs.run_picker(store)
        exports(store, selection, count)
    with left:
        overview(store, setup, selection)
inspector.show_if_asked(store, selection)
