"""The README's animation, recorded from real runs: `python -m benchmarks.animation`."""

import io
import time

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from benchmarks import ROOT, scratch_home
from benchmarks.browser import VIEWPORT, dashboard, free_port, launch_chromium
from benchmarks.dashboard import TILE, idle, start

SIZE = (1024, 576)
LIVE_FRAMES = 8
PATIENCE_MILLISECONDS = 600_000


def record(page: Page, url: str) -> list[tuple[bytes, int]]:
    """Screenshots from a campaign's start to its scorecard, each with the milliseconds to show it for."""
    page.set_default_timeout(PATIENCE_MILLISECONDS)
    page.goto(url)
    page.get_by_role("button", name="Start campaign").wait_for()
    frames = [(still(page), 2000)]
    start(page, url)
    page.mouse.move(0, 0)
    for number in range(LIVE_FRAMES):
        frames.append((page.screenshot(), 450))
        time.sleep(0.5 + 0.3 * number)
    page.get_by_text("Spent the budget").wait_for()
    frames.append((still(page), 1200))
    page.get_by_role("link", name="See all").click()
    page.locator(".fl-rows-layout > button").first.click()
    page.locator(".st-key-clear-weakness").wait_for()
    frames.append((still(page), 2500))
    page.locator(TILE).first.click()
    page.get_by_role("tab", name="Neurons").click()
    page.locator(".answer strong").first.wait_for()
    frames.append((still(page), 3000))
    page.get_by_role("button", name="Close").click()
    page.get_by_role("button", name="How often?").click()
    page.get_by_text("Repair it").wait_for()
    page.get_by_text("Finished", exact=True).wait_for()
    page.locator(".fl-strip-layout").wait_for()
    return [*frames, (still(page), 3000)]


def still(page: Page) -> bytes:
    page.mouse.move(0, 0)
    idle(page)
    time.sleep(2)  # for the charts and any animation
    return page.screenshot()


def to_frame(screenshot: bytes) -> Image.Image:
    picture = Image.open(io.BytesIO(screenshot)).convert("RGB")
    return picture.resize(SIZE, Image.Resampling.LANCZOS)


if __name__ == "__main__":
    with scratch_home() as home, dashboard(home, free_port()) as address, sync_playwright() as playwright:
        tab = launch_chromium(playwright).new_page(viewport=VIEWPORT)  # type: ignore[arg-type]
        shots = record(tab, address)
    first, *rest = [to_frame(screenshot) for screenshot, _ in shots]
    durations = [milliseconds for _, milliseconds in shots]
    target = ROOT / "docs/images/live.webp"
    first.save(target, save_all=True, append_images=rest, duration=durations, loop=0, quality=80)
