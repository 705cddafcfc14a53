"""The README's animation, recorded from real runs: `python -m benchmarks.animation`."""

import io
import time

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from benchmarks import ROOT, scratch_home
from benchmarks.browser import VIEWPORT, dashboard, free_port, launch_chromium
from benchmarks.dashboard import TILE, idle, start, stop

SIZE = (1024, 576)
LIVE_FRAMES = 7


def record(page: Page, url: str) -> list[tuple[bytes, int]]:
    """Screenshots of a campaign from its start to one finding, each with the milliseconds to show it for."""
    page.goto(url)
    page.get_by_role("button", name="Start campaign").wait_for()
    idle(page)
    frames = [(page.screenshot(), 1500)]
    start(page, url)
    page.mouse.move(0, 0)
    for _ in range(LIVE_FRAMES):
        frames.append((page.screenshot(), 450))
        time.sleep(2.2)
    stop()
    page.get_by_role("link", name="See all").click()
    page.locator(".fl-cards-layout button").first.wait_for()
    idle(page)
    frames.append((page.screenshot(), 2000))
    page.locator(TILE).nth(3).click()
    page.get_by_role("tab", name="Step by step").click()
    page.locator(".st-key-marked-figure").wait_for()
    idle(page)
    return [*frames, (page.screenshot(), 2500), *record_assessment(page, url)]


def record_assessment(page: Page, url: str) -> list[tuple[bytes, int]]:
    """The Library's health check of the bundled VGG, and the assessment that its button starts."""
    page.goto(f"{url}/library")
    for label, choice in (("Model", "Slim VGG-11"), ("Images", "CIFAR-10, 2,000 test images")):
        idle(page)
        page.get_by_role("combobox", name=label).first.fill(choice)
        page.get_by_role("option", name=choice).click()
    assess = page.get_by_role("button", name="Assess this model")
    assess.wait_for()
    idle(page)
    health = page.screenshot()
    assess.click()
    page.get_by_role("button", name="Export").wait_for(timeout=900_000)
    page.mouse.move(0, 0)
    time.sleep(2)
    return [(health, 2500), (page.screenshot(), 5000)]


def to_frame(screenshot: bytes) -> Image.Image:
    picture = Image.open(io.BytesIO(screenshot)).convert("RGB")
    return picture.resize(SIZE, Image.Resampling.LANCZOS).quantize(128, Image.Quantize.FASTOCTREE)


if __name__ == "__main__":
    with scratch_home() as home, dashboard(home, free_port()) as address, sync_playwright() as playwright:
        tab = launch_chromium(playwright).new_page(viewport=VIEWPORT)  # type: ignore[arg-type]
        shots = record(tab, address)
    first, *rest = [to_frame(screenshot) for screenshot, _ in shots]
    durations = [milliseconds for _, milliseconds in shots]
    first.save(ROOT / "docs/images/live.gif", save_all=True, append_images=rest, duration=durations, loop=0)
