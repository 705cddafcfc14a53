"""The "Everything stored" tab: models, data, mutators, generators and runs with their size, to rename or delete."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import streamlit as st

from fuzzlens import library
from fuzzlens.errors import FuzzLensError
from fuzzlens.generators.store import GeneratorStore
from fuzzlens.paths import home, in_classroom, size_on_disk
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import list_runs, rename_run
from fuzzlens.runs.deletion import delete_entry, delete_run, deletion_notice
from fuzzlens.runs.dependencies import Stored
from fuzzlens.runs.kinds import KINDS
from fuzzlens.runs.store import Store
from pages.components import classroom, layout, navigation, sources
from pages.components.messages import as_text, explained
from pages.components.titles import naming_fields
from pages.library.new_entry import MAX_NAME

T = TypeVar("T")
PAGE_SIZE = 10


@dataclass(frozen=True, kw_only=True)
class _Item:
    """One line of a list: an entry of the library, or a run.

    Attributes:
        deletion_note: what is lost if it is deleted.
        page: the page that shows it, if there is one.
        may_change: whether this visitor may rename and delete it.
    """

    name: str
    description: str
    stored: Stored
    rename: Callable[[str], None]
    delete: Callable[[], None]
    deletion_note: str
    page: str | None = None
    may_change: bool = True


def stored_tab() -> None:
    generators = list_runs(GeneratorStore)
    other_runs = [store for store in list_runs() if store.kind != GeneratorStore.kind]
    _section("Models", sources.own_entries("model"), _entry_item, "None of your own yet. Add one on the first tab.")
    _section("Data", sources.own_entries("data"), _entry_item, "None of your own yet. Add images on the first tab.")
    if mutators := sources.own_entries("mutator"):
        _section("Mutators", mutators, _entry_item, if_empty="")
    _section("Generators", generators, _run_item, "None of your own yet. Train one on the Generator page.")
    _section("Runs", other_runs, _run_item, "None yet. Start a campaign.")
    if not in_classroom():
        st.caption(as_text(f"All of it is in {home()}."))


def _entry_item(entry: library.Entry) -> _Item:
    origin = entry.values[entry.kind]
    if origin.startswith(library.UPLOADS):
        origin = "Uploaded"
    return _Item(
        name=entry.name,
        description=f"{origin} · {entry.source}",
        stored=entry,
        rename=entry.rename,
        delete=partial(delete_entry, entry),
        deletion_note="Its uploads go with it; a file that it only names stays.",
    )


def _run_item(store: Store) -> _Item:
    try:
        name = store.settings.title
        description = _run_description(store)
    except FuzzLensError as error:  # it is damaged, or of a kind that only a newer FuzzLens knows
        name = store.id
        description = naming_fields(error.message)
    return _Item(
        name=name,
        description=description,
        stored=store,
        rename=partial(rename_run, store),
        delete=partial(delete_run, store),
        deletion_note="All that it found or trained goes with it.",
        page=KINDS[store.kind].page if store.kind in KINDS else None,
        may_change=classroom.owns(store),
    )


def _run_description(store: Store) -> str:
    model = library.title(store.subject)
    parts = (store.kind, model, control.status(store).state, f"{store.created:%d %b %H:%M}")
    return " · ".join(part for part in parts if part)


def _section(title: str, stored: Sequence[T], to_item: Callable[[T], _Item], if_empty: str) -> None:
    """A list, a page at a time. Only what is on that page is read."""
    pages = math.ceil(len(stored) / PAGE_SIZE)
    page = 1
    with st.container(border=True, gap="xsmall"):
        with layout.row():
            st.subheader(title, width="stretch" if stored else 110)
            if pages > 1:
                page = st.pagination(pages, key=f"{title}-{pages}")
            if not stored:
                st.caption(if_empty)
        first = (page - 1) * PAGE_SIZE
        for entry_or_run in stored[first : first + PAGE_SIZE]:
            _line(to_item(entry_or_run))


def _line(item: _Item) -> None:
    item_id = item.stored.folder.name
    with st.container(horizontal=True, vertical_alignment="center", key=f"item-{item_id}"):
        st.markdown(f"**{as_text(item.name)}** &nbsp; :gray[{as_text(item.description)}]", width="stretch")
        st.caption(_size_text(size_on_disk(item.stored.folder)), width=70, text_alignment="right")
        if item.page:
            st.page_link(navigation.page(item.page), label="Open", query_params={"run": item_id})
        if _change_button(item, "Rename", ":material/edit:"):
            _rename_dialog(item)
        if _change_button(item, "Delete", ":material/delete:"):
            _delete_dialog(item)


def _change_button(item: _Item, label: str, icon: str) -> bool:
    key = f"{label.lower()}-{item.stored.folder.name}"
    pressed = st.button(label, key=key, icon=icon, type="tertiary", disabled=not item.may_change)
    return pressed and item.may_change


def _size_text(size: int) -> str:
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    if size >= 1e5:
        return f"{size / 1e6:.1f} MB"
    return f"{size / 1e3:.0f} kB"


@st.dialog("Rename")
def _rename_dialog(item: _Item) -> None:
    with st.form("rename", border=False):
        name = st.text_input("New name", item.name, max_chars=MAX_NAME)
        if st.form_submit_button("Save", type="primary"):
            with explained():
                item.rename(name)
                st.rerun()


@st.dialog("Delete")
def _delete_dialog(item: _Item) -> None:
    st.markdown(f"Delete **{as_text(item.name)}** for good? {item.deletion_note}")
    if notice := deletion_notice(item.stored):
        st.warning(as_text(notice))
    if st.button("Delete for good", type="primary"):
        with explained():
            item.delete()
            st.rerun()
