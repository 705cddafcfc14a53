"""The pages, the links between them, and the logo and styles that surround them all."""

from pathlib import Path

import streamlit as st

from fuzzlens.paths import APP_ROOT
from fuzzlens.views.html import WEB

HOME_PAGE = "campaign"
_FIRST_PAGE = "first-page"
# Each page's name, which is also its URL, with its icon. This is their order in the top bar.
PAGES = {
    "campaign": ":material/tune:",
    "live": ":material/monitoring:",
    "gallery": ":material/grid_view:",
    "audit": ":material/troubleshoot:",
    "scorecard": ":material/table_chart:",
    "compare": ":material/compare_arrows:",
    "repair": ":material/build:",
    "library": ":material/inventory_2:",
    "assessment": ":material/fact_check:",
    "generator": ":material/draw:",
    "learn": ":material/school:",
}
# A page lies in its feature's folder. These are the folders that do not have the page's own name.
_FOLDERS = {
    "live": "campaign/live",
    "gallery": "campaign/gallery",
    "audit": "audits",
    "scorecard": "scorecards",
    "assessment": "assessments",
    "generator": "generators",
}
# What each page answers, which the top bar shows under its name.
QUESTIONS = {
    "campaign": "Start a search",
    "live": "How is it going?",
    "gallery": "Where does it break?",
    "audit": "Why?",
    "scorecard": "How often?",
    "compare": "Is the new one safer?",
    "repair": "Can I fix it?",
    "library": "Your own model",
    "assessment": "All in one report",
    "generator": "Draw failures",
    "learn": "How does it work?",
}


def script_of(name: str) -> Path:
    return APP_ROOT / "pages" / _FOLDERS.get(name, name) / "page.py"


def page(name: str) -> st.Page:
    script = script_of(name)
    return st.Page(script, title=name.title(), icon=PAGES[name], url_path=name, default=name == HOME_PAGE)


def link(name: str, label: str, **query: str) -> None:
    st.page_link(page(name), label=label, icon=PAGES[name], query_params=query)


def go_to(name: str, **query: str) -> None:
    """Ends this page's script, and shows another page."""
    st.switch_page(page(name), query_params=query)


def note_visit(shown: st.Page) -> None:
    st.session_state.setdefault(_FIRST_PAGE, shown.url_path)


def was_opened_by_url(name: str) -> bool:
    """Whether this tab began on the page, and did not come to it from another."""
    return st.session_state.get(_FIRST_PAGE, name) == name


def apply_theme() -> None:
    st.set_page_config(page_title="FuzzLens", page_icon=str(WEB / "icon.svg"), layout="wide")
    st.logo(str(WEB / "logo.svg"), size="large")
    st.html(WEB / "views.css")
    st.html(WEB / "style.css")
    st.html(f"<style>{_questions_as_css()}</style>")


def _questions_as_css() -> str:
    """Streamlit's links have no second line, so `style.css` draws one from a variable."""
    rules = []
    for name, question in QUESTIONS.items():
        ending = "/" if name == HOME_PAGE else f"/{name}"
        rules.append(f'[data-testid="stTopNavLink"][href$="{ending}"] {{ --fl-question: "{question}"; }}')
    return "\n".join(rules)
