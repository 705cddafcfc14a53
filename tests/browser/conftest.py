"""One dashboard and one tab serve all these tests.

A new tab compiles Streamlit's front end and plotly.js again, which takes three times as long as a load in a used one.
"""

import os
import shutil

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from benchmarks.browser import VIEWPORT, Dashboard, free_port, launch_chromium
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.runs.store import Store
from tests.browser.helpers import PATIENCE_SECONDS, wait_until_idle

expect.set_options(timeout=1000 * PATIENCE_SECONDS)
LOCAL = ("http://127.0.0.1:", "data:", "blob:")


@pytest.fixture(scope="package")
def tab():
    with sync_playwright() as playwright:
        try:
            chromium = launch_chromium(playwright)
        except Error as error:
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up(f"No Chromium could be started; install it to run the browser tests. {error.message[:200]}")
        tab = chromium.new_page(viewport=VIEWPORT, reduced_motion="reduce")
        tab.set_default_timeout(1000 * PATIENCE_SECONDS)
        yield tab
        chromium.close()


@pytest.fixture(scope="package")
def shared_home(tmp_path_factory):
    return tmp_path_factory.mktemp("dashboard") / "home"


@pytest.fixture(scope="package")
def server(shared_home):
    variables = {"FUZZLENS_HOME": str(shared_home), "FUZZLENS_SLOTS": "1", "FUZZLENS_SPARE_WORKER": "0"}
    variables |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(shared_home.parent / "hub")}  # so every download fails
    server = Dashboard(shared_home.parent, free_port(), variables=variables)
    server.start()
    yield server
    server.kill()


@pytest.fixture
def url(server):
    return server.url


@pytest.fixture(autouse=True)
def home(shared_home, monkeypatch):
    """The shared dashboard's FUZZLENS_HOME, with no runs and an empty library."""
    for name in ("runs", "library", "classroom"):
        shutil.rmtree(shared_home / name, ignore_errors=True)
    monkeypatch.setenv("FUZZLENS_HOME", str(shared_home))
    return shared_home


@pytest.fixture
def page(tab, home):
    """The tab, which fails its test on a script error or on any request that leaves this machine."""
    problems = []

    def note_error(error):
        problems.append(error)

    def note_outside_request(request):
        if not request.url.startswith(LOCAL):
            problems.append(request.url)

    tab.on("pageerror", note_error)
    tab.on("request", note_outside_request)
    yield tab
    tab.remove_listener("pageerror", note_error)
    tab.remove_listener("request", note_outside_request)
    tab.goto("about:blank")
    tab.context.clear_cookies()
    for store in list_runs():
        if control.status(store).state.active:
            control.stop(store)
            wait_until_idle(store)
    assert problems == []


@pytest.fixture
def no_free_slot(tmp_path):
    """Takes the dashboard's only slot. A run that it starts then stays queued, and its worker never loads torch."""
    with control.slot(Store(tmp_path)):
        yield
