"""Learn: what do these metrics mean?"""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from pages.components import sources
from pages.components.frame import explained
from pages.learn import caveat, lessons, open_lesson_model, playground, showcase, walkthrough

WITH_MODEL = {"Playground": playground.view, "Coverage criteria": lessons.view, "One fuzzing step": walkthrough.view}
FIXED = {"Three strategies": showcase.view, "Does coverage find faults?": caveat.view}


def choose(field: str, options: dict[str, str], first: str, **more: Any) -> str:
    st.session_state.setdefault(f"learn-{field}", first)
    return st.selectbox(
        field.title(), options, format_func=options.__getitem__, key=f"learn-{field}", persist_state="session",
        label_visibility="collapsed", width=270, **more,
    )  # fmt: skip


@st.fragment
def with_model(view: Callable[[Any], None], model: str, data: str) -> None:
    with explained():
        view(open_lesson_model(model, data))


with st.container(horizontal=True, vertical_alignment="center"):
    st.title("Learn", width="stretch")
    model = choose(
        "model", sources.known_models(), "lenet5", on_change=partial(sources.follow_model, "learn-model", "learn-data")
    )
    data = choose("data", sources.known_data(), "mnist:test")
for name, tab in zip(
    (*WITH_MODEL, *FIXED), st.tabs([*WITH_MODEL, *FIXED], key="lesson", on_change="rerun"), strict=True
):
    if tab.open:
        with tab:
            if name in FIXED:
                FIXED[name]()
            else:
                with_model(WITH_MODEL[name], model, data)
