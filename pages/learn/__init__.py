"""The Learn page's tabs."""

from typing import TYPE_CHECKING

import streamlit as st

if TYPE_CHECKING:
    from fuzzlens.teaching.lesson_model import LessonModel


@st.cache_resource(max_entries=3, show_spinner="Loading the model…")
def open_lesson_model(model: str, data: str) -> "LessonModel":
    from fuzzlens.teaching.lesson_model import LessonModel

    return LessonModel({"model": model, "data": data})
