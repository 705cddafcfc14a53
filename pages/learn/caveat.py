"""The lesson that more coverage does not always mean more faults, from the bundled study."""

from typing import NamedTuple

import streamlit as st

from fuzzlens.settings import bundled
from fuzzlens.settings.strategies import StrategySettings
from fuzzlens.study import caveat
from fuzzlens.study.analysis import Study, example
from fuzzlens.views.colours import series_colour
from fuzzlens.views.plotly import LEGEND_ABOVE, Figure, axis, base_layout
from pages.components import charts, navigation, numbers

_FIRST_CRITERION = "kmnc:1000"
_FIRST_MODEL = "lenet5"


class _Pair(NamedTuple):
    """One strategy's results without a guide and with one."""

    title: str
    unguided: caveat.Point
    guided: caveat.Point


def caveat_view() -> None:
    study = example()
    left, right = st.columns([56, 44], gap="large")
    with right:
        st.subheader("More coverage does not always mean more faults")
        with st.container(horizontal=True):
            criterion = _choose_criterion(study)
            model = _choose_model(study)
        pairs = _pairs(study, criterion, model)
        numbers.table(("With the guide", "Coverage", "Confirmed findings"), map(_table_row, pairs))
        counts = caveat.score(study, model)
        st.markdown(
            f"Of all {counts.guided} pairings of a strategy and a criterion, {counts.more_coverage} ended with more "
            f"coverage than the same search with no guide. **{counts.no_more_faults} of those {counts.more_coverage} "
            "found no more faults.** Coverage says what was exercised, not what was wrong."
        )
        navigation.link("compare", "The whole study, with intervals and tests", run="example")
    with left:
        charts.live_chart(
            _arrows(pairs, criterion), key="arrows", toolbar=False, alt="Confirmed findings against coverage"
        )
        st.caption(
            "Each arrow runs from a search with no guide to the same search with one. Means of "
            f"{study.settings.repeats} runs of {study.settings.passes:,} passes. If coverage found faults, all would "
            "point up."
        )


def _choose_criterion(study: Study) -> str:
    shares = [criterion.spelling for criterion in study.settings.criteria if criterion.is_share]
    hint = "It guides the search, and is measured."
    return st.selectbox("Criterion", shares, shares.index(_FIRST_CRITERION), help=hint, key="caveat-criterion")


def _choose_model(study: Study) -> str:
    models = study.settings.models
    first = models.index(_FIRST_MODEL)
    return st.selectbox("Model", models, first, lambda name: bundled.MODELS[name].title, key="caveat-model")


def _pairs(study: Study, criterion: str, model: str) -> list[_Pair]:
    points = caveat.points(study, criterion, model)
    return [
        _Pair(StrategySettings.parse(point.arm.strategy).title, unguided=points[point.baseline], guided=point)
        for point in points.values()
        if point.baseline
    ]


def _table_row(pair: _Pair) -> tuple[str, str, str]:
    more_coverage = 100 * (pair.guided.coverage - pair.unguided.coverage)
    more_found = pair.guided.found - pair.unguided.found
    return pair.title, f"{more_coverage:+.1f} points", f"{more_found:+,.0f}"


def _arrows(pairs: list[_Pair], criterion: str) -> Figure:
    traces = [
        {
            "x": [pair.unguided.coverage, pair.guided.coverage],
            "y": [pair.unguided.found, pair.guided.found],
            "name": pair.title,
            "mode": "lines+markers",
            "line": {"color": series_colour(index), "width": 3},
            "marker": {"symbol": ["circle-open", "arrow"], "angleref": "previous", "size": [10, 17]},
        }
        for index, pair in enumerate(pairs)
    ]
    x_axis = axis(f"coverage ({criterion})", tickformat=".0%")
    y_axis = axis("confirmed findings", rangemode="tozero", ticksuffix=" ")
    layout = base_layout(470, criterion, xaxis=x_axis, yaxis=y_axis, legend=LEGEND_ABOVE)
    return {"data": traces, "layout": layout}
