"""What is in view without scrolling, on a laptop and on a phone."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

import fuzzlens
from benchmarks.browser import VIEWPORT
from fuzzlens.runs.catalogue import list_runs
from tests.browser.helpers import TILE, button, expect_in_view, visit, wait_for_script
from tests.dashboard.stored_runs import stored_campaign
from tests.helpers import fuzz
from tests.scorecards.helpers import scorecard

# The text of whatever is cut short, or sticks out of the window and cannot be scrolled to.
CUT_OFF = """(selector) => [...document.querySelectorAll(selector)]
  .filter((node) => node.checkVisibility() && !node.closest(".fl-scroll"))
  .filter((node) => node.scrollWidth > node.clientWidth + 1 || node.getBoundingClientRect().right > innerWidth + 1)
  .map((node) => node.textContent)"""
CAPTIONS = ".fl-gallery :is(b, p, small, span), .fl-grid span, .fl-gallery > *, .fl-account dd, .fl-stats > *, h1, h2"


@contextmanager
def window(page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    try:
        yield
    finally:
        page.set_viewport_size(VIEWPORT)


def test_the_top_bar_has_seven_whole_entries_at_1280_pixels(page, url):
    with window(page, 1280, 720):
        visit(page, f"{url}/scorecard", None)
        links = page.get_by_test_id("stTopNavLink").filter(visible=True)
        names = ["Campaign", "Live", "Gallery", "Generator", "Learn", "Models", "Compare"]
        expect(links).to_have_text([re.compile(f"{name}$") for name in names])
        for link in links.all():
            expect_in_view(link)
        assert page.evaluate(CUT_OFF, "[data-testid=stTopNavLink] *") == []


def test_every_choice_is_in_view_and_three_mutators_with_five_criteria_take_four_clicks(no_free_slot, page, url):
    visit(page, url, "See where an image classifier breaks")
    for name in ("FuzzGAN generator", "KMNC", "Novelty", "Gaussian noise", "Universal", "Start campaign"):
        expect_in_view(page.locator("button", has_text=name))
    for name in ("Rotate", "Fog", "PGD"):
        page.locator("button", has=page.get_by_text(name, exact=True)).click()
    expect(page.get_by_text("with 3 mutators")).to_be_visible()
    wait_for_script(page)
    button(page, "Start campaign").click()
    expect(page).to_have_url(re.compile(r"/live\?run="))
    (store,) = list_runs()
    assert {mutator.name for mutator in store.settings.mutators} == {"rotate", "fog", "pgd"}
    assert {criterion.name for criterion in store.settings.tracked} == {"nc", "kmnc", "nbc", "snac", "tknc"}


def test_lives_first_screen_holds_the_curves_and_the_newest_images(page, url):
    for recipe in ("survey", "refereed"):
        visit(page, f"{url}/live?run={stored_campaign(recipe).id}", "Live")
        curves = page.get_by_label("Coverage as the run goes on")
        expect_in_view(curves, page.locator(TILE).last)
        assert curves.bounding_box()["height"] >= 400
        assert page.locator(f"{TILE} img").first.bounding_box()["width"] >= 100


def test_no_caption_is_cut_and_the_gallery_and_reports_fit_a_phone(page, url, tmp_path):
    names = [f"a rather long name for the digit {digit}" for digit in range(10)]
    run = fuzz("lenet1", inputs=1000, classes=names)
    with window(page, 390, 844):
        visit(page, f"{url}/gallery", "Gallery")
        expect(page.locator(".fl-cards-layout button").first).to_be_visible()
        assert page.evaluate(CUT_OFF, CAPTIONS) == []
        for result in (fuzzlens.open_run(run.id), scorecard(images=20, classes=names)):
            result.export(tmp_path / "report.html")
            page.goto("about:blank")
            page.set_content((tmp_path / "report.html").read_text())
            assert page.evaluate(CUT_OFF, CAPTIONS) == []
            assert page.evaluate("document.documentElement.scrollWidth") <= 390
    visit(page, f"{url}/gallery", "Gallery")
    expect(page.locator(".fl-cards-layout button").first).to_be_visible()
    assert page.evaluate(CUT_OFF, CAPTIONS) == []
