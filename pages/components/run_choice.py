"""Which stored run a page shows: the one in the URL, and the select box that changes it."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import streamlit as st

from fuzzlens import library
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.errors import FuzzLensError
from fuzzlens.generators.store import GeneratorStore
from fuzzlens.runs import database
from fuzzlens.runs.catalogue import kept_part, list_runs, open_store
from fuzzlens.runs.store import Store
from fuzzlens.settings import bundled
from pages.components import layout
from pages.components.messages import as_text, empty_state

S = TypeVar("S", bound=Store)
# These parameters of a URL are meaningless in another run.
_PARAMETERS_OF_ONE_RUN = (
    "view",
    "pair",
    "image",
    "patch",
    "finding",
    "neuron",
    "seed",
    "cause",
    "region",
    "cell",
    "class",
    "needs",
    "weakness",
)
_ID_ENDING = 5  # characters, which tell apart two runs that have the same label


def current_run(kind: type[S]) -> S | None:
    """The run of this kind that is in the URL, else the last one seen, else the newest. It is put in the URL."""
    stores = {store.id: store for store in list_runs(kind)}
    asked = st.query_params.get("run")
    if asked and asked not in stores and isinstance(part := kept_part(asked), kind):
        stores[asked] = part
    if asked and asked not in stores:
        st.warning(as_text(_why_not_shown(asked, kind)))
        st.query_params.clear()
    if not stores:
        return None
    last_seen_key = f"last-{kind.kind}"
    candidates = [asked, st.session_state.get(last_seen_key), *stores]
    chosen = next(run_id for run_id in candidates if run_id in stores)
    st.session_state[last_seen_key] = chosen
    if asked != chosen:
        st.query_params["run"] = chosen
    return stores[chosen]


def _why_not_shown(run_id: str, kind: type[Store]) -> str:
    if any(store.id == run_id for store in list_runs()):
        try:
            open_store(run_id, kind)
        except FuzzLensError as error:  # it is of another kind
            return str(error)
    return f"There is no run {run_id[:60]!r} here. It may have been deleted."


def current_campaign(if_none: str) -> CampaignStore:
    """The campaign to show. If there is none, the page says `if_none` and its script ends."""
    store = current_run(CampaignStore)
    if store is None:
        empty_state("No runs yet", if_none)
        st.stop()
    return store


def run_picker(store: Store) -> None:
    """A select box of the runs of `store`'s kind."""
    stores = {other.id: other for other in list_runs(type(store))} | {store.id: store}
    picker(run_labels(stores.values()), store.id)


def picker(labels: Mapping[str, str], chosen: str, width: int = 340) -> None:
    """A select box of run ids, which puts its choice in the URL."""
    # A key for each run. Otherwise a slow browser's old choice, sent with a tick, would undo the move to a new run.
    key = f"run-picker-{chosen}"

    def switch_run() -> None:
        st.query_params["run"] = st.session_state[key]
        for name in _PARAMETERS_OF_ONE_RUN:
            st.query_params.pop(name, None)

    st.session_state[key] = chosen
    layout.select("Run", labels, key=key, on_change=switch_run, width=width)


def run_labels(stores: Iterable[Store]) -> dict[str, str]:
    """A different label for each run, by its id."""
    labels: dict[str, str] = {}
    for store in stores:
        label = _label(store)
        if label in labels.values():
            label += f" · {store.id[-_ID_ENDING:]}"
        labels[store.id] = label
    return labels


def _label(store: Store) -> str:
    try:
        changed = (store.folder / database.FILE).stat().st_mtime_ns
        title, model, created = _title_model_and_start(store.folder, changed)
    except (FuzzLensError, OSError):
        return f"{store.id} (unreadable)"
    parts = (title, library.title(model), created)
    return " · ".join(part for part in parts if part)


@lru_cache(maxsize=4096)
def _title_model_and_start(folder: Path, changed: int) -> tuple[str, str, str]:
    """Cached, since reading every run would slow every page. A rename changes the file's time, `changed`."""
    store = open_store(folder.name)
    return store.settings.title, store.subject, f"{store.created:%d %b %H:%M:%S}"


def generator_labels(data: str | None = None) -> dict[str, str]:
    """Labels for the bundled generators and the trained ones; with `data`, only for those that learnt it."""
    labels = {}
    for name, model in bundled.GENERATORS.items():
        if data is None or data == f"{bundled.MODELS[model].family}:train":
            with_pose = ", with a pose" if name in bundled.POSED_GENERATORS else ""
            labels[name] = f"Bundled · {model}{with_pose}"
    trained = [store for store in list_runs(GeneratorStore) if store.product.exists()]
    if data is not None:
        trained = [store for store in trained if store.settings.data == data]
    return labels | run_labels(trained)
