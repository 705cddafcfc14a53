"""A scorecard's accuracy under attack, which stands apart from its everyday conditions."""

import streamlit as st

from fuzzlens.scorecards.worst_case import WorstCase
from pages.components import charts, numbers
from pages.components.charts import Series


def worst_case_view(worst_case: WorstCase) -> None:
    with st.container(border=True):
        st.subheader("Worst case")
        st.caption(worst_case.method)
        chart_column, table_column = st.columns([3, 2], gap="large")
        with chart_column:
            curve = worst_case.curve
            levels = [round(255 * eps) for eps in curve]
            series = {worst_case.measure: Series(levels, [accuracy.value for accuracy in curve.values()])}
            figure = charts.lines(series, "ε, in grey levels of 255", "worst case", height=260, shares=True)
            figure["data"][0]["mode"] = "lines+markers"
            figure["layout"]["yaxis"]["range"] = [-0.03, 1.03]
            charts.live_chart(figure, key="worst-case", alt=f"{worst_case.measure} against ε", toolbar=False)
        with table_column:
            numbers.table(("ε", worst_case.measure, "95% interval"), worst_case.table)
