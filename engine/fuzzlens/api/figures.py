"""Plotly figures of results. Plotly reads text as markup, so users' names are escaped."""

from collections.abc import Sequence
from html import escape

import plotly.graph_objects as go

from fuzzlens.diffs import results as diff_results
from fuzzlens.errors import RunError
from fuzzlens.presentation.colours import colour
from fuzzlens.presentation.weakness_map import weakness_map
from fuzzlens.records import Setup, Top
from fuzzlens.runs import CampaignStore, DiffStore, ScorecardStore, weakness_groups
from fuzzlens.scorecards import heat_map, wording
from fuzzlens.scorecards.results import require_results
from fuzzlens.settings.scorecard import SEVERITIES

_ROW_HEIGHT = 24
_LEAST_RANGE = 0.05  # of a diff's colours, so that noise does not look like a loss
_LOSS_TO_GAIN = ["#E6781E", "#FFFFFF", "#3C8CE6"]


def _setup_of(store: CampaignStore) -> Setup:
    setup = store.setup()
    if setup is None:
        raise RunError(f"Run {store.id} has not begun, so there is nothing to draw. Wait for it, or resume it.")
    return setup


def weaknesses(store: CampaignStore) -> go.Figure:
    table = weakness_map(store, _setup_of(store), weakness_groups.discoveries(store))
    counts = go.Heatmap(z=[row.counts for row in table.rows], colorscale="Purples", zmin=0, texttemplate="%{z}")
    title = "Weaknesses: the wrong classes that each true class turns into"
    return _table_figure(counts, title, [row.name for row in table.rows], table.titles)


def curves(store: CampaignStore) -> go.Figure:
    setup = _setup_of(store)
    curve = store.curve()
    inputs = [point.inputs for point in curve]
    figure = go.Figure()
    for spelling in setup.cells:
        shares = [point.coverage[spelling] for point in curve]
        figure.add_scatter(x=inputs, y=shares, name=escape(spelling), line_color=colour(spelling))
    findings = [point.findings for point in curve]
    figure.add_scatter(x=inputs, y=findings, name="findings", yaxis="y2", line={"dash": "dot", "color": "grey"})
    return figure.update_layout(
        xaxis_title="Inputs",
        yaxis={"title": "Coverage", "tickformat": ".0%", "range": [0, 1]},
        yaxis2={"title": "Findings", "overlaying": "y", "side": "right", "rangemode": "tozero", "showgrid": False},
        legend={"orientation": "h", "y": 1.1},
    )


def scorecard(store: ScorecardStore) -> go.Figure:
    results = require_results(store)
    rows = heat_map.rows(results, worst_first=True)
    squares = go.Heatmap(
        z=[[square.figure.value for square in row] for row in rows],
        hovertext=[[escape(square.description) for square in row] for row in rows],
        hoverinfo="text",
        texttemplate="%{z:.0%}",
        colorscale="Oranges",
        reversescale=results.setup.is_labelled,
        zmin=0,
        zmax=1,
    )
    title = f"{wording.measure_title(results.setup)} at each severity"
    return _table_figure(squares, title, [row[0].cell.condition.title for row in rows], list(map(str, SEVERITIES)))


def diff(store: DiffStore) -> go.Figure:
    results = diff_results.require_results(store)
    conditions = results.setup.conditions
    changes = [
        [results.part(condition.name, severity).change.difference.value for severity in SEVERITIES]
        for condition in conditions
    ]
    largest = max(_LEAST_RANGE, *(abs(change) for row in changes for change in row))
    squares = go.Heatmap(z=changes, texttemplate="%{z:+.0%}", colorscale=_LOSS_TO_GAIN, zmin=-largest, zmax=largest)
    titles = [condition.title for condition in conditions]
    return _table_figure(squares, "New − old at each severity", titles, list(map(str, SEVERITIES)))


def likeliest_classes(tops: dict[str, Top], setup: Setup) -> go.Figure:
    """Bars of the model's probabilities, with a set for each image, by its name."""
    figure = go.Figure()
    for name, top in tops.items():
        names = [escape(setup.class_name(number)) for number, _ in top]
        figure.add_bar(x=names, y=[probability for _, probability in top], name=name)
    return figure.update_layout(xaxis_type="category", yaxis={"title": "Probability", "tickformat": ".0%"})


def _table_figure(squares: go.Heatmap, title: str, rows: Sequence[str], columns: Sequence[str]) -> go.Figure:
    squares.update(x=list(map(escape, columns)), y=list(map(escape, rows)), showscale=False, xgap=1, ygap=1)
    return go.Figure(squares).update_layout(
        title=title,
        height=200 + _ROW_HEIGHT * len(rows),
        xaxis={"type": "category"},
        yaxis={"type": "category", "autorange": "reversed"},
    )
