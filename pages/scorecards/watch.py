"""One scorecard: its three sentences, and the heat map beside the chosen cell."""

from functools import partial

import streamlit as st

from fuzzlens.repair.sources import why_unusable
from fuzzlens.scorecards.results import Cell, ScorecardResults
from fuzzlens.scorecards.sentences import telling_cell
from fuzzlens.scorecards.store import ScorecardStore
from fuzzlens.scorecards.view import clean_table, heat_map, pick_of, worst_case_pictures, worst_case_table
from fuzzlens.scorecards.worst_case import WorstCase, grey_levels
from fuzzlens.views.plotly import line_chart, share_axis
from fuzzlens.views.view import Curves, Series, View
from pages.components import charts, layout, markup, navigation, subjects, watching
from pages.scorecards.cell import ScorecardAddress, cell_view
from pages.scorecards.traffic import traffic_editor


def watch(address: ScorecardAddress, store: ScorecardStore) -> None:
    with layout.row():
        st.title("Scorecard", width="content")
        subjects.link_to_model(store)
        watching.header(store)
        if why_unusable(store) is None:
            navigation.link("repair", "Repair it", source=store.id)
    watching.watch(store, partial(_results, address, store))


def _results(address: ScorecardAddress, store: ScorecardStore, view: View) -> None:
    results = ScorecardResults.read(store)
    if results is None:
        return
    markup.draw("verdict", view)
    cell = _chosen_cell(address, results)
    left, right = st.columns([38, 62], gap="large")
    with left:
        squares = heat_map(results, worst_first=address.worst_first)
        with layout.row():
            st.markdown(f"**{squares.title}**", width="stretch")
            st.toggle("Worst first", **address.widget("worst_first"))
        key = f"heat-map-{store.id}"
        markup.pick_in(squares, key=key, chosen=pick_of(cell), on_pick=lambda pick: address.go(cell=pick))
    with right:
        cell_view(address, results, cell)
    if results.setup.is_labelled:
        with st.expander("Clean accuracy by class"):
            markup.show(clean_table(results))
    traffic_editor(store, results)
    if worst_case := WorstCase.of(store):
        _worst_case(worst_case, results)


def _chosen_cell(address: ScorecardAddress, results: ScorecardResults) -> Cell:
    """The address's cell, or else one of the worst condition's."""
    cells = {pick_of(cell): cell for cell in results.cells}
    return cells.get(address.cell) or telling_cell(results, next(iter(results.means)))


def _worst_case(worst_case: WorstCase, results: ScorecardResults) -> None:
    """It stands apart from the everyday conditions."""
    curve = worst_case.curve
    series = {
        worst_case.measure: Series([grey_levels(eps) for eps in curve], [share.value for share in curve.values()])
    }
    figure = line_chart(Curves(series, "ε, in grey levels of 255"), "worst case", 260, yaxis=share_axis())
    with st.container(border=True):
        st.subheader("Worst case")
        markup.show(worst_case_pictures(worst_case, results.setup))
        chart_column, table_column = st.columns([3, 2], gap="large")
        with chart_column:
            charts.live_chart(figure, key="worst-case", alt=f"{worst_case.measure} against ε", toolbar=False)
        with table_column:
            markup.show(worst_case_table(worst_case))
