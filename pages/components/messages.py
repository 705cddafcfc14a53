"""Users' text in Markdown, errors without tracebacks, and what a page says when it has nothing to show."""

import logging
import re
import string
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

import streamlit as st

from fuzzlens.errors import FuzzLensError, describe
from fuzzlens.text import printable
from pages.components import navigation
from pages.components.titles import naming_fields

_BACKSLASHED = str.maketrans({character: f"\\{character}" for character in string.punctuation})
# Streamlit rewrites some text even when it is escaped. These are places inside such text, where it is cut in two.
_CUTS = re.compile(
    r"""
    (?<=www)(?=\.) | (?<=:)(?=//) | (?=@)      # addresses, which would become links
    | (?<=:)(?=[\w+-]+:)                       # :shortcodes:, which would become icons
    | (?<=[-<>~])(?=[->=]>?(?:\s|$))           # ->, --, <= and the like, which would become single signs
    """,
    re.VERBOSE | re.IGNORECASE,
)
INVISIBLE_CUT = ":gray[]"


def as_text(text: str) -> str:
    """Markdown that shows `text` as it is, on one line. Every user's name or path goes through here."""
    pieces = _CUTS.split(" ".join(printable(naming_fields(text)).split()))
    return INVISIBLE_CUT.join(piece.translate(_BACKSLASHED) for piece in pieces)


@contextmanager
def explained() -> Iterator[None]:
    """Shows a user's mistake where it was made, and lets the rest of the page go on."""
    try:
        yield
    except FuzzLensError as error:
        show_error(error)


def show_error(error: Exception) -> bool:
    """Shows any error as one message. The result tells Streamlit to leave out its traceback."""
    if isinstance(error, FuzzLensError):
        st.error(as_text(error.message), icon=":material/error:")
    else:
        logging.getLogger("fuzzlens").error("A page failed", exc_info=error)
        st.error(as_text(f"This page failed ({describe(error)}). Your runs are safe; the terminal has the details."))
    return True


def notes(texts: Sequence[str]) -> None:
    """Advice and warnings in one box, a line each."""
    if texts:
        st.warning("  \n".join(map(as_text, texts)), icon=":material/lightbulb:")


def empty_state(title: str, text: str, button: str = "Choose a campaign", page: str = "campaign") -> NoReturn:
    """Ends a page that has no runs to show, with a button that leads to starting one."""
    with st.container(border=True, horizontal_alignment="center", vertical_alignment="center", height=260):
        st.subheader(title, text_alignment="center")
        st.markdown(text, text_alignment="center")
        if st.button(button, type="primary", icon=navigation.PAGES[page].icon):
            navigation.go_to(page)
    st.stop()
