import pytest

from pages.components import runs


@pytest.fixture(autouse=True)
def outside_the_router(monkeypatch):
    monkeypatch.setattr("streamlit.page_link", lambda *args, **kwargs: None)
    monkeypatch.setattr("pages.components.frame.page", lambda name: name)


@pytest.fixture
def started(monkeypatch):
    settings = []
    monkeypatch.setattr(runs, "start", settings.append)
    return settings


@pytest.fixture
def in_classroom(monkeypatch):
    monkeypatch.setenv("FUZZLENS_CLASSROOM", "1")
