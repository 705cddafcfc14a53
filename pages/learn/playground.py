"""The Playground: one image, a slider for each mutator, and its way through the network."""

import base64
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fuzzlens.settings.conditions import CONDITIONS
from fuzzlens.settings.mutators import MutatorSettings
from pages.components import charts, custom, layout, markup
from pages.learn.address import LearnAddress
from pages.learn.network import lesson_network
from pages.learn.sweep import sweep_figure

if TYPE_CHECKING:
    from fuzzlens.teaching.lesson_model import LessonModel, Slider

EXAMPLES = 10
_FIRST_EXAMPLE = 8
_FIRST_CONDITION = "glass_blur"  # it breaks most digits, which fog does not
_NETWORK_HEIGHT = 520


class _Start(NamedTuple):
    """The image that the sliders change. One that the user drew or uploaded has no label until they give it."""

    image: np.ndarray
    label: int | None


def playground_view(lesson_model: "LessonModel", address: LearnAddress) -> None:
    left, right = st.columns([23, 77], gap="medium")
    with left, st.container(gap="xsmall"):
        top_row = layout.row()
        with top_row:
            way = layout.switch("Image", {way: way for way in ("Pick", "Draw", "Upload")})
        start = _choose_image(lesson_model, way)
        values = _sliders(reset_in=top_row)
    with right:
        if start is None:
            st.info("Draw or upload an image, and its way through the network appears here.")
        else:
            _show(lesson_model, address, start, values)


def _show(lesson_model: "LessonModel", address: LearnAddress, start: _Start, values: dict["Slider", float]) -> None:
    """With no label, no answer is marked as right or wrong."""
    image, label = start
    followed = lesson_model.answer(image) if label is None else label
    changed = lesson_model.changed(image, followed, values)
    lesson_network(lesson_model, address, image, label, changed, height=_NETWORK_HEIGHT)
    # Folded, the chart is not worked out, and the picture follows a slider sooner.
    folded = st.expander("Confidence along the slider that was moved last", key="sweep-is-open", on_change="rerun")
    if folded.open:
        with folded:
            _sweep(lesson_model, start, followed, values)


def _sweep(lesson_model: "LessonModel", start: _Start, followed: int, values: dict["Slider", float]) -> None:
    image, label = start
    swept = list(values)[st.session_state.get("last-moved", 0)]
    sweep = lesson_model.sweep(image, followed, values, swept)
    names = lesson_model.class_names
    figure = sweep_figure(sweep, followed, names, swept.title, values[swept], is_label=label is not None)
    charts.live_chart(figure, key="sweep", alt=f"Confidence against {swept.title}", toolbar=False)
    if label is not None:
        st.caption("The chart is shaded where the model is wrong.")


def _choose_image(lesson_model: "LessonModel", way: str) -> _Start | None:
    if way == "Pick":
        return _pick_example(lesson_model)
    image_place, label_place = st.columns(2) if way == "Draw" else (st.container(), st.container())
    with image_place:
        content = _drawing() if way == "Draw" else _upload()
    if not content:
        return None
    with label_place:
        return _Start(lesson_model.frame(content), _ask_label(lesson_model.class_names, content))


def _ask_label(class_names: Sequence[str], image_file: bytes) -> int | None:
    """Only the person knows what they meant. Each new image is asked about afresh."""
    return st.selectbox(
        "What is it?",
        range(len(class_names)),
        index=None,
        format_func=class_names.__getitem__,
        placeholder="Its class",
        key=f"label-{hash(image_file)}",
    )


def _drawing() -> bytes:
    """What has been drawn on the canvas, as a PNG. It is empty if nothing has."""
    url = custom.mount("canvas", {}, key="drawing", event="picture") or ""
    _, _, encoded = url.partition("base64,")
    return base64.b64decode(encoded)


def _upload() -> bytes:
    upload = st.file_uploader("An image", max_upload_size=20, label_visibility="collapsed")
    return upload.getvalue() if upload else b""


def _pick_example(lesson_model: "LessonModel") -> _Start:
    rows = lesson_model.varied(EXAMPLES)
    images = lesson_model.images[rows]
    labels = lesson_model.labels[rows].tolist()
    chosen = st.session_state.get("example", _FIRST_EXAMPLE) % len(rows)  # other data may have fewer
    names = [lesson_model.class_names[label] for label in labels]
    markup.picker("choices", images, names, chosen, key="examples", on_pick=_set_example)
    return _Start(images[chosen], labels[chosen])


def _set_example(picked: str) -> None:
    st.session_state["example"] = int(picked)


def _sliders(reset_in: DeltaGenerator) -> dict["Slider", float]:
    from fuzzlens.teaching.lesson_model import SLIDERS, condition_slider

    columns = [column.container(gap="xsmall") for column in st.columns(2)]
    condition_column, severity_column = st.columns(2, vertical_alignment="center")
    titles = {name: MutatorSettings.members[name].title for name in CONDITIONS}
    condition = condition_column.selectbox("Condition", titles, CONDITIONS.index(_FIRST_CONDITION), titles.__getitem__)
    places = [*(columns[index % len(columns)] for index in range(len(SLIDERS))), severity_column]
    values = {}
    neutral = {}
    for index, slider in enumerate((*SLIDERS, condition_slider(condition))):
        key = f"slider-{index}"
        neutral[key] = float(slider.neutral)
        values[slider] = places[index].slider(
            slider.title,
            float(slider.low),
            float(slider.high),
            value=neutral[key],
            step=float(slider.step),
            format="%g",
            key=key,
            help=slider.help,
            on_change=st.session_state.update,
            args=({"last-moved": index},),
        )
    reset_in.button("Reset", type="tertiary", on_click=st.session_state.update, args=(neutral,))
    return values
