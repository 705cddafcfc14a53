"""A study's heat map: a row for each strategy, a column for each criterion, and a mean in each square."""

from dataclasses import dataclass

import numpy as np

from fuzzlens.study.analysis import Analysis
from fuzzlens.study.measures import estimate_text, number_text
from fuzzlens.study.settings import Arm
from fuzzlens.views.view import HeatMap, TableCell

_MARKS = {"better": " ▲", "worse": " ▼"}


@dataclass(frozen=True)
class _Square:
    """One square. By default it is blank."""

    mean: float = np.nan
    text: str = ""
    tooltip: str = ""


def heat_map(analysis: Analysis) -> HeatMap:
    caption = f"{analysis.measure.help} ▲ ▼ Clearly better or worse than with no guide."
    if analysis.measure.by_criterion:
        columns = analysis.criteria
        rows = _rows_by_criterion(analysis)
        caption += " Shades compare within a column."
    else:
        columns = ["no guide", *analysis.criteria]
        rows = _rows_with_baseline_column(analysis)
    table = []
    for (name, squares), heats in zip(rows.items(), _strengths(analysis, list(rows.values())), strict=True):
        cells = [
            TableCell(each.text, heat, description=each.tooltip) for each, heat in zip(squares, heats, strict=True)
        ]
        table.append([TableCell(name), *cells])
    return HeatMap(("", *columns), table, is_amount=True, title=analysis.title, caption=caption)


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
    tooltip = f"{arm.label}: {estimate_text(estimate)} {analysis.measure.unit(criterion)}"
    if comparison := analysis.against("baseline", arm):
        text += _MARKS.get(comparison.outcome, "")
        tooltip += f". Against {comparison.other.label}: {comparison.outcome}"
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
