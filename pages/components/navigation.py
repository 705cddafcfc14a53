"""The pages, the links between them, and the logo and styles that surround them all."""

import streamlit as st

from fuzzlens.paths import APP_ROOT, ASSETS

WEB = ASSETS / "web"
HOME_PAGE = "campaign"
# Each page's name, which is also its folder and its URL, with its icon.
PAGES = {
    "campaign": ":material/tune:",
    "scorecard": ":material/table_chart:",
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


def link(name: str, label: str, **query: str) -> None:
    st.page_link(page(name), label=label, icon=PAGES[name], query_params=query)


def go_to(name: str, **query: str) -> None:
    """Ends this page's script, and shows another page."""
    st.switch_page(page(name), query_params=query)


def apply_theme() -> None:
    st.set_page_config(page_title="FuzzLens", page_icon=str(WEB / "icon.svg"), layout="wide")
    st.logo(str(WEB / "logo.svg"), size="large")
    st.html(WEB / "style.css")
