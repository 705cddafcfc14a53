"""Starting a run, and choosing which one a page shows."""

import time
from functools import lru_cache
from pathlib import Path, PureWindowsPath

import streamlit as st

from fuzzlens.errors import FuzzLensError
from fuzzlens.runs import RunStore, control, create_run, list_runs
from fuzzlens.settings import CampaignSettings
from pages.widgets import frame

_DOUBLE_CLICK_SECONDS = 2


def start(settings: CampaignSettings) -> None:
    """Launch a worker and go to Live."""
    previous, moment = st.session_state.get("started", (None, 0))
    if previous != settings or time.monotonic() > moment + _DOUBLE_CLICK_SECONDS:
        store = create_run(settings)
        control.launch(store)
        st.session_state.update(started=(settings, time.monotonic()), run=store.id)
    st.switch_page(frame.page("live"), query_params={"run": st.session_state["run"]})


def short(source: str) -> str:
    """A model's or data's name without its folders, whichever way their slashes lean."""
    return PureWindowsPath(source).name


@lru_cache(maxsize=2048)
def _label(folder: Path) -> str:
    store = RunStore(folder)
    try:
        return f"{store.settings.title} · {short(store.settings.model)} · {store.created:%d %b %H:%M:%S}"
    except FuzzLensError:
        return f"{store.id} (unreadable)"


def choose_run(empty: str) -> RunStore:
    """The run in the URL, else the last one seen, else the newest. With none, says `empty` and ends the page."""
    stores = {store.id: store for store in list_runs()}
    asked = st.query_params.get("run")
    if asked and asked not in stores:
        st.warning(frame.as_text(f"There is no run {asked[:60]!r} here. It may have been deleted."))
        st.query_params.clear()
    if not stores:
        with st.container(border=True, horizontal_alignment="center", vertical_alignment="center", height=260):
            st.subheader("No runs yet", text_alignment="center")
            st.markdown(empty, text_alignment="center")
            if st.button("Choose a campaign", type="primary", icon=":material/tune:"):
                st.switch_page(frame.page("campaign"))
        st.stop()
    chosen = next(name for name in (asked, st.session_state.get("run"), *stores) if name in stores)
    st.session_state["run"] = chosen
    if asked != chosen:
        st.query_params["run"] = chosen
    return stores[chosen]


def run_picker(store: RunStore) -> None:
    def switch() -> None:
        st.query_params["run"] = st.session_state["run-picker"]
        st.query_params.pop("finding", None)

    labels: dict[str, str] = {}
    for run in list_runs():
        label = _label(run.folder)
        labels[run.id] = f"{label} · {run.id[-5:]}" if label in labels.values() else label
    st.session_state["run-picker"] = store.id
    st.selectbox(
        "Run",
        labels,
        format_func=labels.__getitem__,
        key="run-picker",
        on_change=switch,
        label_visibility="collapsed",
        width=340,
    )
