"""How quickly the pages answer, and the README's screenshot: `python -m benchmarks.dashboard`."""

import statistics
import time
from collections.abc import Callable
from functools import partial

from playwright.sync_api import Page, sync_playwright

import fuzzlens
from benchmarks import ROOT, scratch_home
from benchmarks.browser import VIEWPORT, dashboard, free_port, launch_chromium

TILE = ".fl-grid button"


def start_to_first_finding(page: Page, url: str) -> None:
    page.goto(url)
    page.get_by_role("button", name="Start campaign").wait_for()
    start = time.perf_counter()
    page.locator(".st-key-start-mnist-adaptive button").click()
    page.locator(TILE).first.wait_for()
    page.locator(".fl-chart .legend").wait_for()
    print(f"Start to curves and findings on screen, with nothing cached: {time.perf_counter() - start:.1f} s")
    page.mouse.move(0, 0)
    time.sleep(6)
    page.screenshot(path=ROOT / "docs/images/live.png")
    page.get_by_role("button", name="Stop").click()
    page.get_by_text("What it found is kept.").first.wait_for()


def until_the_grid_changes(page: Page, action: Callable[[], None]) -> float:
    first, start = page.locator(TILE).first.get_attribute("data-id"), time.perf_counter()
    action()
    page.wait_for_function(f"id => (document.querySelector('{TILE}')?.dataset.id ?? id) !== id", arg=first)
    return time.perf_counter() - start


def page_turns(page: Page, url: str) -> None:
    """A small run against one with over 50,000 findings, made by mutations far too wild to keep their labels."""
    seconds = {}
    for inputs in (3000, 160_000):
        wild = ["translate:x=-0.4..0.4:y=-0.4..0.4", "rotate:angle=-180..180"]
        run = fuzzlens.fuzz("lenet1", "mnist:train", seeds=60_000, mutators=wild, referee="none", inputs=inputs)
        page.goto(f"{url}/gallery?run={run.id}&sort=closest")
        page.locator(TILE).first.wait_for()
        turn = partial(page.get_by_role("button", name="Next page").click)
        seconds[run.summary["findings"]] = statistics.median(until_the_grid_changes(page, turn) for _ in range(7))
    (few, quick), (many, slow) = seconds.items()
    print(f"Gallery page turn: {slow:.2f} s at {many:,} findings, {slow / quick:.2f}× that at {few:,}")


if __name__ == "__main__":
    with scratch_home() as home, dashboard(home, free_port()) as address, sync_playwright() as playwright:
        tab = launch_chromium(playwright).new_page(viewport=VIEWPORT)  # type: ignore[arg-type]
        start_to_first_finding(tab, address)
        page_turns(tab, address)
