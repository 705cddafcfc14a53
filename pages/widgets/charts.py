"""Plotly figures, as plain dicts: building `graph_objects` on every tick costs more than all the rest."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from fuzzlens.records import Progress, Setup
from fuzzlens.runs.summary import coverage_text
from fuzzlens.settings.criteria import CriterionSettings

Figure = dict[str, Any]

# Okabe and Ito's colour-blind-safe hues, the blue lightened to show on the dark theme. A criterion keeps its place.
_PALETTE = ("#009E73", "#2F7FD1", "#D55E00", "#E69F00", "#CC79A7", "#56B4E9", "#8C93A8")
_DASHES = ("solid", "dash", "dashdot", "longdash")
_GRID = "rgba(128,136,160,0.2)"
_MAP_COLUMNS = 40


def colour(spelling: str) -> str:
    place = list(CriterionSettings.members).index(spelling.partition(":")[0])
    return _PALETTE[place % len(_PALETTE)]


def _layout(height: int, revision: str, **rest: Any) -> dict[str, Any]:
    clear = "rgba(0,0,0,0)"
    frame = {"height": height, "margin": {"l": 8, "r": 8, "t": 22, "b": 8}, "font": {"size": 13}}
    return {**frame, "paper_bgcolor": clear, "plot_bgcolor": clear, "uirevision": revision, **rest}


def _axis(**rest: Any) -> dict[str, Any]:
    return {"gridcolor": _GRID, "zeroline": False, "automargin": True, **rest}


def placeholder(text: str) -> Figure:
    note = {
        "text": text,
        "xref": "paper",
        "yref": "paper",
        "x": 0.5,
        "y": 0.5,
        "showarrow": False,
        "font": {"size": 17},
    }
    blank = _axis(showticklabels=False, fixedrange=True)
    return {"data": [], "layout": _layout(380, "waiting", annotations=[note], xaxis=blank, yaxis=blank)}


def coverage_curves(curve: Sequence[Progress], setup: Setup, against: str) -> Figure:
    """A line per criterion, over a dotted one at the seeds' own coverage. Counts get the right-hand axis."""
    x = [getattr(point, against) for point in curve]
    traces: list[dict[str, Any]] = []
    repeats: Counter[str] = Counter()
    for spelling, baseline in curve[0].coverage.items():
        is_share, hue = spelling in setup.cells, colour(spelling)
        value, count = coverage_text(spelling, curve[-1].coverage[spelling], setup.cells)
        shared = {"mode": "lines", "legendgroup": spelling, "yaxis": "y" if is_share else "y2"}
        dotted = {"color": hue, "width": 1.3, "dash": "dot"}
        level = {"x": [0, x[-1]], "y": [baseline] * 2, "line": dotted, "showlegend": False, "hoverinfo": "skip"}
        line = {
            "x": x,
            "y": [point.coverage[spelling] for point in curve],
            "name": f"<b>{spelling}  {value}</b><br><span style='font-size:11.5px'>{count}</span>",
            "line": {"color": hue, "width": 2.8, "dash": _DASHES[repeats[hue] % len(_DASHES)]},
            "hovertemplate": f"{spelling}: %{{y:{'.1%' if is_share else ','}}}<extra></extra>",
        }
        level["visible"] = bool(setup.seeds)
        traces += [{**shared, **level, "uid": f"seeds{len(traces)}"}, {**shared, **line, "uid": f"line{len(traces)}"}]
        repeats[hue] += 1
    layout = _layout(
        350,
        against,
        xaxis=_axis(title={"text": against, "standoff": 4}, rangemode="nonnegative"),
        yaxis=_axis(tickformat=".0%", ticksuffix=" ", range=[-0.01, 1.02]),
        legend={"tracegroupgap": 5, "x": 1.02, "y": 1},
    )
    if any(spelling not in setup.cells for spelling in curve[0].coverage):
        title = {"text": "patterns", "standoff": 2}
        layout["yaxis2"] = _axis(overlaying="y", side="right", showgrid=False, rangemode="tozero", title=title)
        layout["legend"]["x"] = 1.14
    return {"data": traces, "layout": layout}


def lines(
    series: Mapping[str, tuple[Sequence[float], Sequence[float | None]]],
    x_title: str,
    revision: str,
    *,
    height: int,
    shares: bool = False,
) -> Figure:
    traces = [
        {
            "x": x,
            "y": y,
            "name": name,
            "uid": f"line{place}",
            "mode": "lines",
            "line": {"color": _series_colour(place), "width": 2.5},
        }
        for place, (name, (x, y)) in enumerate(series.items())
    ]
    x_axis, y_axis = (
        _axis(title={"text": x_title, "standoff": 4}),
        _axis(tickformat=".1~%" if shares else "", ticksuffix=" "),
    )
    layout = _layout(
        height, revision, xaxis=x_axis, yaxis=y_axis, legend={"orientation": "h", "y": 1, "yanchor": "bottom"}
    )
    return {"data": traces, "layout": layout}


def histograms(samples: Mapping[str, np.ndarray], threshold: float) -> Figure:
    """Values from 0 to 1, as each sample's shares in twenty bins, with a line at the threshold."""
    edges = np.linspace(0, 1, 21)
    bars = [
        {
            "type": "bar",
            "name": name,
            "marker": {"color": _series_colour(place)},
            "x": (edges[:-1] + 0.025).tolist(),
            "y": (np.histogram(values, edges)[0] / len(values)).tolist(),
        }
        for place, (name, values) in enumerate(samples.items())
    ]
    line = {"type": "line", "x0": threshold, "x1": threshold, "yref": "paper", "y0": 0, "y1": 1}
    layout = _layout(300, "bins", xaxis=_axis(range=[0, 1]), yaxis=_axis(tickformat=".0%", ticksuffix=" "))
    layout |= {"shapes": [{**line, "line": {"dash": "dot", "color": _PALETTE[-1]}}]}
    return {"data": bars, "layout": {**layout, "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"}}}


def _series_colour(place: int) -> str:
    """For what is no criterion: the accent for our own, grey for what it is compared with, then the palette."""
    return ("#6A62F2", _PALETTE[-1], *_PALETTE[3::-1], *_PALETTE[4:6])[place % 8]


def coverage_bars(progress: Progress, setup: Setup) -> Figure:
    """The shares of a run that only measured."""
    names = list(setup.cells)
    bars = {
        "type": "bar",
        "orientation": "h",
        "y": names,
        "x": [progress.coverage[name] for name in names],
        "marker": {"color": [colour(name) for name in names]},
        "hovertemplate": "%{y}: %{x:.1%}<extra></extra>",
    }
    x_axis = _axis(tickformat=".0%", range=[0, 1], fixedrange=True)
    y_axis = _axis(autorange="reversed", showgrid=False, ticksuffix="  ", fixedrange=True)
    return {"data": [bars], "layout": _layout(290, "bars", xaxis=x_axis, yaxis=y_axis, bargap=0.4)}


def neuron_map(spelling: str, shares: np.ndarray, setup: Setup) -> Figure:
    """A square per neuron, in rows by layer. In a layer too wide for that, a square is the mean of several."""
    most_cells = _MAP_COLUMNS * (4 if len(setup.layers) <= 12 else 1)
    is_dead = np.isin(np.arange(len(shares)), setup.dead)
    cells: list[tuple[int, int, float, str, bool]] = []
    ticks, start, row = [], 0, 0
    for layer in setup.layers:
        group = math.ceil(layer.width / most_cells)
        for place, first in enumerate(range(0, layer.width, group)):
            last = min(first + group, layer.width) - 1
            span = slice(start + first, start + last + 1)
            share, dead = float(shares[span].mean()), bool(is_dead[span].all())
            which = f"neuron {first}" if first == last else f"neurons {first}–{last}"
            text = f"{escape(layer.name)}, {which}: {share:.0%} covered{', dead' if dead else ''}"
            cells.append((place % _MAP_COLUMNS, row + place // _MAP_COLUMNS, share, text, dead))
        ticks.append(row)
        start, row = start + layer.width, cells[-1][1] + 1
    names = [f"{escape(layer.name)} ({layer.width}) " for layer in setup.layers]
    x_axis = {"visible": False, "fixedrange": True, "range": [-0.5, _MAP_COLUMNS - 0.5]}
    y_axis = _axis(tickvals=ticks, ticktext=names, showgrid=False, fixedrange=True, range=[row - 0.5, -0.5])
    height = 30 + row * (22 if row <= 16 else 15)
    layout = _layout(height, "map", xaxis=x_axis, yaxis=y_axis, showlegend=False)
    return {"data": _map_traces(cells, row, colour(spelling)), "layout": layout}


def _map_traces(cells: list[tuple[int, int, float, str, bool]], rows: int, hue: str) -> list[dict[str, Any]]:
    z: list[list[float | None]] = [[None] * _MAP_COLUMNS for _ in range(rows)]
    labels = [[""] * _MAP_COLUMNS for _ in range(rows)]
    for x, y, share, text, _ in cells:
        z[y][x], labels[y][x] = round(share, 3), text
    squares = {
        "type": "heatmap",
        "z": z,
        "zmin": 0,
        "zmax": 1,
        "xgap": 2,
        "ygap": 3,
        "text": labels,
        "hoverinfo": "text",
        "hoverongaps": False,
        "colorscale": [[0, "rgba(128,136,160,0.16)"], [1, hue]],
        "colorbar": {"thickness": 8, "outlinewidth": 0, "tickformat": ".0%", "tickvals": [0, 0.5, 1]},
    }
    dead = [cell for cell in cells if cell[4]]
    crosses = {
        "x": [cell[0] for cell in dead],
        "y": [cell[1] for cell in dead],
        "mode": "markers",
        "hoverinfo": "skip",
        "marker": {"symbol": "x-thin", "size": 7, "line": {"width": 1.5, "color": _PALETTE[-1]}},
    }
    return [squares, crosses]
