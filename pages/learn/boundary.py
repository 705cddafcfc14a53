"""The boundary around one image, and its way through the network. LeNet-5 has its robust twin beside it."""

from typing import TYPE_CHECKING, Any

import streamlit as st

from fuzzlens.scorecards.worst_case import default_eps
from fuzzlens.settings import bundled
from fuzzlens.settings.conditions import CONDITIONS
from pages.components import layout
from pages.learn import model_choice
from pages.learn.address import LearnAddress
from pages.learn.network import lesson_network
from pages.network import component

if TYPE_CHECKING:
    from fuzzlens.teaching.inside import Neighbourhood
    from fuzzlens.teaching.lesson_model import LessonModel, Slider

_TWINS = ("lenet5", "lenet5-robust")
_PLANES = {"attack": "An attack and noise", "changes": "Two changes"}
_IMAGES = 10
_FIRST_IMAGE = 3
_ABOUT_TWINS = (
    "The robust one was trained on attacked digits. The band and the maps show how far the change moves each layer. "
    "Point at a map of answers to see that image."
)
_HEIGHT = 476  # for all the models together
_BAR = 44  # the sentence under a network


def boundary_view(address: LearnAddress) -> None:
    models = _TWINS if address.model in _TWINS else (address.model,)
    lesson = model_choice.load(models[0], address.data)  # so that both twins offer the same images
    with layout.row():
        rows = lesson.varied(_IMAGES).tolist()
        titles = {row: f"{lesson.class_names[lesson.labels[row]]} (no. {row})" for row in rows}
        row = layout.select("Image", titles, index=_FIRST_IMAGE % len(rows), width=170)
        plane = layout.switch("Map over", _PLANES, default="changes" if lesson.model.network.black_box else "attack")
        choice = _choose_eps(lesson) if plane == "attack" else _choose_changes()
    height = _HEIGHT // len(models)
    for model in models:
        shown = model_choice.load(model, address.data)
        around = _neighbourhood(shown, model, address.data, row, choice)
        name = bundled.MODELS[model].title if len(models) > 1 else ""
        network_column, map_column = st.columns([64, 36], gap="small")
        with network_column:
            start = (shown.images[row], int(shown.labels[row]))
            lesson_network(shown, address, *start, around.changed, height=height - _BAR, name=name)
        with map_column:
            component.boundary(around.boundary, key=f"boundary-{model}", height=height)
    if len(models) > 1:
        st.caption(_ABOUT_TWINS)


def _choose_eps(lesson: "LessonModel") -> float:
    ladder = default_eps(lesson.images.shape[1:])
    titles = {eps: f"ε {round(255 * eps)}/255" for eps in ladder}
    return layout.switch("The most that a pixel may change", titles, default=ladder[-2])


def _choose_changes() -> tuple["Slider", "Slider"]:
    from fuzzlens.teaching.lesson_model import SLIDERS, condition_slider

    titles = {slider: slider.title for slider in (*SLIDERS, *map(condition_slider, CONDITIONS))}
    across = layout.select("Across", titles, key="across", width=190)
    others = {slider: title for slider, title in titles.items() if slider != across}
    return across, layout.select("Up", others, index=1, key="up", width=190)


@st.cache_data(max_entries=40, show_spinner="Mapping the boundary…")
def _neighbourhood(_lesson: "LessonModel", model: str, data: str, row: int, choice: Any) -> "Neighbourhood":
    """`model` and `data` stand for the lesson in the cache's key. `choice` is an attack's ε, or two sliders."""
    from fuzzlens.teaching.inside import around_attack, around_changes

    if isinstance(choice, tuple):
        return around_changes(_lesson, row, *choice)
    return around_attack(_lesson, row, choice)
