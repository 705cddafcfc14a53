"""A study's heat map: a row for each strategy, a column for each criterion, and a mean in each square."""

from dataclasses import dataclass
from html import escape

import numpy as np

from fuzzlens.study.analysis import Analysis
from fuzzlens.study.measures import estimate_text, number_text
from fuzzlens.study.settings import Arm
from fuzzlens.views.plotly import Figure, base_layout, category_axis

_MARKS = {"better": " ▲", "worse": " ▼"}
_MANY_COLUMNS = 8
_MANY_ROWS = 6


@dataclass(frozen=True)
class _Square:
    """One square. By default it is blank."""

    mean: float = np.nan
    text: str = ""
    tooltip: str = ""


def heat_map(analysis: Analysis) -> Figure:
    if analysis.measure.by_criterion:
        columns = analysis.criteria
        rows = _rows_by_criterion(analysis)
    else:
        columns = ["no guide", *analysis.criteria]
        rows = _rows_with_baseline_column(analysis)
    squares = list(rows.values())
    trace = {
        "type": "heatmap",
        "z": _strengths(analysis, squares),
        "zmin": 0,
        "zmax": 1,
        "xgap": 3,
        "ygap": 3,
        "text": [[square.text for square in row] for row in squares],
        "texttemplate": "%{text}",
        "textfont": {"size": 13},
        "hovertext": [[square.tooltip for square in row] for row in squares],
        "hoverinfo": "text",
        "hoverongaps": False,
        "colorscale": [[0, "rgba(128,136,160,0.1)"], [1, "rgba(106,98,242,0.7)"]],
        "showscale": False,
    }
    x_axis = category_axis(columns, side="top", range=[-0.5, len(columns) - 0.5], tickangle=0)
    if len(columns) > _MANY_COLUMNS:
        x_axis["ticktext"] = [name.replace(":", "<br>") for name in x_axis["ticktext"]]
    y_axis = category_axis([f"{name} " for name in rows], range=[len(rows) - 0.5, -0.5])
    row_height = 35 if len(rows) > _MANY_ROWS else 52
    return {"data": [trace], "layout": base_layout(60 + len(rows) * row_height, "grid", xaxis=x_axis, yaxis=y_axis)}


def _rows_by_criterion(analysis: Analysis) -> dict[str, list[_Square]]:
    """Every criterion measures a baseline anew, so it gets a row of its own, under the first strategy that has it."""
    settings = analysis.study.settings
    strategies = []
    for strategy in settings.guided:
        strategies += [strategy, strategy.baseline]
    rows = {}
    for strategy in dict.fromkeys([*strategies, *settings.baselines]):
        rows[strategy.label] = [
            _square(analysis, Arm(strategy.spelling, criterion if strategy.guided else None), criterion)
            for criterion in analysis.criteria
        ]
    return rows


def _rows_with_baseline_column(analysis: Analysis) -> dict[str, list[_Square]]:
    """Each guided strategy's row starts with its baseline. A baseline that is another strategy also gets a row."""
    settings = analysis.study.settings
    rows = {}
    for strategy in settings.guided:
        baseline = _square(analysis, Arm(strategy.baseline.spelling))
        guided = [_square(analysis, Arm(strategy.spelling, criterion), criterion) for criterion in analysis.criteria]
        rows[strategy.label] = [baseline, *guided]
    unguided_versions = {strategy.baseline for strategy in settings.guided if strategy.baseline.name == strategy.name}
    blanks = [_Square() for _ in analysis.criteria]
    for strategy in settings.baselines:
        if strategy not in unguided_versions:
            rows[strategy.label] = [_square(analysis, Arm(strategy.spelling)), *blanks]
    return rows


def _square(analysis: Analysis, arm: Arm, criterion: str | None = None) -> _Square:
    estimate = analysis.estimate(arm, criterion)
    if estimate is None:
        return _Square()
    text = number_text(estimate.mean)
    tooltip = f"{escape(arm.label)}<br>{estimate_text(estimate)} {analysis.measure.unit(criterion)}"
    if comparison := analysis.against("baseline", arm):
        text += _MARKS.get(comparison.outcome, "")
        tooltip += f"<br>Against {escape(comparison.other.label)}: {comparison.outcome}"
    return _Square(estimate.mean, text, tooltip)


def _strengths(analysis: Analysis, squares: list[list[_Square]]) -> list[list[float | None]]:
    """Each square's colour, from 0 for the worst mean to 1 for the best, or None if it is blank."""
    scores = np.array([[square.mean for square in row] for row in squares])
    if not analysis.measure.more_is_better:
        scores = -scores
    axis = 0 if analysis.measure.by_criterion else None  # values under two criteria do not compare
    worst = np.fmin.reduce(scores, axis)
    best = np.fmax.reduce(scores, axis)
    strengths = (scores - worst) / np.where(best > worst, best - worst, 1)
    return [[None if np.isnan(strength) else strength for strength in row] for row in strengths.round(3).tolist()]
