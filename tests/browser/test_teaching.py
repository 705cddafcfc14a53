"""The manual's demo, step by step, on a projector's screen."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

from benchmarks import ROOT
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.runs.store import Store
from tests.browser.helpers import TILE, button, choose, drag, expect_in_view, visit, wait_for_script
from tests.browser.test_network import answers, say_what_it_is


def instructions():
    """The demo's column of what to do, without its emphasis."""
    rows = re.findall(r"^\| \d+–\d+ \| (.*?) \|", (ROOT / "docs/teaching.md").read_text(encoding="utf-8"), re.MULTILINE)
    return [row.replace("*", "") for row in rows]


@contextmanager
def starting_a_shorter_run(page, folder, **settings):
    """The run that the block starts is cut down while it waits for a slot, since a test has no minutes to spare."""
    with control.slot(Store(folder)):
        yield
        expect(page.get_by_text("Waiting for another run to end")).to_be_visible()
        store, *_ = list_runs()
        store.set_meta(settings=store.meta("settings") | settings)
    expect(page.get_by_text("Waiting for another run to end")).to_be_hidden()


def open_tab(page, name):
    wait_for_script(page)
    page.get_by_role("tab", name=name).click()


def open_page(page, name):
    page.get_by_test_id("stTopNavLink").filter(has_text=name, visible=True).click()


def press(page, name):
    """Playwright would scroll to a button that is out of sight."""
    expect_in_view(button(page, name).first)
    wait_for_script(page)
    button(page, name).first.click()


def test_each_step_of_the_demo_shows_its_point_without_scrolling(page, url, tmp_path):
    steps = instructions()
    dialog = page.get_by_role("dialog")

    def step(words):
        assert steps.pop(0) == words

    step("In Learn's Playground, draw a digit, say which it is, and move Shift down to its end.")
    visit(page, f"{url}/learn", "Learn")
    page.get_by_role("radio", name="Draw").click()
    expect(page.get_by_text("Draw or upload an image")).to_be_visible()
    wait_for_script(page)
    drag(page, page.get_by_label("A square to draw on"), (0.27, 0.27), (0.72, 0.27), (0.45, 0.8))
    expect(answers(page)).to_have_text("7")
    say_what_it_is(page, "7")
    page.get_by_role("slider", name="Shift down").press("End")
    expect(answers(page).last).to_contain_text("✗")
    expect_in_view(answers(page).first, answers(page).last)

    step("Press Put the original's values back.")
    press(page, "Put the original's values back")
    expect(answers(page)).to_have_text(["7 ✓", "7 ✓"])
    expect_in_view(answers(page).last)

    step("Open The boundary.")
    open_tab(page, "The boundary")
    expect(page).to_have_url(re.compile("view=boundary"))
    wait_for_script(page)
    expect_in_view(page.locator(".boundary").first)

    step("In Coverage criteria, press Add ten, and lower the Threshold.")
    open_tab(page, "Coverage criteria")
    press(page, "Add ten")
    expect(page.get_by_text("11 images")).to_be_visible()
    wait_for_script(page)
    covered = page.locator(".fl-lesson .fl-on")
    before = covered.count()
    page.get_by_role("slider", name="Threshold").press("Home")
    expect(covered.nth(before)).to_be_attached()
    expect_in_view(page.locator(".fl-lesson"), page.locator(".katex-display"))

    step("Press through One fuzzing step.")
    open_tab(page, "One fuzzing step")
    for stage in ("Pick a seed", "Mutate it", "Measure", "Keep or drop"):
        press(page, stage)
    expect_in_view(page.get_by_text(re.compile(r"^(Kept|Dropped|A failure)\.$")))

    step("On Campaign, start the first card, and watch Live to the end.")
    open_page(page, "Campaign")
    with starting_a_shorter_run(page, tmp_path, budget={"inputs": 40_000}):
        press(page, re.compile("Start$"))
    expect(page.get_by_text("Spent the budget")).to_be_visible()
    expect_in_view(page.get_by_label("Coverage as the run goes on"), page.locator(TILE).last)
    expect_in_view(page.get_by_text("a second on CPU"))

    step("In the Gallery, click the first main weakness, open a finding, and Shrink it.")
    open_page(page, "Gallery")
    expect(page).to_have_url(re.compile("gallery.*view=main"))
    wait_for_script(page)
    first_weakness = page.locator(".fl-rows-layout > button").first
    expect_in_view(first_weakness)
    first_weakness.click()
    expect_in_view(page.locator(".st-key-clear-weakness"), page.locator(TILE).first)
    wait_for_script(page)
    page.locator(TILE).first.click()
    open_tab(page, "Shrink")
    expect_in_view(dialog.get_by_alt_text(re.compile("^Shrunk")), dialog.get_by_text("Shrunk: L2"))

    step("Close it, set Verdict to doubtful, open a finding, and let the room vote.")
    press(page, re.compile("^Close$"))
    expect(page).not_to_have_url(re.compile("finding="))
    choose(page, "Verdict", "doubtful")
    expect(page.locator(TILE).first).to_have_class("doubtful")
    page.keyboard.press("Escape")
    wait_for_script(page)
    page.locator(TILE).first.click()
    expect_in_view(dialog.get_by_alt_text("The result"), dialog.get_by_text("Doubtful."))
    press(page, "Not real")
    expect_in_view(dialog.get_by_text(re.compile(r"^2 of [\d,]+$")))

    step("Close it, press How often?, and click the darkest cell.")
    press(page, re.compile("^Close$"))
    expect(page).not_to_have_url(re.compile("finding="))
    with starting_a_shorter_run(page, tmp_path, images=50):
        press(page, "How often?")
    expect(page.get_by_text("Finished", exact=True)).to_be_visible()
    wait_for_script(page)
    cells = page.locator(".fl-heat-map button")
    shares = [float(text.split("%")[0]) for text in cells.all_inner_texts()]
    darkest = cells.nth(shares.index(min(shares)))
    expect_in_view(darkest)
    darkest.click()
    expect(darkest).to_have_attribute("aria-pressed", "true")
    expect_in_view(page.get_by_role("heading", name=re.compile(r"at severity \d: ")), page.locator(".fl-strip-layout"))

    step("Press Repair it, and Start repair.")
    page.get_by_role("link", name="Repair it").click()
    with starting_a_shorter_run(page, tmp_path, steps=5, images=20):
        press(page, "Start repair")
    expect_in_view(page.locator(".fl-verdict"), page.get_by_role("columnheader", name="No augmentation").first)

    step("Open Learn's Does coverage find faults?")
    open_page(page, "Learn")
    open_tab(page, "Does coverage find faults?")
    expect_in_view(page.get_by_label("Confirmed findings against coverage"), page.get_by_text("found no more faults"))
    assert steps == []
