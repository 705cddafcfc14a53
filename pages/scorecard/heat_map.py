"""The heat map of conditions and severities, in which every cell is a button."""

from html import escape

import streamlit as st

from fuzzlens.scorecards import wording
from fuzzlens.scorecards.heat_map import Square, rows
from fuzzlens.scorecards.results import Cell, Results
from fuzzlens.settings.scorecard import SEVERITIES
from fuzzlens.text import plural
from pages.components import custom
from pages.scorecard import address


def heat_map(results: Results, chosen: Cell) -> None:
    # The switch is under the map, but the map needs its value.
    place = st.container()
    worst_first = st.toggle("Worst first", key="scorecard-worst-first", persist_state="session")
    title = f"{wording.measure_title(results.setup)} at severity"
    parts = [f"<b>{title}</b>", *(f"<b>{severity}</b>" for severity in SEVERITIES)]
    for row in rows(results, worst_first=worst_first):
        parts.append(f"<span>{escape(row[0].cell.condition.title)}</span>")
        parts += [_button(square, is_chosen=square.cell == chosen) for square in row]
    with place:
        html = f'<div class="fl-heat-map">{"".join(parts)}</div>'
        custom.picker(html, key=f"heat-map-{results.store.id}", on_pick=address.choose_cell)
    st.caption(
        f"Each cell rests on the same {plural(results.images, 'image')}. Its line is the 95% interval, on a scale "
        "from 0 to 100%. A bold figure is clearly worse than for the clean images."
    )


def _button(square: Square, *, is_chosen: bool) -> str:
    style = f"--fl-share:{square.heat:.0%};--fl-low:{square.figure.low:.1%};--fl-high:{square.figure.high:.1%}"
    description = escape(square.description)
    return (
        f'<button data-pick="{escape(address.spelling(square.cell))}" {custom.pressed(is_chosen)} style="{style}" '
        f'class="{"fl-harmful" if square.cell.is_harmful else ""}" title="{description}" aria-label="{description}">'
        f"{square.figure.value:.0%}</button>"
    )
