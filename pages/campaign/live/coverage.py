"""Live's main chart: coverage as curves while a campaign searches."""

from collections import Counter
from collections.abc import Sequence
from html import escape
from typing import Any

import streamlit as st

from fuzzlens.campaign.sentences import coverage_text
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.records import Progress, Setup
from fuzzlens.views.colours import colour
from fuzzlens.views.plotly import Figure, axis, base_layout, share_axis
from pages.campaign.address import LiveAddress
from pages.components import layout
from pages.components.charts import X_AXES, live_chart, x_values
from pages.components.messages import as_text

_HEIGHT = 470  # pixels, which fill a window of 768
_DASHES = ("solid", "dash", "dashdot", "longdash")  # to tell apart criteria of one kind, which share a colour


def placeholder() -> None:
    """An empty chart that holds the place of the results."""
    note = {
        "text": "The curves and findings will appear here.",
        "xref": "paper",
        "yref": "paper",
        "x": 0.5,
        "y": 0.5,
        "showarrow": False,
        "font": {"size": 17},
    }
    blank = axis(showticklabels=False, fixedrange=True)
    figure = {"data": [], "layout": base_layout(_HEIGHT, "waiting", annotations=[note], xaxis=blank, yaxis=blank)}
    live_chart(figure, key="waiting", alt="", toolbar=False)


def curves(address: LiveAddress, store: CampaignStore, curve: Sequence[Progress], setup: Setup) -> None:
    if not curve[0].coverage:
        st.subheader("Coverage")
        st.caption("None is measured, since this model has no neurons that can be read. Only novelty needs none.")
        return
    with layout.row():
        st.subheader("Coverage", help=_criteria_help(store, setup))
        address.switch("against", "Plot against", X_AXES)
    figure = curves_figure(curve, setup, address.against)
    live_chart(figure, key=f"curves-{store.id}", alt="Coverage as the run goes on")


def _criteria_help(store: CampaignStore, setup: Setup) -> str:
    paragraphs = [f"**{as_text(criterion.spelling)}**: {criterion.summary()}" for criterion in store.settings.tracked]
    if setup.seeds:
        paragraphs.append("A dotted line is what the seeds alone cover.")
    if setup.layers:
        paragraphs.append(
            f"Counted over {setup.neurons:,} neurons ({store.settings.layers} layers). "
            "A neuron is a dense unit, or the mean of one channel."
        )
    return "\n\n".join(paragraphs)


def curves_figure(curve: Sequence[Progress], setup: Setup, against: str) -> Figure:
    """A line for each criterion, after a dotted one at the seeds' own coverage. `against` is a field of `Progress`.

    Criteria that are shares use the axis on the left. Each that is a count has an axis of its own.
    """
    x = x_values(curve, against)
    counts = [spelling for spelling in curve[0].coverage if spelling not in setup.cells]
    # Plotly numbers its further y axes from 2.
    axis_numbers = {spelling: number for number, spelling in enumerate(counts, start=2)}
    uses_of_colour: Counter[str] = Counter()
    traces = []
    for index, spelling in enumerate(curve[0].coverage):
        hue = colour(spelling)
        dash = _DASHES[uses_of_colour[hue] % len(_DASHES)]
        uses_of_colour[hue] += 1
        y = [point.coverage[spelling] for point in curve]
        shared = {"mode": "lines", "legendgroup": spelling, "yaxis": f"y{axis_numbers.get(spelling, '')}"}
        baseline = {
            "uid": f"seeds{index}",
            "x": [0, x[-1]],
            "y": [y[0], y[0]],
            "line": {"color": hue, "width": 1.3, "dash": "dot"},
            "visible": setup.seeds > 0,
            "showlegend": False,
            "hoverinfo": "skip",
        }
        number_format = "," if spelling in counts else ".1%"
        line = {
            "uid": f"line{index}",
            "x": x,
            "y": y,
            "name": _legend_entry(spelling, y[-1], setup),
            "line": {"color": hue, "width": 2.8, "dash": dash},
            "hovertemplate": f"{escape(spelling)}: %{{y:{number_format}}}<extra></extra>",
        }
        traces += [shared | baseline, shared | line]
    return {"data": traces, "layout": _curves_layout(against, axis_numbers)}


def _legend_entry(spelling: str, coverage: float, setup: Setup) -> str:
    value, count = coverage_text(spelling, coverage, setup.cells)
    return f"<b>{escape(spelling)}  {value}</b><br><span style='font-size:11.5px'>{count}</span>"


def _curves_layout(against: str, axis_numbers: dict[str, int]) -> dict[str, Any]:
    count_axes: dict[str, Any] = {}
    for spelling, number in axis_numbers.items():
        is_first = not count_axes  # there is room on the right for only one scale
        count_axes[f"yaxis{number}"] = axis(
            escape(spelling), overlaying="y", side="right", visible=is_first, showgrid=False, rangemode="tozero"
        )
    return base_layout(
        _HEIGHT,
        against,
        xaxis=axis(against, rangemode="nonnegative"),
        yaxis=share_axis(),
        legend={"tracegroupgap": 5, "x": 1.14 if count_axes else 1.02, "y": 1},
        **count_axes,
    )
