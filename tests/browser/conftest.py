import os
import shutil
from contextlib import ExitStack
from unittest import mock

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from benchmarks.browser import VIEWPORT, dashboard, free_port, launch_chromium
from fuzzlens.runs import control, list_runs

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        try:
            chromium = launch_chromium(playwright)
        except Error as error:
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up(f"No Chromium could be started; install it to run the browser tests. {error.message[:200]}")
        yield chromium
        chromium.close()


@pytest.fixture(scope="package")
def shared(tmp_path_factory):
    """One dashboard serves most of the tests, since starting it and loading torch into it takes longer than any."""
    folder = tmp_path_factory.mktemp("dashboard")
    with ExitStack() as stack:
        with mock.patch.dict(os.environ, FUZZLENS_HOME=str(folder / "home")):
            address = stack.enter_context(dashboard(folder, free_port()))
        yield address, folder / "home"


@pytest.fixture(autouse=True)
def home(shared, monkeypatch):
    shutil.rmtree(shared[1], ignore_errors=True)
    monkeypatch.setenv("FUZZLENS_HOME", str(shared[1]))
    return shared[1]


@pytest.fixture
def page(browser, home):
    """A tab that fails its test on a script error or on any request that leaves this machine."""
    context, problems = browser.new_context(viewport=VIEWPORT), []
    local = ("http://127.0.0.1:", "data:", "blob:")
    tab = context.new_page()
    tab.set_default_timeout(60_000)
    tab.on("pageerror", problems.append)
    tab.on("request", lambda request: request.url.startswith(local) or problems.append(request.url))
    yield tab
    context.close()
    for store in list_runs():
        if control.status(store).state.active:
            control.stop(store)
            control.wait_until_idle(store, 60)
    assert problems == []


@pytest.fixture
def url(shared):
    return shared[0]
