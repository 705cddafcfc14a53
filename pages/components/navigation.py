"""The pages, the links between them, and the logo and styles that surround them all."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

import streamlit as st

from fuzzlens.paths import APP_ROOT
from fuzzlens.views.html import WEB


class Place(NamedTuple):
    """A page's folder under `pages/`, and its icon. One that is not `in_top_bar` is reached by links."""

    folder: str
    icon: str
    in_top_bar: bool = True


HOME_PAGE = "campaign"
# By each page's name, which is also its URL, in the order of the top bar.
PAGES = {
    "campaign": Place("campaign", ":material/tune:"),
    "live": Place("campaign/live", ":material/monitoring:"),
    "gallery": Place("campaign/gallery", ":material/grid_view:"),
    "generator": Place("generators", ":material/draw:"),
    "learn": Place("learn", ":material/school:"),
    "models": Place("models", ":material/fact_check:"),
    "compare": Place("compare", ":material/compare_arrows:"),
    "audit": Place("audits", ":material/troubleshoot:", in_top_bar=False),
    "scorecard": Place("scorecards", ":material/table_chart:", in_top_bar=False),
    "repair": Place("repair", ":material/build:", in_top_bar=False),
}
OTHER_NAMES = {"library": "models", "assessment": "models"}


def script_of(name: str) -> Path:
    return APP_ROOT / "pages" / PAGES[OTHER_NAMES.get(name, name)].folder / "page.py"


def page(name: str) -> st.Page:
    return st.Page(
        script_of(name),
        title=name.title(),
        icon=PAGES[name].icon,
        url_path=name,
        default=name == HOME_PAGE,
        visibility="visible" if PAGES[name].in_top_bar else "hidden",
    )


def link(name: str, label: str, icon: str | None = None, /, **query: str | Sequence[str]) -> None:
    """A link with the page's own icon, unless another is given, or an empty one for none."""
    name = OTHER_NAMES.get(name, name)
    st.page_link(page(name), label=label, icon=PAGES[name].icon if icon is None else icon, query_params=query)


def go_to(name: str, /, **query: str | Sequence[str]) -> NoReturn:
    """Ends this page's script, and shows another page."""
    st.switch_page(page(OTHER_NAMES.get(name, name)), query_params=query)


def apply_theme() -> None:
    st.set_page_config(page_title="FuzzLens", page_icon=str(WEB / "icon.svg"), layout="wide")
    st.logo(str(WEB / "logo.svg"), size="large")
    st.html(WEB / "views.css")
    st.html(WEB / "style.css")
