"""The pictures of the chosen cell: each severity on the user's own images, and the failures beside their originals."""

from html import escape

import streamlit as st

from fuzzlens.runs.scorecards import ScorecardSetup
from fuzzlens.scorecards import pictures
from fuzzlens.scorecards.classes import ClassResult
from fuzzlens.scorecards.pictures import Example, Picture
from fuzzlens.scorecards.results import Cell, Results
from fuzzlens.settings.scorecard import SEVERITIES
from fuzzlens.text import plural
from pages.components import custom, layout
from pages.components.pictures import THUMBNAIL_SIDE, img_tag
from pages.scorecard import address

_FAILURES = 8
_ALL_CLASSES = -1
_LARGE_KEY = "scorecard-large-pictures"
_LARGE_SIDE = 320


def size_switch() -> None:
    hint = "Small pictures hide fine noise and blur."
    st.toggle("Large pictures", key=_LARGE_KEY, help=hint, persist_state="session")


def _is_large() -> bool:
    return st.session_state.get(_LARGE_KEY, False)


def _grid(style: str, items: list[str]) -> str:
    if _is_large():
        style += " fl-large-pictures"
    return f'<div class="{style}">{"".join(items)}</div>'


def severity_strip(results: Results, cell: Cell) -> None:
    """One image at every severity. A click on a severity chooses it, and a click on the clean image shows the next."""
    position_key = f"strip-{results.store.id}"
    position = st.session_state.get(position_key, 0)
    example = pictures.at_every_severity(results, cell.condition.name, position)

    def on_pick(picked: str) -> None:
        if picked == "next":
            st.session_state[position_key] = position + 1
        else:
            address.choose_cell(picked)

    setup = results.setup
    tile = _tile(setup, example, example.clean, "Clean · next ›")
    buttons = [f'<button data-pick="next" title="Show another image">{tile}</button>']
    for severity, picture in zip(SEVERITIES, example.changed, strict=True):
        own_cell = results.cell(cell.condition.name, severity)
        tile = _tile(setup, example, picture, f"{severity}: {own_cell.strength}")
        buttons.append(
            f'<button data-pick="{escape(address.spelling(own_cell))}" {custom.pressed(own_cell == cell)} '
            f'title="{escape(own_cell.strength)}">{tile}</button>'
        )
    custom.picker(_grid("fl-severities", buttons), key="severity-strip", on_pick=on_pick)


def failures(results: Results, cell: Cell, suffering: list[ClassResult]) -> None:
    broken = results.broken(cell.column)
    if not broken:
        st.markdown("No image that the model reads rightly when clean fails here.")
        return
    setup = results.setup
    titles = {_ALL_CLASSES: "All classes"} | {result.label: setup.class_name(result.label) for result in suffering}
    with layout.row():
        st.markdown(f"**It breaks {plural(broken, 'image')}.** Each is shown beside its original.", width="stretch")
        label = layout.select("Class", titles, key=f"failures-{results.store.id}-{address.spelling(cell)}", width=200)
    found = pictures.failures(results, cell, _FAILURES, label=None if label == _ALL_CLASSES else label)
    if not found:
        st.caption("The run keeps only some of its images, and none of this class's failures is among them.")
    pairs = []
    for example in found:
        tiles = [f"<div>{_tile(setup, example, picture)}</div>" for picture in (example.clean, *example.changed)]
        pairs.append(f'<div title="Image {example.row:,} of the data">{"".join(tiles)}</div>')
    st.html(_grid("fl-pairs", pairs))


def _tile(setup: ScorecardSetup, example: Example, picture: Picture, heading: str = "") -> str:
    """A picture over the model's answer, which is red if it is not the label."""
    answer = setup.class_name(picture.prediction)
    style = "" if picture.prediction == example.label else "fl-wrong"
    above = f"<small>{escape(heading)}</small>" if heading else ""
    side = _LARGE_SIDE if _is_large() else THUMBNAIL_SIDE
    image = img_tag(picture.image, f"An image that is read as {answer}", side)
    return f'{above}{image}<span class="{style}">{escape(answer)}</span>'
