"""Pause, Resume and Stop act whatever has become of the page's Streamlit session."""

import re

import pytest
from playwright.sync_api import expect

from benchmarks.browser import dashboard, free_port
from fuzzlens.campaign import reviews
from fuzzlens.campaign.selection import Selection
from fuzzlens.records import RunState
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.runs.store import Store
from tests.browser.helpers import (
    MUTE_STREAMLIT,
    PATIENCE_SECONDS,
    button,
    endless_campaign,
    stop_for_good,
    visit,
    wait_for_script,
    wait_until_idle,
)
from tests.dashboard.stored_runs import stored_campaign
from tests.helpers import wait_for

STOPPED = "Stopped. What it found is kept."
REMOVE_STYLE_SHEET = "() => document.querySelectorAll('body style').forEach((sheet) => sheet.remove())"


def wait_for_more_inputs(store):
    before = store.progress().inputs
    wait_for(lambda: store.progress().inputs > before, PATIENCE_SECONDS)


def test_streamlits_own_stop_is_hidden_even_before_the_style_sheet_arrives(page, url):
    visit(page, f"{url}/live", "Live")
    # As on a slow first load: the script has not come to an end, and the style sheet is not there.
    page.evaluate(MUTE_STREAMLIT)
    page.evaluate(REMOVE_STYLE_SHEET)
    page.keyboard.press("r")  # Streamlit's shortcut for running the script again
    streamlits_stop = page.get_by_test_id("stStatusWidget").get_by_text("Stop")
    expect(streamlits_stop).to_be_attached()
    assert not streamlits_stop.is_visible()


def test_a_click_acts_even_if_streamlit_drops_it(page, url):
    store = endless_campaign()
    with control.claim(store):
        visit(page, f"{url}/live", "Live")
        page.evaluate(MUTE_STREAMLIT)
        button(page, "Pause").click()
        wait_for(lambda: control.requested(store) == RunState.PAUSED, PATIENCE_SECONDS)
        button(page, "Stop").click()
        expect(page.get_by_text("It cannot be resumed. What it has found is kept.")).to_be_visible()
        button(page, "Cancel").click()
        assert control.requested(store) == RunState.PAUSED
        stop_for_good(page)
        wait_for(lambda: control.requested(store) == RunState.STOPPED, PATIENCE_SECONDS)


def test_after_a_restart_the_first_click_in_an_open_dialog_counts(page, server):
    store = stored_campaign("refereed")
    first, second, third = store.findings.ids(Selection(order="newest"))[:3]
    visit(page, f"{server.url}/gallery?run={store.id}&sort=newest&finding={first}", "Gallery")
    expect(button(page, "Undo")).to_be_disabled()
    server.kill()
    reviews.record(store.folder, third, True)
    server.start()
    expect(button(page, "Undo")).to_be_enabled()
    wait_for_script(page)
    button(page.get_by_role("dialog"), "Next").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"Finding {second}:")


def test_a_chart_appears_once_the_dashboard_can_serve_its_script_again(page, url):
    store = stored_campaign("refereed")
    refused = []

    def refuse(route):
        refused.append(route.request.url)
        route.abort()

    with page.route("**/plotly.min.js", refuse):
        visit(page, f"{url}/live?run={store.id}", "Live")
        expect(page.locator(".fl-chart").first).to_be_attached()
        wait_for_script(page)
        expect(page.locator(".fl-chart .main-svg")).to_have_count(0)
    assert refused
    expect(page.locator(".fl-chart .main-svg").first).to_be_attached()


def test_a_tab_left_open_controls_its_run_across_restarts_of_the_dashboard(page, server):
    store = endless_campaign()
    store.mark(RunState.PAUSED)
    visit(page, f"{server.url}/live", "Live")
    expect(button(page, "Resume")).to_be_visible()

    server.kill()
    server.start()
    button(page, "Resume").click()
    expect(button(page, "Pause")).to_be_visible()

    server.kill()
    try:
        wait_for_more_inputs(store)  # the worker outlives the dashboard that started it
    finally:
        server.start()
    stop_for_good(page)
    expect(page.get_by_text(STOPPED)).to_be_visible()


@pytest.fixture
def classroom_url(tmp_path, monkeypatch):
    """A dashboard in classroom mode, under a base path as behind a proxy, whose runs stay queued."""
    monkeypatch.setenv("FUZZLENS_CLASSROOM", "1")
    variables = {"FUZZLENS_SLOTS": "1", "STREAMLIT_SERVER_BASE_URL_PATH": "class"}
    with control.slot(Store(tmp_path)), dashboard(tmp_path, free_port(), variables=variables) as url:
        yield f"{url}/class"


def test_in_a_classroom_a_run_belongs_to_the_browser_that_started_it(classroom_url, page):
    visit(page, f"{classroom_url}/", "See where")
    expect(page.get_by_text("Classroom mode.")).to_be_visible()
    page.locator(".st-key-start-mnist-adaptive button").click()
    expect(page).to_have_url(re.compile(r"live\?run="))
    (store,) = list_runs()
    assert store.settings.budget.seconds == 60
    owners_cookies = page.context.cookies()

    page.context.clear_cookies()
    visit(page, page.url, "Live")
    expect(page.locator(".fl-chart .annotation")).to_be_visible()
    expect(button(page, "Stop")).to_have_count(0)

    page.context.add_cookies(owners_cookies)
    page.reload()
    stop_for_good(page)
    expect(page.get_by_text(STOPPED)).to_be_visible()
    assert wait_until_idle(store) == RunState.STOPPED
