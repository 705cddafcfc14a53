"""The chosen cell: its figure, its condition's curve, and the classes that suffer."""

from html import escape

import streamlit as st

from fuzzlens.scorecards import pictures, wording
from fuzzlens.scorecards.campaigns import campaign_for
from fuzzlens.scorecards.classes import ClassResult, suffering_classes
from fuzzlens.scorecards.results import Cell, Results
from fuzzlens.settings.scorecard import SEVERITIES
from pages.components import charts, layout, starting
from pages.components.messages import as_text, explained
from pages.scorecard import address, examples

_CLASSES = 5
_CURVE_HEIGHT = 190
_BAND_COLOUR = "rgba(106,98,242,0.22)"


def cell_view(results: Results, cell: Cell) -> None:
    figure = wording.with_interval(wording.shown(results.setup, cell.accuracy))
    with layout.row():
        st.subheader(as_text(f"{cell.condition.title} at severity {cell.severity}: {figure}"), width="stretch")
        examples.size_switch()
        _campaign_button(results, cell)
    # The pictures come first on the page, but are drawn last, because the first of them waits for torch.
    strip_place = st.container()
    suffering = suffering_classes(results, cell, _CLASSES)
    left, right = st.columns([42, 58])
    with left:
        _curve(results, cell)
    with right:
        _classes(results, suffering)
    if not pictures.can_draw(results.store, cell.condition.name):
        st.info(pictures.CANNOT_DRAW)
        return
    with strip_place:
        examples.severity_strip(results, cell)
    examples.failures(results, cell, suffering)


def _campaign_button(results: Results, cell: Cell) -> None:
    needs_its_program = results.store.in_memory or not pictures.can_draw(results.store, cell.condition.name)
    hint = "Search for a minute for the images that this condition breaks, at up to this severity."
    if needs_its_program:
        hint = "This run rests on objects in a Python program. Start a campaign there, with fuzzlens.fuzz."
    key = f"campaign-{address.spelling(cell)}"  # so that a click never starts a cell that came into view after it
    if layout.start_button("Start campaign", help=hint, disabled=needs_its_program, key=key):
        with explained():
            starting.start(campaign_for(results, cell))


def _curve(results: Results, cell: Cell) -> None:
    setup = results.setup
    row = results.rows[cell.condition.name]
    accuracies = [results.clean, *(row_cell.accuracy for row_cell in row)]
    figures = [wording.shown(setup, accuracy) for accuracy in accuracies]
    severities = [0, *SEVERITIES]
    band = {
        "x": [*severities, *reversed(severities)],
        "y": [*(figure.high for figure in figures), *(figure.low for figure in reversed(figures))],
        "mode": "none",
        "fill": "toself",
        "fillcolor": _BAND_COLOUR,
        "hoverinfo": "skip",
    }
    line = {
        "x": severities,
        "y": [figure.value for figure in figures],
        "text": [wording.with_interval(figure) for figure in figures],
        "hoverinfo": "text",
        "mode": "lines+markers",
        "line": {"color": charts.ACCENT, "width": 2.5},
    }
    chart_layout = charts.base_layout(
        _CURVE_HEIGHT,
        cell.condition.name,
        xaxis=charts.category_axis(["clean", *map(str, SEVERITIES)], title="severity"),
        yaxis=charts.axis(wording.measure_title(setup).lower(), tickformat=".0%", range=[0, 1.03], fixedrange=True),
        shapes=[charts.upright_line(cell.severity)],
        showlegend=False,
    )
    alt = f"{wording.measure_title(setup)} at each severity, with its 95% interval"
    charts.live_chart({"data": [band, line], "layout": chart_layout}, key="scorecard-curve", alt=alt, toolbar=False)


def _classes(results: Results, suffering: list[ClassResult]) -> None:
    if not suffering:
        st.caption("No class loses accuracy here.")
        return
    change = "Clean → here" if results.setup.is_labelled else "Changed"
    header = f"<tr><th>Worst hit</th><th>Images</th><th>{change}</th><th>Turns into</th></tr>"
    body = "".join(_class_row(results, result) for result in suffering)
    st.html(f'<table class="fl-yields fl-classes">{header}{body}</table>')
    st.caption("Only a class in bold clearly suffers more than the average class.")


def _class_row(results: Results, result: ClassResult) -> str:
    setup = results.setup
    figure = wording.shown(setup, result.accuracy)
    change = f"{figure.value:.0%}"
    if setup.is_labelled:
        change = f"{result.clean.value:.0%} → {change}"
    return (
        f'<tr class="{"fl-harmful" if result.stands_out else ""}">'
        f"<td>{escape(setup.class_name(result.label))}</td>"
        f"<td>{result.images:,}</td>"
        f'<td title="95% interval: {wording.interval(figure)}">{change}</td>'
        f"<td>{escape(setup.class_name(result.mistaken_for))} (×{result.mistaken:,})</td></tr>"
    )
