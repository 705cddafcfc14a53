"""Plotly charts: the two ways to show one, and the parts that figures share.

Figures are plain dicts, because building `graph_objects` on every tick would cost more than all the rest of a page.
"""

from collections.abc import Callable, Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

import streamlit as st

from fuzzlens.presentation.colours import PALETTE
from pages.components import custom

Figure = dict[str, Any]

ACCENT = "#6A62F2"
GREY = "#8C93A8"
RIGHT = "#009E73"
WRONG = "#E2571E"
LEGEND_ABOVE = {"orientation": "h", "y": 1, "yanchor": "bottom"}
FULL_HEIGHT = {"yref": "paper", "y0": 0, "y1": 1}  # for a shape that spans the chart from bottom to top
X_AXES = {"inputs": "inputs", "passes": "passes", "seconds": "seconds"}  # what a campaign can be plotted against
_TRANSPARENT = "rgba(0,0,0,0)"
_FONT_SIZE = 13
_FEW_POINTS = 4  # with fewer, a line alone would show little or nothing
_GRID = "rgba(128,136,160,0.2)"
# The palette's first four are reversed, so that a third series is orange and not a blue beside the accent.
_SERIES_COLOURS = (ACCENT, GREY, *reversed(PALETTE[:4]), *PALETTE[4:])


class Series(NamedTuple):
    """The points of one line. A `y` of None leaves a gap."""

    x: Sequence[float]
    y: Sequence[float | None]


def live_chart(
    figure: Figure, *, key: str, alt: str, toolbar: bool = True, on_pick: Callable[[Any], None] | None = None
) -> dict[str, Any]:
    """A chart that is redrawn in place, for data that changes while it is watched. `st.plotly_chart` would flicker.

    Zoom and legend clicks last for as long as `key` and the layout's `uirevision` stay the same. A click gives
    `{"point": customdata}` and a dragged box `{"box": [x0, x1, y0, y1]}`, to `on_pick` and as the result.
    """
    data = {"figure": figure, "alt": alt, "toolbar": toolbar}
    return custom.mount("chart", data, key=key, on_event=on_pick) or {}


def still_chart(figure: Figure, *, alt: str) -> None:
    """Streamlit's own chart, without the toolbar, which offers an upload to Plotly's cloud."""
    st.plotly_chart(figure, height=figure["layout"]["height"], config={"displayModeBar": False}, alt=alt)


def preload() -> None:
    """Loads plotly.js while the user is still choosing, and not while a worker wants the cores."""
    custom.mount("chart", {}, key="preload")


def base_layout(height: int, revision: str, **more: Any) -> dict[str, Any]:
    """A layout that suits both themes. The viewer's zoom is kept until `revision` changes."""
    return {
        "height": height,
        "margin": {"l": 8, "r": 8, "t": 22, "b": 8},
        "font": {"size": _FONT_SIZE},
        "paper_bgcolor": _TRANSPARENT,
        "plot_bgcolor": _TRANSPARENT,
        "uirevision": revision,
        **more,
    }


def axis(title: str = "", **more: Any) -> dict[str, Any]:
    return {
        "title": {"text": title, "standoff": 4},
        "tickfont": {"size": _FONT_SIZE},
        "gridcolor": _GRID,
        "zeroline": False,
        "automargin": True,
        **more,
    }


def category_axis(names: Sequence[str], **more: Any) -> dict[str, Any]:
    """An axis that has the names at 0, 1, 2 and so on."""
    positions = list(range(len(names)))
    labels = [escape(name) for name in names]
    return axis(tickvals=positions, ticktext=labels, ticks="", showgrid=False, fixedrange=True, **more)


def series_colour(index: int) -> str:
    """The colour of a series that is no criterion: the accent for the first, and grey for what it is compared with."""
    return _SERIES_COLOURS[index % len(_SERIES_COLOURS)]


def upright_line(x: float) -> dict[str, Any]:
    """A shape that marks one value of the x axis."""
    return {"type": "line", "x0": x, "x1": x, "line": {"color": GREY, "dash": "dot"}, **FULL_HEIGHT}


def lines(series: Mapping[str, Series], x_title: str, revision: str, *, height: int, shares: bool = False) -> Figure:
    """A line for each named series. With `shares`, the y axis is in percent."""
    traces = [
        {
            "x": points.x,
            "y": points.y,
            "name": escape(name),
            "uid": f"line{index}",
            "mode": "lines" if len(points.x) >= _FEW_POINTS else "lines+markers",
            "line": {"color": series_colour(index), "width": 2.5},
        }
        for index, (name, points) in enumerate(series.items())
    ]
    y_axis = axis(tickformat=".1~%" if shares else "", ticksuffix=" ")
    layout = base_layout(height, revision, xaxis=axis(x_title), yaxis=y_axis, legend=LEGEND_ABOVE)
    return {"data": traces, "layout": layout}
