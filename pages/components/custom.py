"""Custom components: the views that Streamlit lacks, each drawn by a script in `assets/web`."""

from collections.abc import Callable
from functools import cache
from typing import Any

import streamlit as st

from fuzzlens.views.html import WEB


@cache
def _script(name: str) -> str:
    return (WEB / f"{name}.js").read_text(encoding="utf-8")


def mount(
    name: str,
    data: dict[str, Any],
    *,
    key: str,
    event: str = "picked",
    on_event: Callable[[Any], None] | None = None,
    width: Any = "stretch",
) -> Any:
    """Draws `assets/web/NAME.js` with `data`, and returns what the script has sent as `event`, or None.

    `on_event` gets the same value earlier, before the page runs again.
    """

    def callback() -> None:
        value = st.session_state.get(key, {}).get(event)  # a component that is no longer drawn has no state
        if on_event and value is not None:
            on_event(value)

    # Outside the shadow DOM, Plotly can place its legend and style.css applies.
    component = st.components.v2.component(f"fuzzlens_{name}", js=_script(name), isolate_styles=False)
    callbacks: dict[str, Any] = {f"on_{event}_change": callback}
    return component(key=key, data=data, width=width, **callbacks)[event]


def run_script(name: str, data: dict[str, Any] | None = None) -> None:
    """Runs `assets/web/NAME.js`, which draws nothing, so it gets no place in the layout."""
    mount(name, data or {}, key=f"script-{name}")
