"""One image, a slider per mutator, and the model's answer."""

from html import escape
from typing import TYPE_CHECKING

import numpy as np
import streamlit as st

from pages.components import charts, markup
from pages.components.custom import canvas, chart, picker

if TYPE_CHECKING:
    from fuzzlens.teaching.lesson_model import LessonModel, Slider, Trial

CHOICES, MOST_LAYERS, MOST_NEURONS, ON = 10, 6, 120, 0.5


def view(lesson_model: "LessonModel") -> None:
    from fuzzlens.teaching.lesson_model import DIALS

    left, right = st.columns([31, 69], gap="large")
    with left:
        source, values = _source(lesson_model), _sliders(DIALS)
    with right:
        if source is None:
            st.info("Draw or upload an image, and the model's answer appears here.")
        else:
            _answer(lesson_model, *source, values, DIALS[st.session_state.get("swept", 0)])


def _source(lesson_model: "LessonModel") -> tuple[np.ndarray, int | None] | None:
    """The image, and its label if it has one."""
    way = st.segmented_control(
        "Image", ["Pick", "Draw", "Upload"], default="Pick", required=True, label_visibility="collapsed"
    )
    if way == "Pick":
        return _example(lesson_model)
    if way == "Draw":
        content = canvas("drawing")
    else:
        upload = st.file_uploader("An image", max_upload_size=20, label_visibility="collapsed")
        content = upload.getvalue() if upload else b""
    return (lesson_model.frame(content), None) if content else None


def _example(lesson_model: "LessonModel") -> tuple[np.ndarray, int]:
    rows = lesson_model.varied(CHOICES)
    chosen = int(st.session_state.get("example", 4)) % len(rows)
    buttons = "".join(
        f'<button data-pick="{place}" aria-pressed="{str(place == chosen).lower()}">'
        + markup.image(
            lesson_model.images[row], f"An image of {lesson_model.class_names[lesson_model.labels[row]]}", 96
        )
        + "</button>"
        for place, row in enumerate(rows)
    )
    picker(
        f'<div class="fl-choices">{buttons}</div>',
        key="examples",
        on_pick=lambda place: st.session_state.update(example=place),
    )
    return lesson_model.images[rows[chosen]], int(lesson_model.labels[rows[chosen]])


def _sliders(dials: tuple["Slider", ...]) -> dict["Slider", float]:
    values, columns = {}, [column.container(gap="xsmall") for column in st.columns(2, gap="medium")]
    for place, dial in enumerate(dials):
        st.session_state.setdefault(f"dial-{place}", float(dial.neutral))
        values[dial] = columns[place % 2].slider(
            dial.title, float(dial.low), float(dial.high), step=float(dial.step), format="%g", key=f"dial-{place}",
            help=dial.help, on_change=st.session_state.update, args=({"swept": place},),
        )  # fmt: skip
    neutral = {f"dial-{place}": float(dial.neutral) for place, dial in enumerate(dials)}
    st.button(
        "Reset", icon=":material/restart_alt:", type="tertiary", on_click=st.session_state.update, args=(neutral,)
    )
    return values


def _answer(
    lesson_model: "LessonModel", image: np.ndarray, label: int | None, values: dict["Slider", float], swept: "Slider"
) -> None:
    plain, name = lesson_model.glance(image), lesson_model.class_names.__getitem__
    label = plain.top[0][0] if label is None else label
    trial = lesson_model.trial(image, label, values, swept)
    picture, answer, sweep = st.columns([27, 29, 44], gap="medium")
    with picture:
        st.html(f'<div class="fl-subject">{markup.image(trial.image, "The changed image")}</div>')
    with answer:
        said = trial.top[0][0]
        st.html(f'<p class="fl-answer {"fl-wrong" * (said != label)}">Read as {escape(name(said))}</p>')
        markup.top_five("", trial.top, label, name)
    with sweep:
        figure = charts.sweep(trial.stops, trial.beliefs, label, lesson_model.class_names, values[swept], swept.title)
        chart(figure, key="sweep", alt=f"Confidence against {swept.title}", toolbar=False)
    _neurons(lesson_model, plain, trial)


def _neurons(lesson_model: "LessonModel", plain: "Trial", trial: "Trial") -> None:
    switched = [(before > ON) != (after > ON) for before, after in zip(plain.active, trial.active, strict=True)]
    hint = f"A square per neuron, stronger the higher it stands in its layer. It is on above {ON}."
    st.subheader(
        f"Neurons: {sum(map(np.sum, switched)):,} of {sum(map(len, switched)):,} switched on or off", help=hint
    )
    rows = ""
    for place in np.unique(np.linspace(0, len(switched) - 1, MOST_LAYERS).round().astype(int)):
        cells = zip(trial.active[place][:MOST_NEURONS], switched[place], strict=False)
        squares = "".join(
            f'<i class="{"fl-switched" * bool(flip)}" style="--fl-share:{value:.0%}"></i>' for value, flip in cells
        )
        rows += f"<span>{escape(lesson_model.model.layers[place].name)}</span><div>{squares}</div>"
    st.html(f'<div class="fl-neurons" role="img" aria-label="The neurons of each layer">{rows}</div>')
    part = " A sample is shown." * (len(switched) > MOST_LAYERS or max(map(len, switched)) > MOST_NEURONS)
    st.caption(f"Orange rings mark the neurons that switched.{part} The chart is shaded where the model is wrong.")
