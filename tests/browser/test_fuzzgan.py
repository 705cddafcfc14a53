import re

import numpy as np
from playwright.sync_api import expect
from safetensors.torch import load_file

from fuzzlens.runs import GeneratorStore, open_store
from tests.browser.helpers import type_in
from tests.helpers import fuzz


def test_play_with_the_bundled_generator_then_fuzz_with_it(page, url):
    page.goto(f"{url}/generator")
    sample = page.locator(".fl-sheet img").first
    before = sample.get_attribute("src")
    page.get_by_role("button", name="New noise").click()
    expect(sample).not_to_have_attribute("src", before)
    page.get_by_role("tab", name="Naked-eye test").click()
    for number in range(1, 11):
        expect(page.get_by_text(f"Image {number} of 10")).to_be_visible()
        page.get_by_role("button", name="Real", exact=True).click()
    expect(page.get_by_text("You got 5 of 10")).to_be_visible()
    page.get_by_role("tab", name="Quality").click()
    expect(page.get_by_role("cell", name="Inception Score")).to_be_visible()
    page.get_by_role("button", name="Start a campaign").click()
    page.locator(".fl-grid button").first.wait_for()
    page.get_by_role("link", name="See all").click()
    page.get_by_text("Sort by").wait_for()
    page.locator("[class*=st-key-gallery] .fl-grid button").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("It has no seed")


def test_train_a_generator_and_look_back_through_it(page, url):
    page.goto(f"{url}/generator")
    page.get_by_role("tab", name="Train").click()
    type_in(page, "steering steps", "51")
    page.get_by_role("button", name="Start training").click()
    expect(page.get_by_text(re.compile("Finished. 51 of 51 steps"))).to_be_visible()
    assert open_store("latest", GeneratorStore).product.exists()
    expect(page.get_by_text("Step 51. A column per class")).to_be_visible()
    page.get_by_role("slider", name="The same noise").press("Home")
    expect(page.get_by_text("Step 1. A column per class")).to_be_visible()


def test_repair_download_and_fuzz_again(page, url, tmp_path, mnist_train):
    page.goto(f"{url}/repair")
    expect(page.get_by_text("Nothing to repair yet")).to_be_visible()
    np.savez(tmp_path / "train.npz", images=mnist_train.images[:1000], labels=mnist_train.labels[:1000])
    fuzz("lenet1", profile_data=tmp_path / "train.npz", inputs=3000)
    page.reload()
    page.get_by_text("Advanced").click()
    type_in(page, "Fresh inputs", "1000")
    page.get_by_role("button", name="Start repair").click()
    expect(page.get_by_role("cell", name="fresh deephunter campaign of 1,000 inputs")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download weights").click()
    assert "conv1.weight" in load_file(download.value.path())
    page.get_by_role("button", name="Fuzz it").click()
    expect(page.get_by_text("Spent the budget of 3,000 inputs")).to_be_visible()
    assert open_store("latest").settings.weights.endswith("repaired.safetensors")
