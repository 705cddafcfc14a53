"""Choosing and loading the model and the images that the lessons use."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import streamlit as st

from pages.components import layout, sources
from pages.components.messages import explained
from pages.learn.address import LearnAddress

if TYPE_CHECKING:
    from fuzzlens.teaching.lesson_model import LessonModel

View = Callable[["LessonModel"], None]
_WIDTH = 270


def settled_address() -> LearnAddress:
    """A link can name only a model and images that are on offer, and so never a path."""
    address = LearnAddress.read()
    defaults = LearnAddress()
    model = address.model if address.model in sources.known_models() else defaults.model
    is_given = "data" in address.model_fields_set and address.data in sources.known_data()
    data = address.data if is_given else sources.data_for(model) or defaults.data
    return address.settle(model=model, data=data)


def choose(address: LearnAddress) -> None:
    """Another model brings its own images."""
    widget = address.widget("model")

    def change_model() -> None:
        model = st.session_state[widget["key"]]
        address.go(model=model, data=sources.data_for(model) or address.data)

    layout.select("Model", sources.known_models(), width=_WIDTH, **widget | {"on_change": change_model})
    address.select("data", "Data", sources.known_data(), width=_WIDTH)


@st.fragment
def show_with_model(view: View, model: str, data: str) -> None:
    """A fragment, so that a slider redraws only its own lesson."""
    with explained():
        view(load(model, data))


@st.cache_resource(max_entries=3, show_spinner="Loading the model…")
def load(model: str, data: str) -> "LessonModel":
    from fuzzlens.teaching.lesson_model import LessonModel

    return LessonModel({"model": model, "data": data})
