"""Showing a Plotly figure on a page."""

from collections.abc import Callable, Sequence
from typing import Any

from fuzzlens.records import Progress
from fuzzlens.views.colours import GREY
from fuzzlens.views.plotly import Figure
from pages.components import custom

RIGHT = "#009E73"
WRONG = "#E2571E"
FULL_HEIGHT = {"yref": "paper", "y0": 0, "y1": 1}  # for a shape that spans the chart from bottom to top
X_AXES = {"inputs": "inputs", "passes": "passes", "seconds": "seconds"}  # what a campaign can be plotted against


def x_values(curve: Sequence[Progress], against: str) -> list[float]:
    """A campaign's curve along one of `X_AXES`. The inputs that went to measuring would draw a flat stretch."""
    return [point.searched_inputs if against == "inputs" else getattr(point, against) for point in curve]


def live_chart(
    figure: Figure, *, key: str, alt: str, toolbar: bool = True, on_pick: Callable[[Any], None] | None = None
) -> dict[str, Any]:
    """A chart that is redrawn in place, for data that changes while it is watched. `st.plotly_chart` would flicker.

    Zoom and legend clicks last for as long as `key` and the layout's `uirevision` stay the same. A click gives
    `{"point": customdata}` and a dragged box `{"box": [x0, x1, y0, y1]}`, to `on_pick` and as the result.
    """
    data = {"figure": figure, "alt": alt, "toolbar": toolbar}
    return custom.mount("chart", data, key=key, on_event=on_pick) or {}


def preload() -> None:
    """Loads plotly.js while the user is still choosing, and not while a worker wants the cores."""
    custom.mount("chart", {}, key="preload")


def upright_line(x: float) -> dict[str, Any]:
    """A shape that marks one value of the x axis."""
    return {"type": "line", "x0": x, "x1": x, "line": {"color": GREY, "dash": "dot"}, **FULL_HEIGHT}
