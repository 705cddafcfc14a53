"""The Gallery's first screen after a survey, and a diff's, for the docs: `python -m benchmarks.gallery_sheets`."""

import io

from PIL import Image
from playwright.sync_api import sync_playwright

import fuzzlens
from benchmarks import ROOT, scratch_home
from benchmarks.browser import VIEWPORT, dashboard, free_port, launch_chromium
from benchmarks.dashboard import idle
from fuzzlens.campaign.presets import load_campaign
from fuzzlens.settings import bundled

SHARPNESS = 1.5  # pixels of the picture for each of the page


def survey(family: str) -> fuzzlens.Run:
    preset = f"{family}-survey"
    settings = load_campaign(preset)
    return fuzzlens.fuzz(settings.model, settings.data, preset=preset)


if __name__ == "__main__":
    with scratch_home() as home:
        runs = {family: survey(family) for family in bundled.FAMILIES}
        diff = fuzzlens.diff("vgg11-slim", "cifar10-cnn", "cifar10:test", images=200)
        with dashboard(home, free_port()) as url, sync_playwright() as playwright:
            browser = launch_chromium(playwright)
            page = browser.new_page(viewport=VIEWPORT, device_scale_factor=SHARPNESS)  # type: ignore[arg-type]
            for family, run in runs.items():
                page.goto(f"{url}/gallery?run={run.id}")
                cards = page.locator(".fl-cards-layout")
                cards.wait_for()
                idle(page)
                picture = Image.open(io.BytesIO(cards.screenshot())).convert("RGB")
                picture.save(ROOT / f"docs/images/weaknesses-{family}.webp", quality=90)
            page.goto(f"{url}/compare?run={diff.id}")
            page.locator(".fl-tiles-layout img").first.wait_for()
            idle(page)
            Image.open(io.BytesIO(page.screenshot())).convert("RGB").save(ROOT / "docs/images/diff.webp", quality=85)
