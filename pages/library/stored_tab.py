"""The Library's second tab: everything stored, with its size, to rename or delete."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import streamlit as st

from fuzzlens import library
from fuzzlens.errors import FuzzLensError
from fuzzlens.paths import home, in_classroom
from fuzzlens.runs import AnyStore, GeneratorStore, control, list_runs
from fuzzlens.runs.catalogue import delete_run, rename_run
from pages.components import classroom, frame, runs, sources
from pages.components.frame import as_text, explained

PAGE_SIZE = 10


@dataclass(frozen=True)
class Item:
    name: str
    about: str
    folder: Path
    rename: Callable[[str], None]
    delete: Callable[[], None]
    loss: str  # what deleting it means
    run: AnyStore | None = None


def size_text(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB" if size >= 1e5 else f"{size / 1e3:.0f} kB"


def _of_entry(entry: library.Entry) -> Item:
    origin = entry.values[entry.kind]
    about = "Uploaded" if origin.startswith(library.UPLOADS) else origin
    loss = "Its uploads go with it; a file that it only names stays. Its runs still open, but cannot be resumed."
    return Item(entry.name, f"{about} · {entry.source}", entry.folder, entry.rename, entry.delete, loss)


def _of_run(store: AnyStore) -> Item:
    try:
        model = f" · {runs.short(store.settings.model)}" if hasattr(store.settings, "model") else ""
        name, about = (
            store.settings.title,
            f"{store.kind}{model} · {control.status(store).state} · {store.created:%d %b %H:%M}",
        )
    except FuzzLensError as error:
        name, about = store.id, str(error)
    actions = partial(rename_run, store), partial(delete_run, store)
    return Item(name, about, store.folder, *actions, "All that it found or trained goes with it.", store)


def shelves_tab() -> None:
    stores = list_runs()
    generators = [store for store in stores if isinstance(store, GeneratorStore)]
    _shelf("Models", sources.own_entries("model"), _of_entry, "None of your own yet. Add one on the first tab.")
    _shelf("Data", sources.own_entries("data"), _of_entry, "None of your own yet. Add images on the first tab.")
    _shelf("Generators", generators, _of_run, "None of your own yet. Train one on the Generator page.")
    _shelf("Runs", [store for store in stores if store not in generators], _of_run, "None yet. Start a campaign.")
    if not in_classroom():
        st.caption(as_text(f"All of it is in {home()}."))


def _shelf(title: str, things: Sequence, describe: Callable[..., Item], empty: str) -> None:
    with st.container(border=True, gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.subheader(title, width="stretch" if things else 110)
            pages = math.ceil(len(things) / PAGE_SIZE)
            page = st.pagination(pages, key=f"{title}-{pages}") if pages > 1 else 1
            if not things:
                st.caption(empty)
        for thing in things[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]:
            _row(describe(thing))


def _row(item: Item) -> None:
    key = item.folder.name
    with st.container(horizontal=True, vertical_alignment="center", key=f"item-{key}"):
        st.markdown(f"**{as_text(item.name)}** &nbsp; :gray[{as_text(item.about)}]", width="stretch")
        st.caption(size_text(library.size_on_disk(item.folder)), width=70, text_alignment="right")
        if item.run:
            st.page_link(frame.page(runs.PAGE_OF[item.run.kind]), label="Open", query_params={"run": key})
        theirs = item.run is not None and not classroom.owns(item.run)
        if (
            st.button("Rename", key=f"rename-{key}", icon=":material/edit:", type="tertiary", disabled=theirs)
            and not theirs
        ):
            _rename(item)
        if (
            st.button("Delete", key=f"delete-{key}", icon=":material/delete:", type="tertiary", disabled=theirs)
            and not theirs
        ):
            _delete(item)


@st.dialog("Rename")
def _rename(item: Item) -> None:
    with st.form("rename", border=False):
        name = st.text_input("New name", item.name, max_chars=80)
        if st.form_submit_button("Save", type="primary"):
            with explained():
                item.rename(name)
                st.rerun()


@st.dialog("Delete")
def _delete(item: Item) -> None:
    st.markdown(f"Delete **{as_text(item.name)}** for good? {item.loss}")
    if st.button("Delete for good", type="primary"):
        with explained():
            item.delete()
            st.rerun()
