"""A lesson's image in the network view, with the card of the neuron that the address names."""

from typing import TYPE_CHECKING

import numpy as np
import streamlit as st

from pages.learn.address import LearnAddress
from pages.network import component

if TYPE_CHECKING:
    from fuzzlens.teaching.lesson_model import LessonModel


def lesson_network(
    lesson: "LessonModel",
    address: LearnAddress,
    original: np.ndarray,
    label: int | None,
    changed: np.ndarray,
    *,
    height: int,
    name: str = "",
) -> None:
    """`name` tells the model from another that is on show beside it."""
    from fuzzlens.teaching.inside import lesson_card, lesson_scene

    model = lesson.settings.model
    scene = lesson_scene(lesson, original, changed, label) | {"name": name}
    card = None
    if model == address.model and address.neuron is not None and address.neuron < lesson.reading.neurons.shape[1]:
        with st.spinner("Looking for what excites it…"):
            card = lesson_card(lesson, address.neuron, original, changed)

    def open_card(neuron: int | None) -> None:
        address.go(model=model, neuron=neuron)

    component.network(scene, key=f"network-{address.view}-{model}", on_pick=open_card, card=card, height=height)
