"""The network view in Learn, in the inspector, on Live and in a saved file."""

import re

from playwright.sync_api import expect

from tests.browser.helpers import button, drag, visit, wait_for_script
from tests.helpers import fuzz


def draw(page, url, *points):
    visit(page, f"{url}/learn", "Learn")
    page.get_by_role("radio", name="Draw").click()
    expect(page.get_by_text("Draw or upload an image")).to_be_visible()
    wait_for_script(page)
    drag(page, page.get_by_label("A square to draw on"), *points)


def say_what_it_is(page, name):
    wait_for_script(page)
    page.get_by_role("combobox", name="What is it?").click()
    page.get_by_role("option", name=name, exact=True).click()
    expect(answers(page).first).to_have_text(re.compile("[✓✗]"))
    wait_for_script(page)


def answers(page):
    return page.locator(".answer strong")


def test_a_drawn_digit_that_the_model_misreads_is_not_marked_right(page, url):
    small_six_in_a_corner = [
        (0.4, 0.05),
        (0.2, 0.2),
        (0.12, 0.42),
        (0.25, 0.52),
        (0.42, 0.42),
        (0.3, 0.3),
        (0.15, 0.38),
    ]
    draw(page, url, *small_six_in_a_corner)
    expect(answers(page)).to_have_text(re.compile(r"^\d$"))
    say_what_it_is(page, "6")
    expect(answers(page)).to_have_text(re.compile("[^6] ✗"))


def test_a_drawn_seven_is_broken_and_mended_on_one_screen(page, url):
    draw(page, url, (0.27, 0.27), (0.72, 0.27), (0.45, 0.8))
    expect(answers(page)).to_have_text("7")
    say_what_it_is(page, "7")
    page.get_by_role("slider", name="Shift down").press("End")
    expect(answers(page).last).to_contain_text("✗")
    restore = button(page, "Put the original's values back")
    for part in (restore, page.get_by_test_id("stSlider").last):
        expect(part).to_be_in_viewport(ratio=1)
    restore.click()
    expect(answers(page)).to_have_text(["7 ✓", "7 ✓"])

    page.get_by_label("Changed in conv1").click(position={"x": 15, "y": 15})
    expect(page.get_by_label("conv1, neuron 0").locator("img")).to_have_count(16)
    expect(page).to_have_url(re.compile("neuron=0"))
    expect(answers(page).last).to_have_text("7 ✓")  # the proof outlasts the click


def test_a_finding_opens_in_stages_and_is_saved_as_a_file_that_works_offline(page, url, tmp_path):
    run = fuzz("vgg11-slim", "cifar10:test", strategy="attack", referee="none", seeds=16, inputs=16)
    finding = run.findings.iloc[0]
    visit(page, f"{url}/gallery?run={run.id}&finding={finding.id}&tab=neurons", "Gallery")
    expect(answers(page)).to_have_text([f"{finding.label_name} ✓", f"{finding.prediction_name} ✗"])
    button(page, "conv3 – conv4").click()
    for layer in ("conv3", "conv4"):
        expect(page.get_by_label(f"Difference in {layer}")).to_be_visible()
    with page.expect_download() as download:
        button(page, "Save as HTML").click()
    download.value.save_as(tmp_path / "finding.html")

    page.goto("about:blank")
    page.set_content((tmp_path / "finding.html").read_text(encoding="utf-8"))
    button(page, "Put the seed's values back").click()
    expect(answers(page).last).to_have_text(f"{finding.label_name} ✓")
    page.locator(".culprit").first.click()
    expect(page.locator(".patches img")).not_to_have_count(0)
    pointed_at = page.locator(".preview strong")
    expect(pointed_at).to_contain_text(finding.prediction_name)
    for _ in range(8):  # from the finding back to its seed
        page.get_by_label("The model's answer over").press("ArrowLeft")
    expect(pointed_at).to_contain_text(finding.label_name)


def test_live_paints_each_criterion_and_a_click_opens_a_neuron(page, url):
    run = fuzz("lenet1", strategy="random", seeds=20, inputs=300)
    visit(page, f"{url}/live?run={run.id}", "Live")
    for spelling, value in run.coverage.items():
        expect(page.locator(".criterion.total").filter(has_text=f"{value:.1%}").first).to_be_visible()
        expect(page.get_by_label(f"{spelling} in conv2")).to_be_visible()
    page.get_by_label("kmnc:1000 in conv1").click(position={"x": 8, "y": 8})
    card = page.get_by_role("dialog").get_by_label("conv1, neuron 0")
    expect(card).to_contain_text("of 1,000 sections hit")
    expect(card.locator(".patches img")).to_have_count(16)
