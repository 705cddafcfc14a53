"""One row or column of a study's grid in detail: its means with their intervals, and its tests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import streamlit as st

from fuzzlens.settings.strategies import AttackSettings, StrategySettings
from fuzzlens.study.analysis import Analysis
from fuzzlens.study.measures import estimate_text
from fuzzlens.study.settings import Arm, StudySettings
from fuzzlens.views.colours import ACCENT, GREY, colour, series_colour
from fuzzlens.views.plotly import Figure, axis, base_layout, category_axis, line_chart
from fuzzlens.views.view import Curves, Series
from pages.components import charts, layout, numbers
from pages.study.address import StudyAddress

_HELP = (
    "Each is held against its own strategy without coverage. A12 is the chance that one of its repeats does better "
    "than one of that baseline's: 0.5 is even. p is corrected."
)


@dataclass(frozen=True)
class _Line:
    """An arm to draw, measured by `criterion` if the measure needs one. A click on the legend shows a hidden one."""

    arm: Arm
    name: str
    colour: str
    criterion: str | None = None
    hidden: bool = False


def details(address: StudyAddress, analysis: Analysis) -> None:
    slices = _slices(analysis)
    with layout.row():
        st.subheader("Means with 95% intervals", help=_HELP, width="content")
        title = address.select("line", "Show", {title: title for title in slices}, width=320)
    lines = slices[title]
    left, right = st.columns([54, 46], gap="medium")
    with left:
        figure = _bands(analysis, lines) if analysis.measure.has_curve else _intervals(analysis, lines)
        charts.live_chart(figure, key=f"bands-{address.run}", alt=f"{analysis.title}: {title}")
    with right:
        unit = analysis.measure.unit(lines[0].criterion)
        header = ("", f"Mean ({unit})" if unit else "Mean", "A12", "p", "Against no guide")
        numbers.table(header, [_table_row(analysis, line) for line in lines])


def _slices(analysis: Analysis) -> dict[str, list[_Line]]:
    """The rows and the columns of the grid that can be shown, each with its baselines, by title."""
    settings = analysis.study.settings
    slices = {}
    if not analysis.measure.by_criterion:  # or the values along a row would not compare
        for strategy in settings.guided:
            slices[f"{strategy.label}, under every criterion"] = _row_lines(strategy, analysis.criteria)
    for criterion in analysis.criteria:
        slices[f"{criterion}, with every strategy"] = _column_lines(settings, criterion)
    return slices


def _row_lines(strategy: StrategySettings, criteria: Sequence[str]) -> list[_Line]:
    guided = [_Line(Arm(strategy.spelling, name), name, colour(name), criterion=name) for name in criteria]
    baseline = _Line(Arm(strategy.baseline.spelling), "no guide", ACCENT)
    # PGD can be so far from one strategy that it flattens all its curves.
    attack = _Line(Arm(AttackSettings.name), AttackSettings.title, GREY, hidden=True)
    return [*guided, baseline, attack]


def _column_lines(settings: StudySettings, criterion: str) -> list[_Line]:
    strategies = [*settings.guided, *settings.baselines]
    # A strategy shares its colour with its unguided version. PGD goes second, where the colour is grey.
    names = list(dict.fromkeys(strategy.name for strategy in strategies if strategy.name != AttackSettings.name))
    names.insert(1, AttackSettings.name)
    lines = []
    for strategy in strategies:
        arm = Arm(strategy.spelling, criterion if strategy.guided else None)
        hue = series_colour(names.index(strategy.name))
        lines.append(_Line(arm, strategy.label, hue, criterion=criterion))
    return lines


def _bands(analysis: Analysis, lines: Sequence[_Line]) -> Figure:
    """Each mean along the budget, inside its 95% interval. Baselines are dashed."""
    series = {}
    for line in lines:
        estimates = analysis.band(line.arm, line.criterion)
        passes = np.linspace(0, analysis.study.settings.passes, len(estimates)).tolist()
        means = [estimate.mean for estimate in estimates]
        band = [(each.mean - (each.margin or 0), each.mean + (each.margin or 0)) for each in estimates]
        series[line.name] = Series(passes, means, line.colour, band, not line.arm.guide, line.hidden)
    revision = f"{analysis.measure.key} {analysis.models} {lines}"
    return line_chart(Curves(series, "passes"), revision, _height(lines), legend={"tracegroupgap": 0})


def _intervals(analysis: Analysis, lines: Sequence[_Line]) -> Figure:
    """Each mean at the end of the budget, with its 95% interval."""
    traces = []
    for index, line in enumerate(lines):
        estimate = analysis.estimate(line.arm, line.criterion)
        if estimate is None:
            continue
        trace = {
            "x": [estimate.mean],
            "y": [index],
            "error_x": {"array": [estimate.margin or 0], "color": line.colour, "thickness": 2.5, "width": 5},
            "mode": "markers",
            "marker": {"color": line.colour, "size": 10},
            "hovertext": estimate_text(estimate),
            "hoverinfo": "text",
        }
        traces.append(trace)
    y_axis = category_axis([f"{line.name} " for line in lines], range=[len(lines) - 0.5, -0.5])
    revision = f"{analysis.measure.key} {lines}"
    return {
        "data": traces,
        "layout": base_layout(_height(lines), revision, xaxis=axis(), yaxis=y_axis, showlegend=False),
    }


def _height(lines: Sequence[_Line]) -> int:
    """Enough for the legend, and about as much as the table beside the chart."""
    return max(320, 40 + 29 * len(lines))


def _table_row(analysis: Analysis, line: _Line) -> tuple[str, ...]:
    mean = estimate_text(analysis.estimate(line.arm, line.criterion))
    comparison = analysis.against("baseline", line.arm)
    if comparison is None:
        return line.name, mean, "", "", ""
    p = "< 0.001" if comparison.corrected_p < 0.001 else f"{comparison.corrected_p:.2g}"
    return line.name, mean, f"{comparison.effect:.2f}", p, comparison.outcome
