"""The Quality tab: a generator's measures beside those of real images."""

from typing import TYPE_CHECKING

import streamlit as st

from fuzzlens.text import plural
from fuzzlens.views.plotly import line_chart
from fuzzlens.views.view import Curves, Series
from pages.components import charts, numbers
from pages.components.messages import as_text, notes
from pages.generators.loading import load_explorer

if TYPE_CHECKING:
    from fuzzlens.gan.quality import Quality


@st.cache_data(max_entries=8, show_spinner="Drawing and measuring images. Digits take a minute, photographs longer…")
def _assess(source: str) -> "Quality":
    return load_explorer(source).assess()


def quality(source: str) -> None:
    measured = _assess(source)
    notes(load_explorer(source).diagnosis(measured))
    left, right = st.columns(2, gap="large")
    with left:
        numbers.table(("Measure", "Generated", "Real"), measured.rows())
        st.caption(
            f"On {plural(measured.images, 'image')}. Labels and features are by {as_text(measured.judge)}, which is "
            "only a model. Spread is how far images lie from their nearest neighbour, against real ones. The real "
            f"images are {as_text(measured.real_images)}. They are told from, and measured against, a second sample."
        )
    with right:
        _coverage_by_test_cases(source, measured)


def _coverage_by_test_cases(source: str, measured: "Quality") -> None:
    st.subheader("Test cases needed for a given coverage")
    series = {}
    for name, coverage in zip(("generated failures", "real images"), measured.coverage, strict=True):
        test_cases = list(range(1, len(coverage) + 1))
        series[name] = Series(test_cases, coverage)
    figure = line_chart(Curves(series, "test cases", has_shares=True), source, height=330)
    charts.live_chart(figure, key="test-cases", alt="Coverage by test cases", toolbar=False)
    neurons = sum(layer.width for layer in load_explorer(source).metadata.layers)
    st.caption(f"NC at 0.6 over {plural(neurons, 'neuron')} (fuzzgan layers).")
