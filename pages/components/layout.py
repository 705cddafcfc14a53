"""Arrangements of Streamlit's own elements that recur on every page."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

T = TypeVar("T")


def row() -> DeltaGenerator:
    """A container that lines its elements up from left to right, as in a page's header."""
    return st.container(horizontal=True, vertical_alignment="center")


def switch(label: str, titles: Mapping[T, str], *, default: T | None = None, **more: Any) -> T:
    """A row of buttons of which exactly one is on, by default the first. Only screen readers get the label."""
    return st.segmented_control(
        label,
        titles,
        default=next(iter(titles)) if default is None else default,
        format_func=titles.__getitem__,
        required=True,
        label_visibility="collapsed",
        **more,
    )


def select(label: str, titles: Mapping[T, str], **more: Any) -> T:
    """A select box that shows the options' titles. Only screen readers get the label."""
    return st.selectbox(label, titles, format_func=titles.__getitem__, label_visibility="collapsed", **more)


def button_type(primary: bool) -> Literal["primary", "secondary"]:
    return "primary" if primary else "secondary"


def start_button(label: str, *, primary: bool = True, **more: Any) -> bool:
    return st.button(label, type=button_type(primary), icon=":material/play_arrow:", **more)


def download_button(label: str, content: str | bytes | Callable[[], str | bytes], file_name: str, **more: Any) -> None:
    """A download that leaves the page as it is. A function for `content` is called only on a click."""
    st.download_button(label, content, file_name, on_click="ignore", **more)
