"""The neuron map: a square for each neuron, in rows by layer, coloured by how much of it is covered."""

import math
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import streamlit as st

from fuzzlens.campaign.store import CampaignStore
from fuzzlens.records import Layer, Setup
from fuzzlens.text import plural
from fuzzlens.views.colours import GREY, colour
from fuzzlens.views.plotly import Figure, axis, base_layout
from pages.campaign.live.neuron_dialog import open_neuron
from pages.components import layout
from pages.components.charts import live_chart

_COLUMNS = 40
_ROWS_PER_LAYER = 4
_MANY_LAYERS = 12  # a model with more gets only one row for each


@dataclass(frozen=True)
class _NeuronSquare:
    """One neuron or, in a layer that is too wide for that, the mean of several. `neuron` is the first of them."""

    column: int
    row: int
    neuron: int
    share: float  # NaN if there is nothing to cover
    dead: bool
    tooltip: str


def neuron_map(store: CampaignStore, setup: Setup) -> None:
    state = store.state("coverage")
    criteria = {spelling: spelling for spelling in setup.cells if _state_key(spelling) in state}
    if not criteria:
        return
    with layout.row():
        st.subheader("Neuron map", help="Each square is a neuron. The stronger its colour, the more of it is covered.")
        inspect = st.button("Inspect a neuron", type="tertiary", icon=":material/search:", help="Or click its square.")
        spelling = layout.select("Criterion", criteria, key=f"map-{store.id}", width=190)
    figure = map_figure(spelling, state[_state_key(spelling)], setup)
    alt = f"Coverage of each neuron under {spelling}"
    picked = live_chart(figure, key=f"neurons-{store.id}", alt=alt, toolbar=False)
    if inspect:
        open_neuron(0)
    elif "point" in picked:
        open_neuron(picked["point"])
    if setup.dead:
        st.caption(
            f"× marks {plural(len(setup.dead), 'dead neuron')}, which never varied on the profile data. "
            f"They have no sections, so KMNC can reach at most {1 - len(setup.dead) / setup.neurons:.1%}."
        )


def _state_key(spelling: str) -> str:
    return f"coverage/{spelling}/by_neuron"


def map_figure(spelling: str, shares: np.ndarray, setup: Setup) -> Figure:
    """The map under one criterion. `shares` is how much of each neuron is covered, `[neurons]`."""
    max_squares = _COLUMNS if len(setup.layers) > _MANY_LAYERS else _COLUMNS * _ROWS_PER_LAYER
    dead = np.isin(np.arange(len(shares)), setup.dead)
    squares: list[_NeuronSquare] = []
    first_rows = []
    first_neuron = 0
    rows = 0
    for layer in setup.layers:
        first_rows.append(rows)
        squares += _layer_squares(layer, shares, dead, first_neuron, rows, max_squares)
        first_neuron += layer.width
        rows = squares[-1].row + 1
    names = [f"{escape(layer.name)} ({layer.width}) " for layer in setup.layers]
    x_axis = {"visible": False, "fixedrange": True, "range": [-0.5, _COLUMNS - 0.5]}
    y_axis = axis(tickvals=first_rows, ticktext=names, showgrid=False, fixedrange=True, range=[rows - 0.5, -0.5])
    row_height = 22 if rows <= 16 else 15
    return {
        "data": [_heat_map(squares, rows, colour(spelling)), _crosses(squares)],
        "layout": base_layout(30 + rows * row_height, "map", xaxis=x_axis, yaxis=y_axis, showlegend=False),
    }


def _layer_squares(
    layer: Layer, shares: np.ndarray, dead: np.ndarray, first_neuron: int, first_row: int, max_squares: int
) -> list[_NeuronSquare]:
    """One layer's squares. `shares` and `dead` cover all layers, and this one starts in them at `first_neuron`."""
    neurons_per_square = math.ceil(layer.width / max_squares)
    squares = []
    for index, start in enumerate(range(0, layer.width, neurons_per_square)):
        end = min(start + neurons_per_square, layer.width)
        span = slice(first_neuron + start, first_neuron + end)
        share = float(shares[span].mean())
        is_dead = bool(dead[span].all())
        row, column = divmod(index, _COLUMNS)
        tooltip = _tooltip(layer, range(start, end), share, is_dead)
        squares.append(
            _NeuronSquare(
                column=column, row=first_row + row, neuron=span.start, share=share, dead=is_dead, tooltip=tooltip
            )
        )
    return squares


def _tooltip(layer: Layer, neurons: range, share: float, is_dead: bool) -> str:
    which = f"neuron {neurons[0]}" if len(neurons) == 1 else f"neurons {neurons[0]}–{neurons[-1]}"
    covered = "nothing to cover" if math.isnan(share) else f"{share:.0%} covered"
    text = f"{escape(layer.name)}, {which}: {covered}"
    return f"{text}, dead" if is_dead else text


def _heat_map(squares: list[_NeuronSquare], rows: int, hue: str) -> dict[str, Any]:
    shares = np.full((rows, _COLUMNS), None)
    tooltips = np.full((rows, _COLUMNS), "", object)
    neurons = np.full((rows, _COLUMNS), None)
    for square in squares:
        place = (square.row, square.column)
        shares[place] = 0 if math.isnan(square.share) else round(square.share, 3)
        tooltips[place] = square.tooltip
        neurons[place] = square.neuron
    return {
        "type": "heatmap",
        "z": shares.tolist(),
        "zmin": 0,
        "zmax": 1,
        "xgap": 2,
        "ygap": 3,
        "text": tooltips.tolist(),
        "customdata": neurons.tolist(),
        "hoverinfo": "text",
        "hoverongaps": False,
        "colorscale": [[0, "rgba(128,136,160,0.16)"], [1, hue]],
        "colorbar": {"thickness": 8, "outlinewidth": 0, "tickformat": ".0%", "tickvals": [0, 0.5, 1]},
    }


def _crosses(squares: list[_NeuronSquare]) -> dict[str, Any]:
    dead = [square for square in squares if square.dead]
    return {
        "x": [square.column for square in dead],
        "y": [square.row for square in dead],
        "mode": "markers",
        "hoverinfo": "skip",
        "marker": {"symbol": "x-thin", "size": 7, "line": {"width": 1.5, "color": GREY}},
    }
