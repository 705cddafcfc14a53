import csv
import re

from playwright.sync_api import expect

from tests.browser.helpers import type_in
from tests.helpers import fuzz


def test_from_the_example_to_a_study_of_ones_own_and_its_csv(page, url):
    page.goto(f"{url}/compare")
    expect(page.get_by_text("An example")).to_be_visible()
    page.get_by_role("button", name="New study").click()
    type_in(page, "Repeats", "1")
    expect(page.get_by_role("dialog")).to_contain_text("10 cells")
    type_in(page, "Passes", "1500")
    expect(page.get_by_role("dialog")).to_contain_text("--passes 1500")
    page.get_by_role("button", name="Start study").click()
    expect(page.get_by_text(re.compile("Finished. 10 of 10 cells"))).to_be_visible()
    expect(page.locator(".st-key-study-verdict")).to_contain_text("too few repeats")
    page.get_by_role("button", name="Export CSV").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Every cell's results").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert len(rows) == 10
    assert {"random", "attack", "dlfuzz:weight=0"} < {row["strategy"] for row in rows}


def test_two_runs_are_overlaid_by_any_axis(page, url):
    runs = [fuzz(inputs=1500, strategy="adaptive", name="<b>ours</b>"), fuzz(passes=3000, strategy="dlfuzz")]
    page.goto(f"{url}/compare?runs={runs[0].id}&runs={runs[1].id}")
    expect(page.locator(".fl-chart .legendtext")).to_have_text(["1. <b>ours</b>", "2. DLFuzz"])
    page.get_by_role("radio", name="inputs").click()
    chart = page.get_by_label("Confirmed findings against inputs")
    ends = [[run.summary["inputs"], run.summary["confirmed"]] for run in runs]
    expect(chart.locator(".xtitle")).to_have_text("inputs")
    assert chart.evaluate("node => node.data.map(line => [line.x.at(-1), line.y.at(-1)])") == ends
