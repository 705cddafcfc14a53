"""A study's figures: the heat map, curves with bands, and intervals."""

from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np

from fuzzlens.settings.study import Arm
from fuzzlens.study.analysis import Analysis
from fuzzlens.study.measures import estimate_text, number_text
from pages.components.charts import Figure, axis, base_layout

MARKS = {"better": " ▲", "worse": " ▼"}
_Square = tuple[Arm, str | None]


class Line(NamedTuple):
    """An arm to draw, measured by `criterion` if the measure needs one."""

    arm: Arm
    criterion: str | None
    name: str
    colour: str
    shown: bool = True


def _squares(analysis: Analysis) -> tuple[list[str], dict[str, list[_Square | None]]]:
    """The columns, and each row's arms. A baseline gets a row of its own if every criterion measures it anew."""
    settings, criteria = analysis.study.settings, analysis.criteria
    rows: dict[str, list[_Square | None]] = {}
    if analysis.measure.by_criterion:
        order = [each for strategy in settings.guided for each in (strategy, strategy.baseline)]
        for each in dict.fromkeys([*order, *settings.baselines]):
            rows[each.label] = [(Arm(each.spelling, name if each.guided else None), name) for name in criteria]
        return criteria, rows
    for each in settings.guided:
        guided = ((Arm(each.spelling, name), name) for name in criteria)
        rows[each.label] = [(Arm(each.baseline.spelling), None), *guided]
    own = {each.baseline for each in settings.guided if each.baseline.name == each.name}
    for each in (each for each in settings.baselines if each not in own):
        rows[each.label] = [(Arm(each.spelling), None), *[None] * len(criteria)]
    return ["no guide", *criteria], rows


def heat_map(analysis: Analysis) -> Figure:
    """Strategies by criteria. The better a mean, the stronger its colour: within its column, if by criterion."""
    columns, rows = _squares(analysis)
    cells = [[_describe(analysis, square) for square in row] for row in rows.values()]
    means = np.array([[mean for mean, *_ in row] for row in cells]) * (1 if analysis.measure.more_is_better else -1)
    within = 0 if analysis.measure.by_criterion else None
    low, high = np.fmin.reduce(means, within), np.fmax.reduce(means, within)
    strength = (means - low) / np.where(high > low, high - low, 1)
    squares = {
        "type": "heatmap",
        "z": [[None if np.isnan(value) else value for value in row] for row in strength.round(3).tolist()],
        "zmin": 0,
        "zmax": 1,
        "xgap": 3,
        "ygap": 3,
        "text": [[text for _, text, _ in row] for row in cells],
        "texttemplate": "%{text}",
        "textfont": {"size": 13},
        "hovertext": [[hover for *_, hover in row] for row in cells],
        "hoverinfo": "text",
        "hoverongaps": False,
        "colorscale": [[0, "rgba(128,136,160,0.1)"], [1, "rgba(106,98,242,0.7)"]],
        "showscale": False,
    }
    x_axis = _categories(columns, side="top", range=[-0.5, len(columns) - 0.5], tickangle=0)
    if len(columns) > 8:
        x_axis["ticktext"] = [name.replace(":", "<br>") for name in x_axis["ticktext"]]
    y_axis = _categories([f"{name} " for name in rows], range=[len(rows) - 0.5, -0.5])
    height = 60 + len(rows) * (52 if len(rows) <= 6 else 35)
    return {"data": [squares], "layout": base_layout(height, "grid", xaxis=x_axis, yaxis=y_axis)}


def _categories(names: Sequence[str], **rest: Any) -> dict[str, Any]:
    ticks = {"tickvals": list(range(len(names))), "ticktext": list(map(escape, names)), "ticks": ""}
    return axis(**ticks, showgrid=False, fixedrange=True, **rest)


def _describe(analysis: Analysis, square: _Square | None) -> tuple[float, str, str]:
    """A square's mean, its text and its tooltip."""
    if square is None or (estimate := analysis.estimate(*square)) is None:
        return np.nan, "", ""
    arm, criterion = square
    hover = f"{escape(arm.label)}<br>{estimate_text(estimate)} {analysis.measure.unit(criterion)}"
    if versus := analysis.against("baseline", arm):
        hover += f"<br>Against {escape(versus.other.label)}: {versus.outcome}"
    return estimate.mean, number_text(estimate.mean) + MARKS.get(versus.outcome if versus else "", ""), hover


def bands(analysis: Analysis, lines: Sequence[Line]) -> Figure:
    """Each mean along the budget, inside its 95% interval. Baselines are dashed."""
    traces: list[dict[str, Any]] = []
    for place, line in enumerate(lines):
        band = analysis.band(line.arm, line.criterion)
        x = np.linspace(0, analysis.study.settings.passes, len(band)).tolist()
        means, margins = np.array([each.mean for each in band]), np.array([each.margin or 0 for each in band])
        outline = {"x": x + x[::-1], "y": [*(means + margins).tolist(), *(means - margins)[::-1].tolist()]}
        fill = {"fill": "toself", "fillcolor": line.colour, "opacity": 0.15, "line": {"width": 0}}
        stroke = {"color": line.colour, "width": 2.5, "dash": "solid" if line.arm.guide else "dash"}
        shared = {"mode": "lines", "legendgroup": str(place), "visible": line.shown or "legendonly"}
        traces += [
            {**shared, **outline, **fill, "showlegend": False, "hoverinfo": "skip", "uid": f"band{place}"},
            {**shared, "x": x, "y": means.tolist(), "line": stroke, "name": escape(line.name), "uid": f"mean{place}"},
        ]
    x_axis = axis(title={"text": "passes", "standoff": 4})
    revision = f"{analysis.measure.key} {analysis.models} {lines}"
    layout = base_layout(
        _height(lines), revision, xaxis=x_axis, yaxis=axis(ticksuffix=" "), legend={"tracegroupgap": 0}
    )
    return {"data": traces, "layout": layout}


def intervals(analysis: Analysis, lines: Sequence[Line]) -> Figure:
    """Each mean at the end of the budget, with its 95% interval."""
    traces = [
        {
            "x": [estimate.mean],
            "y": [place],
            "error_x": {"array": [estimate.margin or 0], "color": line.colour, "thickness": 2.5, "width": 5},
            "mode": "markers",
            "marker": {"color": line.colour, "size": 10},
            "hovertext": estimate_text(estimate),
            "hoverinfo": "text",
        }
        for place, line in enumerate(lines)
        if (estimate := analysis.estimate(line.arm, line.criterion))
    ]
    y_axis = _categories([f"{line.name} " for line in lines], range=[len(lines) - 0.5, -0.5])
    layout = base_layout(_height(lines), f"{analysis.measure.key} {lines}", xaxis=axis(), yaxis=y_axis)
    return {"data": traces, "layout": {**layout, "showlegend": False}}


def _height(lines: Sequence[Line]) -> int:
    return max(320, 40 + 29 * len(lines))
