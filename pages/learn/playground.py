"""The Playground: one image, a slider for each mutator, and the model's answer."""

import base64
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import streamlit as st

from fuzzlens.settings.conditions import CONDITIONS
from fuzzlens.settings.mutators import MutatorSettings
from pages.components import custom, markup
from pages.learn.playground_answer import answer

if TYPE_CHECKING:
    from fuzzlens.teaching.lesson_model import LessonModel, Slider

EXAMPLES = 10
_FIRST_EXAMPLE = 4


class _Start(NamedTuple):
    """The image that the sliders change. One that the user drew or uploaded has no label until they give it."""

    image: np.ndarray
    label: int | None


def playground_view(lesson_model: "LessonModel") -> None:
    left, right = st.columns([31, 69], gap="large")
    with left:
        start = _choose_image(lesson_model)
        values = _sliders()
    with right:
        if start is None:
            st.info("Draw or upload an image, and the model's answer appears here.")
        else:
            last_moved = list(values)[st.session_state.get("last-moved", 0)]
            answer(lesson_model, start.image, start.label, values, swept=last_moved)


def _choose_image(lesson_model: "LessonModel") -> _Start | None:
    way = st.segmented_control(
        "Image", ["Pick", "Draw", "Upload"], default="Pick", required=True, label_visibility="collapsed"
    )
    if way == "Pick":
        return _pick_example(lesson_model)
    content = _drawing() if way == "Draw" else _upload()
    if not content:
        return None
    return _Start(lesson_model.frame(content), _ask_label(lesson_model.class_names, content))


def _ask_label(class_names: Sequence[str], image_file: bytes) -> int | None:
    """Only the person knows what they meant. Each new image is asked about afresh."""
    return st.selectbox(
        "What is it?",
        range(len(class_names)),
        index=None,
        format_func=class_names.__getitem__,
        placeholder="Say which class it is",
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


def _sliders() -> dict["Slider", float]:
    from fuzzlens.teaching.lesson_model import SLIDERS, condition_slider

    columns = [column.container(gap="xsmall") for column in st.columns(2, gap="medium")]
    condition_column, severity_column = st.columns(2, gap="medium", vertical_alignment="center")
    titles = {name: MutatorSettings.members[name].title for name in CONDITIONS}
    condition = condition_column.selectbox("Condition", titles, CONDITIONS.index("fog"), titles.__getitem__)
    places = [*(columns[index % len(columns)] for index in range(len(SLIDERS))), severity_column]
    values = {}
    neutral = {}
    for index, slider in enumerate((*SLIDERS, condition_slider(condition))):
        key = f"slider-{index}"
        neutral[key] = float(slider.neutral)
        st.session_state.setdefault(key, neutral[key])
        values[slider] = places[index].slider(
            slider.title,
            float(slider.low),
            float(slider.high),
            step=float(slider.step),
            format="%g",
            key=key,
            help=slider.help,
            on_change=st.session_state.update,
            args=({"last-moved": index},),
        )
    st.button(
        "Reset", icon=":material/restart_alt:", type="tertiary", on_click=st.session_state.update, args=(neutral,)
    )
    return values
