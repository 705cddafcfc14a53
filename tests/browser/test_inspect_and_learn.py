import re

from playwright.sync_api import expect

import fuzzlens
from tests.helpers import fuzz

TILE = ".fl-grid button"


def drag(page, target, *points):
    box = target.bounding_box()
    page.mouse.move(box["x"] + points[0][0] * box["width"], box["y"] + points[0][1] * box["height"])
    page.mouse.down()
    for x, y in points[1:]:
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=4)
    page.mouse.up()


def test_every_page_opens_cold_with_a_heading(page, url):
    for name in ("live", "gallery", "generator", "compare", "repair", "learn", "library"):
        page.goto(f"{url}/{name}")
        expect(page.get_by_role("heading", name=name.title(), level=1)).to_be_visible()
        page.wait_for_selector("[data-test-script-state=notRunning]")
        expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)


def test_the_overview_narrows_the_grid_and_the_keyboard_reviews_it(page, url):
    run = fuzz(inputs=4000, classes=[f"<i>{digit}</i>" for digit in range(10)])
    table, tiles, dialog = run.findings, page.locator(TILE), page.get_by_role("dialog")
    page.goto(f"{url}/gallery")
    page.locator(".fl-groups button").first.click()
    expect(tiles).to_have_count(int(table.cause.value_counts().max()))
    page.locator(".fl-groups [aria-pressed=true]").click()
    expect(page).not_to_have_url(re.compile("cause="))
    page.get_by_role("tab", name="Map").click()
    drag(page, page.locator(".nsewdrag"), (0.02, 0.02), (0.5, 0.98))
    expect(page).to_have_url(re.compile("region="))
    left, right, bottom, top = map(float, re.findall(r"region=([-.\d]+)", page.url))
    expect(tiles).to_have_count(int((table.x.between(left, right) & table.y.between(bottom, top)).sum()))
    page.get_by_role("button", name="Part of the map").click()
    page.get_by_role("tab", name="Confusions").click()
    label, said = table.value_counts(["label", "prediction"]).index[0]
    ids = table.query("label == @label and prediction == @said").id.tolist()
    page.get_by_role("button", name=f"<i>{label}</i> read as <i>{said}</i>: {len(ids)}").click()
    expect(tiles).to_have_count(len(ids))
    tiles.first.click()
    for key, number in (("y", ids[0]), ("n", ids[1]), ("u", ids[2]), ("ArrowLeft", ids[1]), ("", ids[0])):
        expect(dialog.get_by_text(f"{ids.index(number) + 1} of {len(ids)}", exact=True)).to_be_visible()
        page.wait_for_selector("[data-test-script-state=notRunning]")
        if key:
            page.keyboard.press(key)
    expect(dialog).to_contain_text(f"Finding {ids[0]}: <i>{label}</i> read as")
    assert [fuzzlens.open_run(run.id).finding(number).review for number in ids[:2]] == ["confirmed", None]
    page.get_by_role("tab", name="Shrink").click()
    expect(dialog).to_contain_text("Shrunk: L2")


def test_a_click_on_a_neuron_shows_its_range_and_first_image(page, url):
    fuzz(inputs=500)
    page.goto(f"{url}/live")
    squares = page.locator("[aria-label^='Coverage of each'] .nsewdrag")
    squares.hover(position={"x": 8, "y": 8})
    expect(page.locator(".hovertext")).to_contain_text("conv1, neuron 0")
    squares.click(position={"x": 8, "y": 8})
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("it ranged from.*sections hit.*First by seed"))


def test_draw_a_seven_and_turn_it_until_it_breaks(page, url):
    page.goto(f"{url}/learn")
    page.get_by_role("radio", name="Draw").click()
    expect(page.get_by_text("Draw or upload an image")).to_be_visible()
    drag(page, page.locator("canvas"), (0.27, 0.27), (0.72, 0.27), (0.45, 0.8))
    expect(page.locator(".fl-answer")).to_have_text("Read as 7")
    page.get_by_role("slider", name="Rotate").press("Home")
    expect(page.locator(".fl-answer.fl-wrong")).to_be_visible()
    expect(page.locator(".fl-switched").first).to_be_visible()
