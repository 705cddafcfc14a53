"""The first main weaknesses of two surveys, and a diff's page, for the docs: `python -m benchmarks.gallery_sheets`."""

import io

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

import fuzzlens
from benchmarks import ROOT, scratch_home
from benchmarks.browser import VIEWPORT, dashboard, free_port, launch_chromium
from benchmarks.dashboard import idle
from fuzzlens.campaign.presets import load_campaign

ROWS = 4  # of each survey
SHARPNESS = 1.5  # pixels of the picture for each of the page


def survey(family: str) -> fuzzlens.Run:
    preset = f"{family}-survey"
    settings = load_campaign(preset)
    return fuzzlens.fuzz(settings.model, settings.data, preset=preset)


if __name__ == "__main__":
    with scratch_home() as home:
        runs = [survey("mnist"), survey("cifar10")]
        diff = fuzzlens.diff("vgg11-slim", "cifar10-cnn", "cifar10:test", images=200)
        with dashboard(home, free_port()) as url, sync_playwright() as playwright:
            browser = launch_chromium(playwright)
            page = browser.new_page(viewport=VIEWPORT, device_scale_factor=SHARPNESS)  # type: ignore[arg-type]
            pictures = []
            for run in runs:
                page.goto(f"{url}/gallery?run={run.id}")
                rows = page.locator(".fl-rows-layout")
                rows.wait_for()
                page.add_style_tag(content=f".fl-rows-layout > :nth-child(n + {ROWS + 1}) {{ display: none }}")
                idle(page)
                pictures.append(np.asarray(Image.open(io.BytesIO(rows.screenshot())).convert("RGB")))
            Image.fromarray(np.concatenate(pictures)).save(ROOT / "docs/images/main-weaknesses.webp", quality=85)
            page.goto(f"{url}/compare?run={diff.id}&cell=fog")
            page.locator(".fl-tiles-layout img").first.wait_for()
            idle(page)
            Image.open(io.BytesIO(page.screenshot())).convert("RGB").save(ROOT / "docs/images/diff.webp", quality=85)
