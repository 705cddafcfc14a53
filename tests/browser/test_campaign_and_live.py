"""Setting a campaign up, and watching it."""

import base64
import io
import re

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from fuzzlens.campaign.presets import load_campaign
from fuzzlens.runs.catalogue import list_runs
from tests.browser.helpers import (
    TILE,
    button,
    chart_data,
    drag,
    endless_campaign,
    paced_worker,
    visit,
    wait_for_script,
)

GUIDES_CURVE = "node.data.find((trace) => trace.uid === 'line0')"
ZOOM = "node.layout.xaxis.range"


def test_a_double_click_on_start_starts_one_run(no_free_slot, page, url):
    visit(page, f"{url}/campaign", "See where an image classifier breaks")
    expect(page.get_by_role("dialog")).to_have_count(0)  # such as "Page not found"
    page.locator(".st-key-start-mnist-adaptive button").dblclick()
    expect(page.get_by_text("Waiting for another run to end")).to_be_visible()
    (store,) = list_runs()
    expect(page).to_have_url(f"{url}/live?run={store.id}")


def test_a_preview_follows_its_slider_and_settings_are_saved_loaded_and_started(no_free_slot, page, url, tmp_path):
    visit(page, url, "See where an image classifier breaks")
    page.locator(".st-key-edit-mnist-adaptive button").click()
    expect(page.locator("pre")).to_contain_text("--strategy adaptive")
    page.get_by_role("tab", name="Mutator settings").click()
    # A strip's second mutant takes the upper end of the range.
    mutant = page.locator("[data-mutator=blur] img[alt*=after]").nth(1)
    before = mutant.get_attribute("src")
    wait_for_script(page)
    page.get_by_role("slider", name="radius").last.press("End")
    expect(mutant).not_to_have_attribute("src", before)
    expect(page.get_by_text("of these would be invalid")).to_be_visible()
    expect(page.locator("pre")).to_contain_text("--mutator blur:radius=0.3..3")
    wait_for_script(page)

    with page.expect_download() as download:
        button(page, "Save").click()
    saved = download.value.path().read_text()
    assert "high = 3" in saved
    edited = tmp_path / "mine.toml"
    edited.write_text(saved.replace("inputs = 300000", "inputs = 700").replace("seeds = 2000", "seeds = 20"))
    page.get_by_role("tab", name="Budget").click()
    button(page, "Load").click()
    page.locator("input[type=file]").set_input_files(edited)
    expect(page.locator("pre")).to_contain_text("--inputs 700")
    wait_for_script(page)

    page.keyboard.press("Escape")
    button(page, "Start campaign").click()
    expect(page).to_have_url(re.compile(r"/live\?run="))
    (store,) = list_runs()
    assert store.settings == load_campaign(str(edited))


def test_save_takes_a_value_that_was_typed_without_enter_and_a_reload_keeps_it(page, url):
    visit(page, url, "See where an image classifier breaks")
    page.get_by_role("tab", name="Budget").click()
    wait_for_script(page)
    page.get_by_role("spinbutton", name="Inputs").fill("4000")
    with page.expect_download() as download:
        button(page, "Save").click()
    assert "inputs = 4000" in download.value.path().read_text()

    expect(page).to_have_url(re.compile("draft="))
    page.reload()
    expect(page.locator("pre")).to_contain_text("--inputs 4000")


def wait_for_curve(page, chart, store):
    """Waits until the chart shows all that the run has committed."""
    reached = f"([node, inputs]) => node.data && {GUIDES_CURVE}.x.at(-1) === inputs"
    page.wait_for_function(reached, arg=[chart, store.progress().inputs], polling=100)


def pixels_of(image):
    content = base64.b64decode(image.get_attribute("src").removeprefix("data:image/png;base64,"))
    return np.asarray(Image.open(io.BytesIO(content)))


def test_a_curve_grows_and_keeps_its_zoom_through_ticks_a_pause_and_a_resume(no_free_slot, page, url):
    store = endless_campaign()
    curves = page.get_by_label("Coverage as the run goes on")
    with paced_worker(store) as advance:
        advance()
        visit(page, f"{url}/live", "Live")
        first_coverage = chart_data(curves, f"{GUIDES_CURVE}.y.at(-1)")
        chart = curves.element_handle()
        drag(page, curves.locator(".nsewdrag"), (0.1, 0.1), (0.5, 0.6))
        page.wait_for_function("node => node.layout.xaxis.autorange === false", arg=chart, polling=100)
        zoom = chart_data(curves, ZOOM)
        for _ in range(3):
            advance()
            wait_for_curve(page, chart, store)
        assert chart_data(curves, f"{GUIDES_CURVE}.y.at(-1)") > first_coverage
        with page.expect_response("**/fuzzlens/control"):
            button(page, "Pause").click()
        advance()
    button(page, "Resume").click()
    expect(button(page, "Pause")).to_be_visible()
    assert chart.evaluate("node => node.isConnected")
    assert chart_data(curves, ZOOM) == zoom

    # The run is active again, so the page ticks while a finding is opened.
    expect(page.get_by_text("Waiting for another run to end")).to_be_visible()
    wait_for_script(page)
    page.locator(TILE).first.click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("Lineage")
    finding = store.findings.get(int(re.search(r"Finding (\d+)", dialog.inner_text())[1]))
    result = dialog.get_by_alt_text("The result")
    assert np.array_equal(pixels_of(result), finding.image[..., 0])
    assert np.array_equal(pixels_of(dialog.get_by_alt_text("The seed")), store.seed(finding.seed_id).image[..., 0])
    expect(result).to_have_css("image-rendering", "pixelated")
    figure = pixels_of(dialog.get_by_alt_text("Result", exact=True))
    factor = len(figure) // len(finding.image)
    assert np.array_equal(figure, np.kron(finding.image[..., 0], np.ones((factor, factor))))
    button(dialog, "Close").click()
    expect(dialog).to_be_hidden()
    expect(page).not_to_have_url(re.compile("finding="))
