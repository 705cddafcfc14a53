"""The map of mutators and true classes, which fills in as weaknesses are found. A click opens a cell in the Gallery."""

import json
from collections.abc import Sequence
from html import escape

import streamlit as st

from fuzzlens.presentation.weakness_map import WeaknessMap, weakness_map
from fuzzlens.records import Setup
from fuzzlens.runs import CampaignStore
from fuzzlens.runs.weakness_groups import Discovery
from pages.components import custom, navigation

_HELP = (
    "Each number is how many different wrong classes one true class has turned into under one change alone. "
    "An empty cell means that nothing was found, not that nothing is there."
)


def draw(store: CampaignStore, setup: Setup, weaknesses: Sequence[Discovery]) -> None:
    grid = weakness_map(store, setup, weaknesses)
    column_noun = store.settings.strategy.operator
    if grid.mutators != setup.operators:  # several aims share one column
        column_noun = "change"
    with st.container(horizontal=True, vertical_alignment="center", height=38, border=False):
        st.subheader(f"Weaknesses by {column_noun} and class", help=_HELP)
    picked = custom.mount("picker", {"html": _html(grid)}, key=f"weakness-map-{store.id}")
    if picked:
        label, mutator = json.loads(picked)
        navigation.go_to("gallery", run=store.id, label=setup.class_name(label), needs=mutator)
    st.caption(f"{grid.caption} Click a cell to see them.")


def _html(grid: WeaknessMap) -> str:
    cells = ["<span></span>"]
    cells += [f'<span class="fl-turned" title="{escape(title)}">{escape(title)}</span>' for title in grid.titles]
    for row in grid.rows:
        cells.append(f'<span title="{escape(row.name)}">{escape(row.name)}</span>')
        for mutator, title, count in zip(grid.mutators, grid.titles, row.counts, strict=True):
            if count == 0:
                cells.append("<i></i>")
                continue
            description = escape(f"{row.name} under {title}: {count} wrong {'class' if count == 1 else 'classes'}")
            pick = escape(json.dumps([row.label, mutator]))
            attributes = f'data-pick="{pick}" title="{description}" aria-label="{description}"'
            cells.append(f'<button {attributes} style="--fl-share:{count / grid.largest:.0%}">{count}</button>')
    return f'<div class="fl-matrix fl-weakness-map" style="--fl-columns:{len(grid.mutators)}">{"".join(cells)}</div>'
