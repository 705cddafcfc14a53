"""What the model makes of the Playground's image: its answer, its confidence along one slider, and its neurons."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import streamlit as st

from fuzzlens.views.colours import ACCENT, GREY
from fuzzlens.views.plotly import Figure, axis, line_chart, share_axis
from fuzzlens.views.view import Curves, Series
from pages.components import charts, markup, numbers

if TYPE_CHECKING:
    from fuzzlens.teaching.lesson_model import LessonModel, Slider, SliderTrial

MAX_LAYERS = 6
MAX_NEURONS = 120  # of each layer
ON_ABOVE = 0.5


def answer(
    lesson_model: "LessonModel", image: np.ndarray, label: int | None, values: dict["Slider", float], swept: "Slider"
) -> None:
    """With no `label`, no answer is marked as right or wrong."""
    names = lesson_model.class_names
    unchanged = lesson_model.glance(image)
    followed = _prediction(unchanged) if label is None else label
    changed = lesson_model.trial(image, followed, values, swept)
    picture_column, answer_column, sweep_column = st.columns([27, 29, 44], gap="medium")
    with picture_column:
        markup.draw("subject", changed.image)
    with answer_column:
        prediction = _prediction(changed)
        markup.draw("answer", names[prediction], label not in (prediction, None))
        numbers.top_five(changed.top, label, names.__getitem__)
        if label is None:
            st.caption("Say what it is, to see whether that is right.")
    with sweep_column:
        figure = _sweep(changed, followed, names, swept.title, values[swept], is_label=label is not None)
        charts.live_chart(figure, key="sweep", alt=f"Confidence against {swept.title}", toolbar=False)
    _neurons(lesson_model, unchanged, changed)


def _prediction(trial: "SliderTrial") -> int:
    likeliest, _ = trial.top[0]
    return likeliest


def _sweep(
    trial: "SliderTrial", followed: int, class_names: Sequence[str], title: str, value: float, *, is_label: bool
) -> Figure:
    """The confidence in one class and in its strongest rival along one slider, which now stands at `value`.

    If that class `is_label`, the chart is shaded wherever the model gives another.
    """
    stops = trial.stops.tolist()
    peaks = trial.beliefs.max(axis=0)
    peaks[followed] = -np.inf
    rival = int(peaks.argmax())
    hues = (charts.RIGHT, charts.WRONG) if is_label else (ACCENT, GREY)
    series = {
        class_names[number]: Series(stops, trial.beliefs[:, number].tolist(), hue)
        for number, hue in zip((followed, rival), hues, strict=True)
    }
    half_step = (stops[1] - stops[0]) / 2
    wrong_stops = trial.stops[trial.beliefs.argmax(axis=1) != followed].tolist() if is_label else []
    shade = {"type": "rect", "fillcolor": charts.WRONG, "opacity": 0.13, "line": {"width": 0}, **charts.FULL_HEIGHT}
    shades = [{**shade, "x0": stop - half_step, "x1": stop + half_step} for stop in wrong_stops]
    axes = {"xaxis": axis(title, range=[stops[0], stops[-1]]), "yaxis": share_axis()}
    return line_chart(Curves(series, title), title, 235, shapes=[*shades, charts.upright_line(value)], **axes)


def _neurons(lesson_model: "LessonModel", unchanged: "SliderTrial", changed: "SliderTrial") -> None:
    layers = lesson_model.model.layers
    switched = [
        (before > ON_ABOVE) != (after > ON_ABOVE)
        for before, after in zip(unchanged.active, changed.active, strict=True)
    ]
    in_all_layers = np.concatenate(switched)
    hint = f"A square per neuron, stronger the higher it stands in its layer. It is on above {ON_ABOVE}."
    st.subheader(f"Neurons: {in_all_layers.sum():,} of {len(in_all_layers):,} switched on or off", help=hint)
    evenly_spaced = np.unique(np.linspace(0, len(layers) - 1, MAX_LAYERS).round().astype(int))
    rows = [(layers[index].name, changed.active[index][:MAX_NEURONS], switched[index]) for index in evenly_spaced]
    markup.draw("neuron_squares", rows)
    is_sample = len(layers) > MAX_LAYERS or any(layer.width > MAX_NEURONS for layer in layers)
    sample = " A sample is shown." if is_sample else ""
    st.caption(f"Orange rings mark the neurons that switched.{sample} The chart is shaded where the model is wrong.")
