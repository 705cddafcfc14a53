"""One audited image: the model's answer, where it looks, a box to test, and a person's word on its label."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import streamlit as st

from fuzzlens.audits.boxes import PixelBox
from fuzzlens.audits.results import AuditResults
from fuzzlens.audits.store import AuditStore
from fuzzlens.pictures import data_url, is_photograph
from fuzzlens.runs.catalogue import open_store
from pages.audits.address import AuditAddress
from pages.components import classroom, custom, image_inspector, layout, numbers
from pages.components.messages import as_text, explained
from pages.components.pictures import figures

if TYPE_CHECKING:
    from fuzzlens.audits.inspector import AuditInspector


@st.cache_resource(max_entries=2, show_spinner="Loading the model…")
def _load_inspector(run_id: str) -> "AuditInspector":
    from fuzzlens.audits.inspector import AuditInspector

    return AuditInspector(open_store(run_id, AuditStore))


def show_if_asked(results: AuditResults, address: AuditAddress) -> None:
    def title_of(row: int) -> str:
        label, answer = results.name(results.class_of(row)), results.name(results.answer_for(row))
        return f"{results.title(row)}: {'' if label == answer else f'{label} '}read as {answer}"

    image_inspector.show_if_asked(address, results.places, title_of, partial(_contents, results, address))


def _contents(results: AuditResults, address: AuditAddress, row: int) -> None:
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        following = image_inspector.move_buttons(address, "image", address.rows(results))
        _settle_buttons(results, address, row, following)
    (image,) = results.store.images([row])
    left, right = st.columns([34, 66], gap="medium")
    with left:
        data = {"src": data_url(image), "smooth": is_photograph(image.shape)}
        drawn = custom.mount("box", data, key=f"box-{results.store.id}-{row}", event="box")
        with explained():
            _box_test(results, address, row, drawn)
    with right:
        place = results.places[row]
        bars = [
            numbers.Bar(
                results.name(label), share, f"{share:.1%}", "right" if label == results.class_of(row) else "wrong"
            )
            for label, share in zip(results.top[place].tolist(), results.top_probabilities[place].tolist(), strict=True)
        ]
        numbers.bars("The model's answer", bars)
        if not results.store.in_memory and st.toggle(
            "Where it looks", address.view != "labels", key=f"heat-{address.view}"
        ):
            with explained():
                _where_it_looks(results, row)


def _settle_buttons(results: AuditResults, address: AuditAddress, row: int, following: int) -> None:
    store = results.store
    suspect = next((suspect for suspect in results.causes.suspects or () if suspect.row == row), None)
    if suspect is None or not classroom.owns(store):
        return
    for label, shortcut in ((results.class_of(row), "Y"), (suspect.suggested, "N")):
        button_type = layout.button_type(results.settled.get(row) == label)
        # A key for each image, so that a press meant for one never lands on the next.
        if st.button(as_text(f"It is {results.name(label)}"), f"{shortcut}-{row}", shortcut=shortcut, type=button_type):
            store.settle(row, label)
            address.go(image=following)
    if st.button("Undo", shortcut="U", disabled=not results.settled):
        undone = store.unsettle_last()
        address.go(image=row if undone is None else undone)


def _box_test(results: AuditResults, address: AuditAddress, row: int, drawn: list[float] | None) -> None:
    if results.store.in_memory or not classroom.owns(results.store):
        return
    answer = results.answer_for(row)
    if drawn is None or answer == results.setup.classes:
        st.caption("Suspect a part of it? Drag a box around it.")
        return
    if st.button(as_text(f"Test it as a shortcut to {results.name(answer)}"), type="primary", width="stretch"):
        height, width, _ = results.setup.image_shape
        box = PixelBox(*np.rint(np.multiply(drawn, [width, height, width, height])).astype(int).tolist())
        inspector = _load_inspector(results.store.id)
        with inspector.lock, st.spinner("Pasting it into other images…"):
            test = inspector.test_box(row, box)
        address.go(view="shortcuts", patch=test.key, image=None)


def _where_it_looks(results: AuditResults, row: int) -> None:
    inspector = _load_inspector(results.store.id)
    targets = dict.fromkeys([results.answer_for(row), results.class_of(row)])
    with inspector.lock:
        maps = [
            image_inspector.heat_map(inspector.model, inspector.image(row), target, f"For {results.name(target)}")
            for target in targets
            if target < results.setup.classes
        ]
    if maps:
        figures(maps, width=230)
