"""The model's confidence along the slider that was moved last."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fuzzlens.views.colours import ACCENT, GREY
from fuzzlens.views.plotly import Figure, axis, line_chart, share_axis
from fuzzlens.views.view import Curves, Series
from pages.components import charts

if TYPE_CHECKING:
    from fuzzlens.teaching.lesson_model import SliderSweep


def sweep_figure(
    sweep: "SliderSweep", followed: int, class_names: Sequence[str], title: str, value: float, *, is_label: bool
) -> Figure:
    """The confidence in one class and in its rival, along a slider that now stands at `value`.

    The rival is the model's answer there, or else the strongest other class. If the followed class `is_label`, the
    chart is shaded wherever the model gives another.
    """
    stops = sweep.stops.tolist()
    answers = sweep.beliefs.argmax(axis=1)
    rival = int(answers[stops.index(value)])
    if rival == followed:
        peaks = sweep.beliefs.max(axis=0)
        peaks[followed] = -np.inf
        rival = int(peaks.argmax())
    hues = (charts.RIGHT, charts.WRONG) if is_label else (ACCENT, GREY)
    series = {
        class_names[number]: Series(stops, sweep.beliefs[:, number].tolist(), hue)
        for number, hue in zip((followed, rival), hues, strict=True)
    }
    edges = [stops[0], *((sweep.stops[:-1] + sweep.stops[1:]) / 2).tolist(), stops[-1]]
    shade = {"type": "rect", "fillcolor": charts.WRONG, "opacity": 0.13, "line": {"width": 0}, **charts.FULL_HEIGHT}
    wrong_stops = np.flatnonzero(answers != followed).tolist() if is_label else []
    shades = [{**shade, "x0": edges[stop], "x1": edges[stop + 1]} for stop in wrong_stops]
    axes = {"xaxis": axis(title, range=[stops[0], stops[-1]]), "yaxis": share_axis()}
    return line_chart(Curves(series, title), title, 235, shapes=[*shades, charts.upright_line(value)], **axes)
