"""Plotly figures, as plain dicts: building `graph_objects` on every tick costs more than all the rest."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from fuzzlens.presentation.colours import PALETTE, colour
from fuzzlens.presentation.summary import coverage_text
from fuzzlens.records import Progress, Setup

Figure = dict[str, Any]
_Square = tuple[int, int, float, str, bool, int]  # column, row, share, text, whether dead, first neuron

ACCENT, GREY, RIGHT, WRONG = "#6A62F2", "#8C93A8", "#009E73", "#E2571E"
_DASHES = ("solid", "dash", "dashdot", "longdash")
_GRID = "rgba(128,136,160,0.2)"
_MAP_COLUMNS = 40


def base_layout(height: int, revision: str, **rest: Any) -> dict[str, Any]:
    clear = "rgba(0,0,0,0)"
    frame = {"height": height, "margin": {"l": 8, "r": 8, "t": 22, "b": 8}, "font": {"size": 13}}
    return {**frame, "paper_bgcolor": clear, "plot_bgcolor": clear, "uirevision": revision, **rest}


def axis(**rest: Any) -> dict[str, Any]:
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
    blank = axis(showticklabels=False, fixedrange=True)
    return {"data": [], "layout": base_layout(380, "waiting", annotations=[note], xaxis=blank, yaxis=blank)}


def coverage_curves(curve: Sequence[Progress], setup: Setup, against: str) -> Figure:
    """A line per criterion, over a dotted one at the seeds' own coverage. Each count gets a scale of its own."""
    x = [getattr(point, against) for point in curve]
    traces: list[dict[str, Any]] = []
    repeats: Counter[str] = Counter()
    counts = [spelling for spelling in curve[0].coverage if spelling not in setup.cells]
    for spelling, baseline in curve[0].coverage.items():
        is_share, hue = spelling in setup.cells, colour(spelling)
        value, count = coverage_text(spelling, curve[-1].coverage[spelling], setup.cells)
        shared = {
            "mode": "lines",
            "legendgroup": spelling,
            "yaxis": "y" if is_share else f"y{2 + counts.index(spelling)}",
        }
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
    layout = base_layout(
        350,
        against,
        xaxis=axis(title={"text": against, "standoff": 4}, rangemode="nonnegative"),
        yaxis=axis(tickformat=".0%", ticksuffix=" ", range=[-0.01, 1.02]),
        legend={"tracegroupgap": 5, "x": 1.02, "y": 1},
    )
    for place, spelling in enumerate(counts):
        right = {"overlaying": "y", "side": "right", "title": {"text": spelling, "standoff": 2}, "visible": place == 0}
        layout[f"yaxis{2 + place}"] = axis(showgrid=False, rangemode="tozero", **right)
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
            "name": escape(name),
            "uid": f"line{place}",
            "mode": "lines",
            "line": {"color": series_colour(place), "width": 2.5},
        }
        for place, (name, (x, y)) in enumerate(series.items())
    ]
    x_axis, y_axis = (
        axis(title={"text": x_title, "standoff": 4}),
        axis(tickformat=".1~%" if shares else "", ticksuffix=" "),
    )
    layout = base_layout(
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
            "marker": {"color": series_colour(place)},
            "x": (edges[:-1] + 0.025).tolist(),
            "y": (np.histogram(values, edges)[0] / len(values)).tolist(),
        }
        for place, (name, values) in enumerate(samples.items())
    ]
    line = {"type": "line", "x0": threshold, "x1": threshold, "yref": "paper", "y0": 0, "y1": 1}
    layout = base_layout(300, "bins", xaxis=axis(range=[0, 1]), yaxis=axis(tickformat=".0%", ticksuffix=" "))
    layout |= {"shapes": [{**line, "line": {"dash": "dot", "color": GREY}}]}
    return {"data": bars, "layout": {**layout, "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"}}}


def sweep(stops: np.ndarray, beliefs: np.ndarray, label: int, names: Sequence[str], now: float, title: str) -> Figure:
    """The confidence in the label and in its strongest rival, shaded wherever the model is wrong."""
    rival = int(np.where(np.arange(beliefs.shape[1]) == label, -1, beliefs.max(0)).argmax())
    figure = lines({}, title, title, height=235, shares=True)
    figure["data"] = [
        {
            "x": stops.tolist(),
            "y": beliefs[:, number].tolist(),
            "name": escape(names[number]),
            "mode": "lines",
            "line": {"color": hue, "width": 3},
        }
        for number, hue in ((label, RIGHT), (rival, WRONG))
    ]
    upright, half = {"yref": "paper", "y0": 0, "y1": 1}, (stops[1] - stops[0]) / 2
    shade = {"type": "rect", "fillcolor": WRONG, "opacity": 0.13, "line": {"width": 0}, **upright}
    shapes = [{**shade, "x0": stop - half, "x1": stop + half} for stop in stops[beliefs.argmax(1) != label].tolist()]
    figure["layout"]["shapes"] = [
        *shapes,
        {"type": "line", "x0": now, "x1": now, "line": {"color": GREY, "dash": "dot"}, **upright},
    ]
    figure["layout"]["yaxis"] |= {"range": [-0.02, 1.02], "tickformat": ".0%"}
    figure["layout"]["xaxis"] |= {"range": [float(stops[0]), float(stops[-1])]}
    return figure


def series_colour(place: int) -> str:
    """For what is no criterion: the accent for our own, grey for what it is compared with, then the palette."""
    return (ACCENT, GREY, *PALETTE[3::-1], *PALETTE[4:])[place % (2 + len(PALETTE))]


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
    x_axis = axis(tickformat=".0%", range=[0, 1], fixedrange=True)
    y_axis = axis(autorange="reversed", showgrid=False, ticksuffix="  ", fixedrange=True)
    return {"data": [bars], "layout": base_layout(290, "bars", xaxis=x_axis, yaxis=y_axis, bargap=0.4)}


def neuron_map(spelling: str, shares: np.ndarray, setup: Setup) -> Figure:
    """A square per neuron, in rows by layer. In a layer too wide for that, a square is the mean of several."""
    most_cells = _MAP_COLUMNS * (4 if len(setup.layers) <= 12 else 1)
    is_dead = np.isin(np.arange(len(shares)), setup.dead)
    cells: list[_Square] = []
    ticks, start, row = [], 0, 0
    for layer in setup.layers:
        group = math.ceil(layer.width / most_cells)
        for place, first in enumerate(range(0, layer.width, group)):
            last = min(first + group, layer.width) - 1
            span = slice(start + first, start + last + 1)
            share, dead = float(shares[span].mean()), bool(is_dead[span].all())
            which = f"neuron {first}" if first == last else f"neurons {first}–{last}"
            covered = "nothing to cover" if math.isnan(share) else f"{share:.0%} covered"
            text = f"{escape(layer.name)}, {which}: {covered}{', dead' if dead else ''}"
            cells.append((place % _MAP_COLUMNS, row + place // _MAP_COLUMNS, share, text, dead, span.start))
        ticks.append(row)
        start, row = start + layer.width, cells[-1][1] + 1
    names = [f"{escape(layer.name)} ({layer.width}) " for layer in setup.layers]
    x_axis = {"visible": False, "fixedrange": True, "range": [-0.5, _MAP_COLUMNS - 0.5]}
    y_axis = axis(tickvals=ticks, ticktext=names, showgrid=False, fixedrange=True, range=[row - 0.5, -0.5])
    height = 30 + row * (22 if row <= 16 else 15)
    layout = base_layout(height, "map", xaxis=x_axis, yaxis=y_axis, showlegend=False)
    return {"data": _map_traces(cells, row, colour(spelling)), "layout": layout}


def _map_traces(cells: list[_Square], rows: int, hue: str) -> list[dict[str, Any]]:
    z: list[list[float | None]] = [[None] * _MAP_COLUMNS for _ in range(rows)]
    labels = [[""] * _MAP_COLUMNS for _ in range(rows)]
    neurons: list[list[int | None]] = [[None] * _MAP_COLUMNS for _ in range(rows)]
    for x, y, share, text, _, neuron in cells:
        neurons[y][x] = neuron
        z[y][x], labels[y][x] = 0 if math.isnan(share) else round(share, 3), text
    squares = {
        "type": "heatmap",
        "z": z,
        "zmin": 0,
        "zmax": 1,
        "xgap": 2,
        "ygap": 3,
        "text": labels,
        "customdata": neurons,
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
        "marker": {"symbol": "x-thin", "size": 7, "line": {"width": 1.5, "color": GREY}},
    }
    return [squares, crosses]
