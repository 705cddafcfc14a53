"""Which stored run a page shows: the one in the URL, and the select box that changes it."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NoReturn, TypeVar

import streamlit as st

from fuzzlens import library
from fuzzlens.errors import FuzzLensError
from fuzzlens.generators.store import GeneratorStore
from fuzzlens.runs import database
from fuzzlens.runs.catalogue import kept_part, list_runs, open_store
from fuzzlens.runs.kinds import KINDS
from fuzzlens.runs.store import Store, needs_newer_fuzzlens
from fuzzlens.settings import bundled
from pages.components.address import Address
from pages.components.messages import as_text

S = TypeVar("S", bound=Store)
_ID_ENDING = 5  # characters, which tell apart two runs that have the same label


def shown_run(address: Address, kind: type[S]) -> S | None:
    """The address's run. If it names none, that is the one last seen, or else the newest, or else None.

    If it names one that is not there, the page says so and ends.
    """
    stores = {store.id: store for store in list_runs(kind)}
    if address.run and address.run not in stores:
        if not isinstance(part := kept_part(address.run), kind):
            say_missing(address, _why_not_shown(address.run, kind))
        stores[address.run] = part
    last_seen_key = f"last-{kind.kind}"
    candidates = [address.run, st.session_state.get(last_seen_key), *stores]
    chosen = st.session_state[last_seen_key] = next((run_id for run_id in candidates if run_id in stores), "")
    return stores.get(chosen)


def say_missing(address: Address, why: str) -> NoReturn:
    st.warning(as_text(why))
    if st.button("Show another"):
        address.go(run=None)
    st.stop()


def _why_not_shown(run_id: str, kind: type[Store]) -> str:
    other = next((store for store in list_runs() if store.id == run_id), None)
    if other is None:
        return no_such_run(run_id)
    kind_of_run = f"Run {run_id} is a {other.kind}"
    return f"{kind_of_run}, not a {kind.kind}." if other.kind in KINDS else needs_newer_fuzzlens(other).message


def no_such_run(run_id: str) -> str:
    return f"There is no run {run_id[:60]!r} here. It may have been deleted."


def picker(address: Address, kind: type[Store], more: Mapping[str, str] | None = None) -> None:
    """A select box of the runs of a kind, and of `more` that are no runs."""
    labels = {**run_labels(list_runs(kind)), **(more or {})}
    labels.setdefault(address.run, "Deleted, but kept for another run")
    address.select("run", "Run", labels, width=310)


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
