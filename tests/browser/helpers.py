import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from playwright.sync_api import expect

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import create_run

PATIENCE_SECONDS = 180  # reached only by a test that fails, so it can be long enough for the busiest machine
TILE = ".fl-grid button"
# Streamlit's front end goes on as usual, but nothing that it sends reaches the server.
MUTE_STREAMLIT = "() => { WebSocket.prototype.send = () => {}; }"


def visit(page, address, heading):
    """Loads a page by its URL, and waits until its script has run to the end without an error."""
    page.goto(address)
    expect(page.get_by_role("heading", name=heading, include_hidden=True).first).to_be_visible()
    wait_for_script(page)
    expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)


def wait_for_script(page):
    page.wait_for_selector("[data-test-script-state=notRunning]")


def button(scope, name):
    return scope.get_by_role("button", name=name)


def choose(page, label, option):
    """Picks an option of a select box."""
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option").filter(has_text=re.compile(f"^{option}")).first.click()


def expect_in_view(*parts):
    """Each is wholly inside the window, with nothing scrolled."""
    for part in parts:
        expect(part).to_be_in_viewport(ratio=0.99)
        assert not part.evaluate("node => { do { if (node.scrollTop) return true } while (node = node.parentElement) }")


def stop_for_good(page):
    button(page, "Stop").click()
    button(page, "Stop for good").click()


def drag(page, target, *points):
    """Drags through `points`, which are shares of the target's width and height."""
    target.hover()  # which waits until it has stopped moving
    box = target.bounding_box()
    start, *rest = [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in points]
    page.mouse.move(*start)
    page.mouse.down()
    for point in rest:
        page.mouse.move(*point, steps=4)
    page.mouse.up()


def wait_until_idle(store):
    return control.wait_until_idle(store, PATIENCE_SECONDS).state


def endless_campaign():
    values = {"seeds": 200, "device": "cpu", "budget": {"inputs": 10**9}}
    return create_run(CampaignSettings.build(values))


@contextmanager
def paced_worker(store):
    """Works on a run in a thread that waits after each commit. Calling what is yielded lets it make the next one.

    A free-running worker would take a whole core for as long as the browser needs.
    """
    committed = threading.Semaphore(0)
    may_go_on = threading.Semaphore(0)

    def wait_after_commit():
        committed.release()
        if control.status(store).state.active:
            may_go_on.acquire()

    def advance():
        may_go_on.release()
        assert committed.acquire(timeout=PATIENCE_SECONDS)

    with ThreadPoolExecutor(1) as thread:
        work = thread.submit(worker.work, store, watch=wait_after_commit)
        try:
            assert committed.acquire(timeout=PATIENCE_SECONDS)
            yield advance
        finally:
            if control.status(store).state.active:
                control.pause(store)
            may_go_on.release()
            work.result()


def chart_data(chart, expression):
    """Waits until a chart has been drawn, and evaluates some JavaScript on its Plotly `node`."""
    expect(chart.locator(".main-svg").first).to_be_attached()
    return chart.evaluate(f"node => {expression}")
