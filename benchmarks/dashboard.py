"""How quickly the pages answer, in headless Chromium: `python -m benchmarks.dashboard`."""

import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

import fuzzlens
from benchmarks import scratch_home, seconds
from benchmarks.browser import VIEWPORT, dashboard, free_port, launch_chromium
from fuzzlens.campaign.painting import painted_scene
from fuzzlens.campaign.results import advice
from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.errors import RunError
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import open_store
from fuzzlens.runs.database import transaction
from fuzzlens.runs.store import MAX_POINTS, put_progress
from pages.campaign.live.coverage import curves_figure

TILE = ".fl-grid button"
TRIES = 7
READING_SECONDS = 15  # in which the spare worker gets ready
# In the page itself, from the click to the change, so that Playwright's own polling is left out.
_STOPWATCH = """([selector, attribute]) => {
  const read = () => document.querySelector(selector)?.getAttribute(attribute), before = read();
  let start;
  addEventListener("pointerup", () => (start = performance.now()), {once: true, capture: true});
  window.took = new Promise((done) => new MutationObserver((_, observer) => {
    if ((read() ?? before) !== before) { observer.disconnect(); done((performance.now() - start) / 1000); }
  }).observe(document.body, {subtree: true, childList: true, attributes: true}));
}"""


def idle(page: Page) -> None:
    page.wait_for_selector("[data-test-script-state=notRunning]")
    time.sleep(0.7)


def response(page: Page, action: Callable[[], None], selector: str = TILE, attribute: str = "data-id") -> float:
    """Seconds from the action's click until this attribute of the first matching element changes."""
    idle(page)
    page.evaluate(_STOPWATCH, [selector, attribute])
    action()
    return page.evaluate("window.took")


def report(title: str, times: list[float]) -> None:
    print(f"{title}: {statistics.median(times):.2f} s ({min(times):.2f}–{max(times):.2f})", flush=True)


def start(page: Page, url: str, reading_seconds: float = READING_SECONDS) -> float:
    """Seconds from Start to the first finding on screen, for someone who has read the home page for so long."""
    page.goto(url)
    page.get_by_role("button", name="Start campaign").wait_for()
    time.sleep(reading_seconds)
    return response(page, page.locator(".st-key-start-mnist-survey button").click)


def stop() -> None:
    store = open_store("latest")
    with suppress(RunError):  # on a fast machine it has finished already
        control.stop(store)
    control.wait_until_idle(store, 30)


def starting(page: Page, url: str) -> None:
    for reading_seconds, tries in ((READING_SECONDS, 5), (0, 2)):
        times = []
        for _ in range(tries):
            times.append(start(page, url, reading_seconds))
            page.goto("about:blank")
            stop()
        report(f"Start to the first finding on screen, {reading_seconds} s after the page opens", times)


def large_gallery(page: Page, url: str) -> None:
    """Over 100,000 findings, made by mutations far too wild to keep their labels."""
    wild = ["translate:x=-0.4..0.4:y=-0.4..0.4", "rotate:angle=-180..180"]
    run = fuzzlens.fuzz("lenet1", "mnist:train", seeds=60_000, mutators=wild, referee="none", inputs=190_000)
    print(f"{run.summary['findings']:,} findings")
    page.goto(f"{url}/gallery?run={run.id}&sort=closest")
    page.locator(TILE).first.wait_for()
    next_page = page.get_by_role("button", name="Next page").last
    report("Gallery page turn", [response(page, next_page.click) for _ in range(TRIES)])
    page.get_by_role("tab", name="Confusions").click()
    squares = page.locator(".fl-matrix button")
    report("Gallery filter", [response(page, squares.nth(9 * n).click) for n in range(TRIES)])
    reads = [seconds(partial(read_for_live, with_longest_curve(run.id))) for _ in range(TRIES)]
    report("What a Live tick reads, after an hour", reads)


def with_longest_curve(run_id: str) -> CampaignStore:
    """The run with as long a curve as is ever kept, which an hour reaches."""
    store = open_store(run_id, CampaignStore)
    last = store.last_point()
    with transaction(store.folder, write=True) as db:
        put_progress(db, ({**last, "step": step} for step in range(last["step"], MAX_POINTS)), {})
    return store


def read_for_live(store: CampaignStore) -> None:
    setup = store.setup()
    assert setup is not None
    curves_figure(store.curve(250), setup, "inputs")
    painted_scene(store, setup)
    list(store.findings.select(Selection(order="newest"), limit=18))
    advice(store, store.progress(), setup)
    store.mutator_yields()


def damaged_upload(page: Page, url: str, folder: Path) -> None:
    (folder / "damaged.zip").write_bytes(b"PK" + bytes(5_000_000))
    page.goto(f"{url}/library")
    page.get_by_role("button", name="Add images").click()
    page.get_by_role("radio", name="Upload files").click()
    idle(page)
    page.locator("input[type=file]").set_input_files(folder / "damaged.zip")
    time.sleep(2)
    page.get_by_role("dialog").get_by_role("button", name="Add images").click()
    report("A damaged upload is refused in", [seconds(page.get_by_text("Make the archive again").wait_for)])


if __name__ == "__main__":
    with scratch_home() as home, dashboard(home, free_port()) as address, sync_playwright() as playwright:
        tab = launch_chromium(playwright).new_page(viewport=VIEWPORT)  # type: ignore[arg-type]
        damaged_upload(tab, address, home)
        starting(tab, address)
        large_gallery(tab, address)
