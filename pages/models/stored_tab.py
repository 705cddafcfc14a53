"""The "Everything stored" tab: models, data, mutators, generators and runs with their size, to rename or delete."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter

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
from pages.components import classroom, navigation, sources
from pages.components.messages import as_text, explained
from pages.components.titles import naming_fields
from pages.models.address import MAX_NAME, ModelsAddress

PAGE_SIZE = 20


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


def stored_tab(address: ModelsAddress) -> None:
    runs = list_runs()
    sections: dict[str, Sequence[library.Entry | Store]] = {
        "Models": sources.own_entries("model"),
        "Images": sources.own_entries("data"),
        "Mutators": sources.own_entries("mutator"),
        "Generators": [store for store in runs if store.kind == GeneratorStore.kind],
        "Runs": [store for store in runs if store.kind != GeneratorStore.kind],
    }
    everything = [(title, stored) for title, section in sections.items() for stored in section]
    with st.container(border=True, gap="xsmall"):
        for title, section in groupby(address.page_of(everything, PAGE_SIZE), key=itemgetter(0)):
            st.subheader(title)
            for _, stored in section:
                _line(address, _item(stored))
        if not everything:
            st.caption("Nothing yet.")
    for action, dialog in (("rename", _rename_dialog), ("delete", _delete_dialog)):
        items = [_item(stored) for _, stored in everything if stored.folder.name == getattr(address, action)]
        if items and items[0].may_change:
            close = partial(address.go, rename=None, delete=None)
            st.dialog(action.title(), on_dismiss=close)(dialog)(items[0], close)
            break
    if not in_classroom():
        st.caption(as_text(f"All of it is in {home()}."))


def _item(stored: library.Entry | Store) -> _Item:
    return _run_item(stored) if isinstance(stored, Store) else _entry_item(stored)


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


def _line(address: ModelsAddress, item: _Item) -> None:
    item_id = item.stored.folder.name
    with st.container(horizontal=True, vertical_alignment="center", key=f"item-{item_id}"):
        st.markdown(f"**{as_text(item.name)}** &nbsp; :gray[{as_text(item.description)}]", width="stretch")
        st.caption(_size_text(size_on_disk(item.stored.folder)), width=70, text_alignment="right")
        if item.page:
            navigation.link(item.page, "Open", "", run=item_id)
        for action, icon in (("rename", ":material/edit:"), ("delete", ":material/delete:")):
            key = f"{action}-{item_id}"
            if st.button(action.title(), key=key, icon=icon, type="tertiary", disabled=not item.may_change):
                address.go(**{action: item_id})


def _size_text(size: int) -> str:
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    if size >= 1e5:
        return f"{size / 1e6:.1f} MB"
    return f"{size / 1e3:.0f} kB"


def _rename_dialog(item: _Item, close: Callable[[], None]) -> None:
    with st.form("rename", border=False):
        name = st.text_input("New name", item.name, max_chars=MAX_NAME)
        if st.form_submit_button("Save", type="primary"):
            with explained():
                item.rename(name)
                close()


def _delete_dialog(item: _Item, close: Callable[[], None]) -> None:
    st.markdown(f"Delete **{as_text(item.name)}** for good? {item.deletion_note}")
    if notice := deletion_notice(item.stored):
        st.warning(as_text(notice))
    if st.button("Delete for good", type="primary"):
        with explained():
            item.delete()
            close()
