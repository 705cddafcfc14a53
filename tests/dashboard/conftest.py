import pytest
import streamlit as st
from streamlit.components.v2.component_manager import BidiComponentManager

from fuzzlens.runs import control
from pages.components import navigation


@pytest.fixture(autouse=True)
def no_search_for_components(monkeypatch):
    """Each AppTest would scan every installed package for custom components, and ours need no finding."""
    monkeypatch.setattr(BidiComponentManager, "discover_and_register_components", lambda *args, **kwargs: None)


@pytest.fixture(autouse=True)
def links(monkeypatch):
    """Stands in for the router. The list gets the page and the query of each link that is drawn."""
    drawn = []
    monkeypatch.setattr(navigation, "page", lambda name: name)
    monkeypatch.setattr(st, "page_link", lambda page, query_params=None, **more: drawn.append((page, query_params)))
    return drawn


@pytest.fixture(autouse=True)
def redirects(monkeypatch):
    """The page and the query of each move to another page."""
    moves = []

    def switch_page(page, query_params):
        moves.append((page, query_params))
        st.stop()

    monkeypatch.setattr(st, "switch_page", switch_page)
    return moves


@pytest.fixture(autouse=True)
def launched(monkeypatch):
    """The runs for which a worker would have been started. A test that needs their results does the work itself."""
    stores = []
    monkeypatch.setattr(control, "launch", stores.append)
    return stores


@pytest.fixture
def downloads(monkeypatch):
    """A function that gives what the download button with some label would send."""
    contents = {}
    monkeypatch.setattr(st, "download_button", lambda label, data, *args, **kwargs: contents.update({label: data}))

    def download(label):
        content = contents[label]
        return content() if callable(content) else content

    return download


@pytest.fixture
def in_classroom(monkeypatch):
    monkeypatch.setenv("FUZZLENS_CLASSROOM", "1")
