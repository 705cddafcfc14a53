"""What surrounds every page: navigation, logo, styles, and errors without tracebacks."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from fuzzlens.errors import FuzzLensError, describe
from fuzzlens.paths import APP_ROOT, ASSETS

WEB = ASSETS / "web"
HOME_PAGE = "campaign"
PAGES = {
    "campaign": ":material/tune:",
    "live": ":material/monitoring:",
    "gallery": ":material/grid_view:",
    "generator": ":material/draw:",
    "compare": ":material/compare_arrows:",
    "repair": ":material/build:",
    "learn": ":material/school:",
    "library": ":material/inventory_2:",
}


def page(name: str) -> st.Page:
    script = APP_ROOT / "pages" / name / "page.py"
    return st.Page(script, title=name.title(), icon=PAGES[name], url_path=name, default=name == HOME_PAGE)


def apply_theme() -> None:
    st.set_page_config(page_title="FuzzLens", page_icon=str(WEB / "icon.svg"), layout="wide")
    st.logo(str(WEB / "logo.svg"), size="large")
    st.html(WEB / "style.css")


def as_text(text: str) -> str:
    """`text` escaped so that Markdown shows it as it is. Every user's name or path goes through here."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))


@contextmanager
def explained() -> Iterator[None]:
    """Shows a user's mistake where it was made, and lets the rest of the page go on."""
    try:
        yield
    except FuzzLensError as error:
        show_error(error)


def show_error(error: Exception) -> bool:
    if isinstance(error, FuzzLensError):
        st.error(as_text(str(error)), icon=":material/error:")
    else:
        logging.getLogger("fuzzlens").error("A page failed", exc_info=error)
        st.error(as_text(f"This page failed ({describe(error)}). Your runs are safe; the terminal has the details."))
    return True
