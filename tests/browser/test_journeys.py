import base64
import io
import re

import numpy as np
from PIL import Image
from playwright.sync_api import expect

import fuzzlens
from benchmarks.browser import dashboard, free_port
from fuzzlens.runs import control, create_run, list_runs
from fuzzlens.settings import CampaignSettings, files
from tests.helpers import fuzz, wait_for

CURVES = "document.querySelector('[aria-label=\"Coverage as the run goes on\"]')"
TILE = ".fl-grid button"


def last_kmnc(page):
    return page.wait_for_function(f"{CURVES}?.data?.find(line => line.name?.includes('kmnc')).y.at(-1)").json_value()


def pixels_of(image):
    content = base64.b64decode(image.get_attribute("src").removeprefix("data:image/png;base64,"))
    return np.asarray(Image.open(io.BytesIO(content)))


def test_start_see_a_curve_grow_and_open_a_finding(page, url):
    page.goto(url)
    page.locator(".st-key-start-mnist-adaptive button").dblclick()
    first = last_kmnc(page)
    wait_for(lambda: last_kmnc(page) > first)
    page.locator(TILE).first.wait_for()
    page.locator(".fl-grid").hover()
    page.locator(TILE).first.click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("Lineage")
    (store,) = list_runs()
    finding = store.findings.get(int(re.search(r"Finding (\d+)", dialog.inner_text())[1]))
    seed, result = dialog.locator("img").nth(0), dialog.locator("img").nth(1)
    assert np.array_equal(pixels_of(result), finding.image[..., 0])
    assert np.array_equal(pixels_of(seed), store.seed(finding.seed_id).image[..., 0])
    expect(result).to_have_css("image-rendering", "pixelated")
    page.keyboard.press("Escape")
    expect(dialog).to_be_hidden()
    expect(page).not_to_have_url(re.compile("finding="))


def test_zoom_survives_ticks_and_the_run_survives_a_restart_of_the_dashboard(page, tmp_path):
    port = free_port()
    with dashboard(tmp_path, port) as url:
        store = create_run(CampaignSettings.build({"seeds": 200, "budget": {"seconds": 300}}))
        control.launch(store)
        page.goto(f"{url}/live")
        last_kmnc(page)
        wait_for(lambda: page.evaluate(f"{CURVES}.data[1].x.length") > 3)
        box = page.locator(".fl-chart .nsewdrag").first.bounding_box()
        page.mouse.move(box["x"] + 60, box["y"] + 40)
        page.mouse.down()
        page.mouse.move(box["x"] + 260, box["y"] + 160, steps=4)
        page.mouse.up()
        page.wait_for_function(f"{CURVES}.layout.xaxis.autorange === false")
        chart, zoom = page.evaluate_handle(CURVES), page.evaluate(f"{CURVES}.layout.xaxis.range")
        for _ in range(3):
            inputs = f"{CURVES}.data[1].x.at(-1)"
            page.wait_for_function(f"before => {inputs} > before", arg=page.evaluate(inputs))
        page.get_by_role("button", name="Pause").click()
        page.get_by_role("button", name="Resume").click()
        page.get_by_role("button", name="Pause").wait_for()
        assert chart.evaluate("node => [node.isConnected, node.layout.xaxis.range]") == [True, zoom]
        page.goto("about:blank")
    before = store.progress().inputs
    wait_for(lambda: store.progress().inputs > before)
    with dashboard(tmp_path, port):
        page.goto(f"{url}/live?run={store.id}")
        page.get_by_role("button", name="Stop").click()
        expect(page.get_by_text(re.compile("Stopped. What it found is kept"))).to_be_visible()


def test_a_link_opens_a_filtered_gallery_that_exports_what_it_shows(page, url):
    run = fuzz(inputs=20_000, seeds=2000, name="<img src=x onerror=alert(1)> **bold**")
    wanted = run.findings.query("label == 8 and verdict == 'confirmed'")
    page.goto(f"{url}/gallery?run={run.id}&label=8&verdict=confirmed")
    expect(page.locator(TILE)).to_have_count(len(wanted))
    expect(page.get_by_role("combobox", name="Run")).to_have_value(re.compile(re.escape(run.settings.name)))
    page.get_by_role("button", name=f"Export {len(wanted)} findings").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="NumPy arrays").click()
    assert np.load(download.value.path())["ids"].tolist() == wanted.id.tolist()
    page.keyboard.press("Escape")
    page.locator(TILE).nth(2).press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text(f"Finding {wanted.id.iloc[2]}: 8 read as")
    page.reload()
    expect(page.get_by_role("dialog")).to_contain_text(f"Finding {wanted.id.iloc[2]}: 8 read as")


def test_a_preview_follows_its_slider_and_settings_are_saved_loaded_and_run(page, url, tmp_path):
    page.goto(url)
    page.get_by_role("tab", name="Mutators").click()
    after = page.locator("[data-mutator=blur] img").nth(8)
    before = after.get_attribute("src")
    page.get_by_role("slider", name="radius").last.press("End")
    expect(after).not_to_have_attribute("src", before)
    expect(page.get_by_text("of these would be invalid")).to_be_visible()
    expect(page.locator("pre")).to_contain_text("--mutator blur:radius=0.3..3")
    with page.expect_download() as download:
        page.get_by_role("button", name="Save").click()
    saved = download.value.path().read_text().replace("inputs = 300000", "inputs = 700")
    (tmp_path / "mine.toml").write_text(saved)
    page.reload()
    page.get_by_role("button", name="Load").click()
    page.locator("input[type=file]").set_input_files(tmp_path / "mine.toml")
    expect(page.locator("pre")).to_contain_text("--inputs 700")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Start campaign").click()
    expect(page.get_by_text("Spent the budget of 700 inputs")).to_be_visible()
    assert fuzzlens.open_run("latest").settings == files.load(str(tmp_path / "mine.toml"))
