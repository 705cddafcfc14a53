"""Mounting the network view, whose scripts and styles are in `assets/web/network`."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from fuzzlens.inside.scripts import script, styles

Plain = dict[str, Any]
OnPick = Callable[[int | None], None]


def network(scene: Plain, *, key: str, on_pick: OnPick, card: Plain | None = None, height: int = 0) -> None:
    """The network, and over it the `card` of a neuron. `on_pick` gets the one that is clicked, or None to close it."""
    _mount({"scene": scene | {"height": height}, "card": card}, key, on_pick)


def neuron_card(card: Plain, *, key: str, on_pick: OnPick) -> None:
    _mount({"card": card}, key, on_pick)


def boundary(boundary_map: Plain, *, key: str, height: int) -> None:
    _mount({"boundary": boundary_map | {"height": height}}, key, None)


def _mount(data: Plain, key: str, on_pick: OnPick | None) -> None:
    def callback() -> None:
        if on_pick and (picked := st.session_state[key].get("picked")):
            on_pick(picked["neuron"])

    component = st.components.v2.component("fuzzlens_network", js=script(), css=styles())
    component(key=key, data=data, on_picked_change=callback)
