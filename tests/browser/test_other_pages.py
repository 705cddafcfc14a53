"""What needs a browser on Compare, Generator, Repair, Learn and Models. Each is opened by its own URL."""

import re

from playwright.sync_api import expect
from safetensors.torch import load_file

from fuzzlens import library
from fuzzlens.campaign.results import summarise
from fuzzlens.generators.store import GeneratorStore
from fuzzlens.repair.store import RepairStore
from fuzzlens.runs.catalogue import list_runs
from tests.browser.helpers import button, chart_data, visit, wait_for_script
from tests.dashboard.stored_runs import AWKWARD_NAME, stored_campaign, unpack_released_runs
from tests.helpers import digit_folders, fuzz, write_files


def test_a_study_is_drawn_and_two_runs_are_overlaid_by_any_axis(page, url):
    stores = [stored_campaign("refereed"), stored_campaign("dlfuzz")]
    visit(page, f"{url}/compare?runs={stores[0].id}&runs={stores[1].id}", "Compare")
    names = [f"1. {AWKWARD_NAME}", "2. DLFuzz"]
    expect(page.locator(".fl-chart .legendtext")).to_have_text(names)
    results = page.locator(".fl-table").first
    expect(results.locator("th")).to_have_text(["Result", *names])
    expect(results.locator("a, img, strong")).to_have_count(0)

    page.get_by_role("radio", name="inputs").click()
    chart = page.get_by_label("Weaknesses against inputs")
    expect(chart.locator(".xtitle")).to_have_text("inputs")
    ends = [[store.progress().inputs, summarise(store)["weaknesses"]] for store in stores]
    assert chart_data(chart, "node.data.map((line) => [line.x.at(-1), line.y.at(-1)])") == ends

    wait_for_script(page)
    page.get_by_role("radio", name="Studies").click()
    expect(page.get_by_text("An example")).to_be_visible()
    expect(page.locator(".fl-heat-map td").first).to_be_visible()


def test_a_generator_and_its_training_are_drawn(page, url):
    unpack_released_runs()
    visit(page, f"{url}/generator", "Generator")
    expect(page.get_by_label("The neuron's output on").locator(".legendtext")).to_have_text(["generated", "real"])
    (training,) = list_runs(GeneratorStore)
    visit(page, f"{url}/generator?run={training.id}", "Generator")
    expect(page.get_by_label("Errors, label kept and spread").locator(".legendtext")).to_have_count(3)


def test_a_repair_is_drawn_and_its_weights_download(page, url):
    unpack_released_runs()
    visit(page, f"{url}/repair", "Repair")
    expect(page.get_by_role("cell", name="fresh deephunter campaign of 64 inputs")).to_be_visible()
    expect(page.get_by_label("Accuracy on clean images").locator(".legendtext")).to_have_text(
        ["Repaired", "No augmentation"]
    )
    button(page, "Export").click()
    with page.expect_download() as download:
        button(page, "Weights (.safetensors)").click()
    assert "conv1.weight" in load_file(download.value.path())


def test_a_double_click_answers_the_naked_eye_test_once(page, url):
    visit(page, f"{url}/generator", "Generator")
    page.get_by_role("tab", name="Naked-eye test").click()
    real = page.get_by_role("button", name="Real", exact=True)
    real.click()
    expect(page.get_by_text("Image 2 of 10")).to_be_visible()
    wait_for_script(page)
    real.dispatch_event("click", {"detail": 2})  # the second half, late enough to find the next round
    page.get_by_role("button", name="Generated", exact=True).click()
    expect(page.get_by_text("Image 3 of 10")).to_be_visible()
    wait_for_script(page)
    expect(page.get_by_text("Image 3 of 10")).to_be_visible()


def test_deleting_a_repair_names_the_run_that_uses_its_model_which_goes_on_working(page, url):
    unpack_released_runs()
    (repair,) = [store for store in list_runs(RepairStore) if store.product.exists()]
    run = fuzz(repair.meta("report")["campaign"]["model"], weights=repair.product, inputs=1000, name="Repaired model")
    visit(page, f"{url}/library", "Models")
    page.get_by_role("tab", name="Everything stored").click()
    page.locator(f".st-key-delete-{repair.id} button").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"It is used by the campaign “Repaired model” ({run.id})")
    button(page, "Delete for good").click()
    expect(page.locator(f".st-key-item-{repair.id}")).to_have_count(0)

    visit(page, f"{url}/gallery?run={run.id}&finding={run.findings.id[0]}", "Gallery")
    page.get_by_role("tab", name="Reproduce").click()
    expect(page.get_by_role("dialog").get_by_test_id("stAlertContentSuccess").last).to_contain_text("Run just now")


def test_an_uploaded_folder_keeps_its_class_folders_and_is_chosen(page, url, tmp_path, mnist):
    folder = tmp_path / "digits"
    digit_folders(folder, mnist, count=3)
    write_files(folder, {".DS_Store": b"x"})
    dialog = page.get_by_role("dialog")
    visit(page, f"{url}/library", "Models")
    button(page, "Add images").click()
    dialog.locator("input[type=file]").set_input_files(folder)
    expect(button(dialog, re.compile("^Remove"))).to_have_count(4)
    wait_for_script(page)
    button(dialog, "Add images").click()
    expect(dialog).to_be_hidden()
    expect(page.get_by_role("combobox", name="Images")).to_have_value("digits")
    (entry,) = library.entries("data")
    images = sorted(path.relative_to(entry.folder).as_posix() for path in entry.folder.rglob("*.png"))
    assert images == ["files/digits/1/002.png", "files/digits/2/001.png", "files/digits/7/000.png"]
