"""More coverage does not always mean more faults, from the bundled study."""

import streamlit as st

from fuzzlens.settings import bundled
from fuzzlens.settings.strategies import StrategySettings
from fuzzlens.settings.study import Arm
from fuzzlens.study import caveat
from fuzzlens.study.analysis import example
from pages.components import charts, frame, markup
from pages.components.custom import chart


def view() -> None:
    study = example()
    left, right = st.columns([56, 44], gap="large")
    with right:
        st.subheader("More coverage does not always mean more faults")
        with st.container(horizontal=True):
            criteria = [each.spelling for each in study.settings.criteria if each.is_share]
            criterion = st.selectbox(
                "Criterion", criteria, 1, help="It guides the search, and is measured.", key="caveat-criterion"
            )
            model = st.selectbox(
                "Model", study.settings.models, 2, lambda name: bundled.MODELS[name].title, key="caveat-model"
            )
        points = caveat.points(study, criterion, model)
        pairs = [(each, points[each.baseline]) for each in points.values() if each.baseline]
        rows = [
            (
                _title(ours.arm),
                f"{100 * (ours.coverage - theirs.coverage):+.1f} points",
                f"{ours.found - theirs.found:+,.0f}",
            )
            for ours, theirs in pairs
        ]
        markup.table(("With the guide", "Coverage", "Confirmed findings"), rows)
        tried, higher, no_better = caveat.score(study, model)
        st.markdown(
            f"Of all {tried} pairings of a strategy and a criterion, {higher} ended with more coverage than the same "
            f"search with no guide. **{no_better} of those {higher} found no more faults.** Coverage says what was "
            "exercised, not what was wrong."
        )
        st.page_link(
            frame.page("compare"),
            label="The whole study, with intervals and tests",
            icon=":material/compare_arrows:",
            query_params={"run": "example"},
        )
    with left:
        chart(_arrows(pairs, criterion), key="caveat", alt="Confirmed findings against coverage", toolbar=False)
        st.caption(
            f"Each arrow runs from a search with no guide to the same search with one. Means of "
            f"{study.settings.repeats} runs of {study.settings.passes:,} passes. If coverage found faults, all would "
            "point up."
        )


def _title(arm: Arm) -> str:
    return StrategySettings.parse(arm.strategy).title


def _arrows(pairs: list[tuple[caveat.Point, caveat.Point]], criterion: str) -> charts.Figure:
    traces = [
        {
            "x": [theirs.coverage, ours.coverage],
            "y": [theirs.found, ours.found],
            "name": _title(ours.arm),
            "mode": "lines+markers",
            "line": {"color": charts.series_colour(place), "width": 3},
            "marker": {"symbol": ["circle-open", "arrow"], "angleref": "previous", "size": [10, 17]},
        }
        for place, (ours, theirs) in enumerate(pairs)
    ]
    x_axis = charts.axis(title={"text": f"coverage ({criterion})"}, tickformat=".0%")
    y_axis = charts.axis(title={"text": "confirmed findings"}, rangemode="tozero", ticksuffix=" ")
    legend = {"orientation": "h", "y": 1, "yanchor": "bottom"}
    return {"data": traces, "layout": charts.base_layout(470, criterion, xaxis=x_axis, yaxis=y_axis, legend=legend)}
