"""Choosing and loading the model and the images that the lessons use."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import streamlit as st

from pages.components import layout, sources
from pages.components.messages import explained

if TYPE_CHECKING:
    from fuzzlens.teaching.lesson_model import LessonModel

_MODEL_KEY = "learn-model"
_DATA_KEY = "learn-data"
_WIDTH = 270


def choose_model() -> str:
    st.session_state.setdefault(_MODEL_KEY, "lenet5")
    models = sources.known_models()
    return layout.select(
        "Model", models, key=_MODEL_KEY, on_change=_follow_model, persist_state="session", width=_WIDTH
    )


def choose_data() -> str:
    st.session_state.setdefault(_DATA_KEY, "mnist:test")
    return layout.select("Data", sources.known_data(), key=_DATA_KEY, persist_state="session", width=_WIDTH)


def _follow_model() -> None:
    if data := sources.data_for(st.session_state[_MODEL_KEY]):
        st.session_state[_DATA_KEY] = data


@st.fragment
def show_with_model(view: Callable[["LessonModel"], None], model: str, data: str) -> None:
    """A fragment, so that a slider redraws only its own lesson."""
    with explained():
        view(_load(model, data))


@st.cache_resource(max_entries=3, show_spinner="Loading the model…")
def _load(model: str, data: str) -> "LessonModel":
    from fuzzlens.teaching.lesson_model import LessonModel

    return LessonModel({"model": model, "data": data})
