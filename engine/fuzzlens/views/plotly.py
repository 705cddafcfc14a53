"""Blocks as Plotly figures. Plotly reads text as markup, so it is escaped.

Figures are plain dicts, because building `graph_objects` on every tick would cost more than all the rest of a page.
"""

from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

from fuzzlens.views.colours import series_colour
from fuzzlens.views.view import Curves, HeatMap, Series

if TYPE_CHECKING:
    import plotly.graph_objects as go

Figure = dict[str, Any]
LEGEND_ABOVE = {"orientation": "h", "y": 1, "yanchor": "bottom"}
_TRANSPARENT = "rgba(0,0,0,0)"
_FONT_SIZE = 13
_ROW_HEIGHT = 24
_FEW_POINTS = 7  # fewer are each marked, since a line alone would show little or nothing
_GRID = "rgba(128,136,160,0.2)"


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


def line_chart(curves: Curves, revision: str = "", height: int = 380, **layout: Any) -> Figure:
    """`layout` takes the place of the usual parts of Plotly's layout, such as an axis."""
    traces = []
    for index, (name, line) in enumerate(curves.series.items()):
        hue = curves.colours[name]
        shared = {"legendgroup": str(index), "visible": "legendonly" if line.is_hidden else True}
        if line.band:
            traces.append({**shared, **_band(line), "uid": f"band{index}", "fillcolor": hue})
        trace = {
            "x": line.x,
            "y": line.y,
            "name": escape(name),
            "uid": f"line{index}",
            "mode": "lines" if len(line.x) >= _FEW_POINTS else "lines+markers",
            "line": {"color": hue, "width": 2.5, "dash": "dash" if line.is_dashed else "solid"},
        }
        traces.append(shared | trace)
    y_axis = axis(tickformat=".1~%" if curves.has_shares else "", ticksuffix=" ")
    usual = {"xaxis": axis(curves.x_title), "yaxis": y_axis, "legend": LEGEND_ABOVE}
    return {"data": traces, "layout": base_layout(height, revision, **usual | layout)}


def _band(line: Series) -> dict[str, Any]:
    """Its outline runs out along the upper edge, and back along the lower."""
    lows, highs = zip(*line.band, strict=True)
    outline = {"x": [*line.x, *reversed(line.x)], "y": [*highs, *reversed(lows)]}
    return {**outline, "mode": "none", "fill": "toself", "opacity": 0.18, "showlegend": False, "hoverinfo": "skip"}


def share_axis(title: str = "") -> dict[str, Any]:
    """An axis that shows all from 0% to 100%."""
    return axis(title, tickformat=".0%", ticksuffix=" ", range=[-0.02, 1.02])


def shares_and_counts(shares: Curves, counts: Curves) -> Figure:
    """Two sets of curves in one chart. The counts have their axis on the right."""
    figure = line_chart(shares, yaxis=share_axis())
    for trace in line_chart(counts)["data"]:
        figure["data"].append(trace | {"uid": None, "legendgroup": None, "yaxis": "y2"})
    on_right = {"overlaying": "y", "side": "right", "tickmode": "auto", "showgrid": False}
    figure["layout"]["yaxis2"] = axis(counts.title, rangemode="tozero", **on_right)
    return figure


def heat_chart(heat_map: HeatMap) -> Figure:
    rows = [row[1:] for row in heat_map.cells]
    trace = {
        "type": "heatmap",
        "z": [[cell.heat for cell in row] for row in rows],
        "text": [[escape(cell.text) for cell in row] for row in rows],
        "hovertext": [[escape(cell.description) for cell in row] for row in rows],
        "texttemplate": "%{text}",
        "textfont": {"color": "#222"},
        "hoverinfo": "text",
        "colorscale": [[(heat + 1) / 2, heat_map.colour(heat)] for heat in (-1, -0.001, 0.001, 1)],
        "zmin": -1,
        "zmax": 1,
        "showscale": False,
        "xgap": 1,
        "ygap": 1,
    }
    x_axis = category_axis(heat_map.header[1:])
    y_axis = category_axis([row[0].text for row in heat_map.cells], autorange="reversed")
    layout = base_layout(160 + _ROW_HEIGHT * len(rows), "", xaxis=x_axis, yaxis=y_axis, title=escape(heat_map.title))
    return {"data": [trace], "layout": {**layout, "margin": {"t": 48}}}


def bar_chart(shares: Mapping[str, Mapping[Any, float]], y_title: str = "", height: int = 380, **layout: Any) -> Figure:
    """A set of bars for each name, with a bar for each of its shares. A bar's place is a name or a number."""
    traces = []
    for index, (name, bars) in enumerate(shares.items()):
        places = [escape(place) if isinstance(place, str) else place for place in bars]
        marker = {"color": series_colour(index)}
        traces.append({"type": "bar", "name": escape(name), "x": places, "y": list(bars.values()), "marker": marker})
    usual = {"xaxis": axis(type="category"), "yaxis": axis(y_title, tickformat=".0%"), "legend": LEGEND_ABOVE}
    return {"data": traces, "layout": base_layout(height, "", **usual | layout)}


def as_object(figure: Figure) -> "go.Figure":
    """The figure as a Python caller expects it."""
    import plotly.graph_objects as go

    return go.Figure(figure)
