"""Starting a run, and choosing which one a page shows."""

import time
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import streamlit as st

from fuzzlens.errors import FuzzLensError
from fuzzlens.library import title as short
from fuzzlens.runs import (
    AnyStore,
    CampaignStore,
    GeneratorStore,
    RepairStore,
    StudyStore,
    control,
    create_run,
    database,
    list_runs,
    open_store,
)
from fuzzlens.runs.catalogue import AnySettings
from fuzzlens.settings import bundled
from pages.components import classroom, frame

S = TypeVar("S", CampaignStore, GeneratorStore, RepairStore, StudyStore)
_DOUBLE_CLICK_SECONDS = 2
PAGE_OF = {"campaign": "live", "generator": "generator", "repair": "repair", "study": "compare"}


def start(settings: AnySettings) -> None:
    """Launch a worker, and go to the page that watches it."""
    previous, moment, store = st.session_state.get("started", (None, 0, None))
    if previous != settings or time.monotonic() > moment + _DOUBLE_CLICK_SECONDS:
        classroom.require_room(classroom.current_visitor())
        store = create_run(classroom.admit(settings), classroom.current_visitor())
        control.launch(store)
        st.session_state["started"] = (settings, time.monotonic(), store)
    if isinstance(store, GeneratorStore):
        st.session_state["show-training"] = True
    st.switch_page(frame.page(PAGE_OF[store.kind]), query_params={"run": store.id})


def start_checked(settings: AnySettings) -> None:
    """Load the model and the data here first, so that a mistake is shown beside the form and leaves no run."""
    with st.spinner("Checking the model and the data…"):
        from fuzzlens.worker import check

        check(classroom.admit(settings))
    start(settings)


@lru_cache(maxsize=4096)
def _facts(folder: Path, changed: int) -> tuple[str, str, str]:
    """Title, model and start. Reading them anew for every run would slow every page; a rename touches the file."""
    store = open_store(folder.name)
    return store.settings.title, getattr(store.settings, "model", ""), f"{store.created:%d %b %H:%M:%S}"


def _label(store: AnyStore) -> str:
    try:
        title, model, created = _facts(store.folder, (store.folder / database.FILE).stat().st_mtime_ns)
    except (FuzzLensError, OSError):
        return f"{store.id} (unreadable)"
    return " · ".join(filter(None, (title, short(model), created)))


def labels(stores: list[S]) -> dict[str, str]:
    """A distinct label for each run's id."""
    found: dict[str, str] = {}
    for store in stores:
        label = _label(store)
        found[store.id] = f"{label} · {store.id[-5:]}" if label in found.values() else label
    return found


def generators(data: str | None = None) -> dict[str, str]:
    """The bundled generators and the finished trainings, each with its label; with `data`, those that learnt it."""
    trained = [store for store in list_runs(GeneratorStore) if store.product.exists()]
    shipped = {
        name: f"Bundled · {model}"
        for name, model in bundled.GENERATORS.items()
        if data in (None, f"{bundled.MODELS[model].family}:train")
    }
    return shipped | labels([store for store in trained if data is None or store.settings.data == data])


def current(kind: type[S]) -> S | None:
    """The run of this kind in the URL, else the last one seen, else the newest."""
    stores: dict[str, S] = {store.id: store for store in list_runs(kind)}
    asked, memory = st.query_params.get("run"), f"last-{kind.kind}"
    if asked and asked not in stores:
        st.warning(frame.as_text(f"There is no run {asked[:60]!r} here. It may have been deleted."))
        st.query_params.clear()
    if not stores:
        return None
    chosen = st.session_state[memory] = next(
        name for name in (asked, st.session_state.get(memory), *stores) if name in stores
    )
    if asked != chosen:
        st.query_params["run"] = chosen
    return stores[chosen]


def empty_state(title: str, text: str) -> None:
    with st.container(border=True, horizontal_alignment="center", vertical_alignment="center", height=260):
        st.subheader(title, text_alignment="center")
        st.markdown(text, text_alignment="center")
        if st.button("Choose a campaign", type="primary", icon=":material/tune:"):
            st.switch_page(frame.page("campaign"))


def choose_campaign(empty: str) -> CampaignStore:
    """With no campaign, says `empty` and ends the page."""
    store = current(CampaignStore)
    if store is None:
        empty_state("No runs yet", empty)
        st.stop()
    return store


def run_picker(store: AnyStore) -> None:
    picker(store.kind, labels(list_runs(type(store))), store.id)  # type: ignore[type-var]


def picker(kind: str, options: dict[str, str], chosen: str, width: int = 340) -> None:
    """Puts the choice in the URL."""

    def switch() -> None:
        st.query_params["run"] = st.session_state[key]
        for name in ("finding", "neuron", "seed", "cause", "region"):  # they mean nothing in another run
            st.query_params.pop(name, None)

    key = f"{kind}-picker"
    st.session_state[key] = chosen
    st.selectbox(
        "Run",
        options,
        format_func=options.__getitem__,
        key=key,
        on_change=switch,
        label_visibility="collapsed",
        width=width,
    )
