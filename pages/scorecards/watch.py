"""One scorecard: its three sentences, and the heat map beside the chosen cell, which the URL has as `cell=fog:3`."""

from functools import partial

import streamlit as st

from fuzzlens.scorecards.results import Cell, ScorecardResults
from fuzzlens.scorecards.sentences import telling_cell
from fuzzlens.scorecards.store import ScorecardStore
from fuzzlens.scorecards.view import clean_table, heat_map, pick_of, worst_case_table
from fuzzlens.scorecards.worst_case import WorstCase, grey_levels
from fuzzlens.views.plotly import line_chart, share_axis
from fuzzlens.views.view import Curves, Series, View
from pages.components import charts, layout, markup, watching
from pages.scorecards.cell import cell_view, choose_cell
from pages.scorecards.form import scorecard_dialog
from pages.scorecards.traffic import traffic_editor


def watch(store: ScorecardStore) -> None:
    with layout.row():
        st.title("Scorecard", width="content")
        watching.header(store)
        if st.button("New", icon=":material/add:", help="Start another scorecard."):
            scorecard_dialog()
    watching.watch(store, partial(_results, store))


def _results(store: ScorecardStore, view: View) -> None:
    results = ScorecardResults.read(store)
    if results is None:
        return
    markup.draw("verdict", view)
    cell = _chosen_cell(results)
    left, right = st.columns([38, 62], gap="large")
    with left:
        worst_first = st.session_state.get("scorecard-worst-first", False)
        squares = heat_map(results, worst_first=worst_first)
        st.markdown(f"**{squares.title}**")
        markup.pick_in(squares, key=f"heat-map-{store.id}", chosen=pick_of(cell), on_pick=choose_cell)
        st.toggle("Worst first", key="scorecard-worst-first", persist_state="session")
    with right:
        cell_view(results, cell)
    if results.setup.is_labelled:
        with st.expander("Clean accuracy by class"):
            markup.show(clean_table(results))
    traffic_editor(store, results)
    if worst_case := WorstCase.of(store):
        _worst_case(worst_case)


def _chosen_cell(results: ScorecardResults) -> Cell:
    """The cell in the URL, or else one of the worst condition's."""
    cells = {pick_of(cell): cell for cell in results.cells}
    return cells.get(st.query_params.get("cell", "")) or telling_cell(results, next(iter(results.means)))


def _worst_case(worst_case: WorstCase) -> None:
    """It stands apart from the everyday conditions."""
    curve = worst_case.curve
    series = {
        worst_case.measure: Series([grey_levels(eps) for eps in curve], [share.value for share in curve.values()])
    }
    figure = line_chart(Curves(series, "ε, in grey levels of 255"), "worst case", 260, yaxis=share_axis())
    with st.container(border=True):
        st.subheader("Worst case")
        chart_column, table_column = st.columns([3, 2], gap="large")
        with chart_column:
            charts.live_chart(figure, key="worst-case", alt=f"{worst_case.measure} against ε", toolbar=False)
        with table_column:
            markup.show(worst_case_table(worst_case))
