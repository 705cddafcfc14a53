import re
from urllib.parse import urlencode

from playwright.sync_api import expect

from tests.browser.helpers import TILE, button, expect_in_view, visit, wait_for_script
from tests.dashboard.test_referee import own_entries
from tests.diffs.helpers import BLIND_IN_THE_DARK, diff


def test_a_click_on_the_heat_map_or_on_a_class_gives_its_pictures(page, url):
    result = diff("lenet1", BLIND_IN_THE_DARK)
    visit(page, f"{url}/compare?run={result.id}", "Compare")
    expect(page.get_by_role("heading", name="The new model is worse.")).to_be_visible()
    expect(page.locator(".fl-tiles-layout .fl-wrong")).to_have_count(8)

    button(page, "Under translation at severity 5").click()
    expect(page.get_by_role("heading", name="Broken under translation at severity 5")).to_be_visible()
    expect(page.locator(".fl-tiles-layout img")).to_have_count(0)

    button(page, "Under low light, accuracy").click()
    expect(page.get_by_text("Class, under low light")).to_be_visible()
    page.locator(".fl-table").get_by_role("button", name="7").click()
    expect(page).to_have_url(re.compile("cell=low_light&class=7"))
    expect(page.locator(".fl-tiles-layout").get_by_text("label: 7").first).to_be_visible()


def test_when_a_referees_first_download_fails_the_page_says_so_and_offers_a_way_on(page, url, tmp_path, mnist):
    sources = own_entries(tmp_path, mnist, 120)
    visit(page, f"{url}/models?{urlencode(sources)}", "Models")
    button(page, "Download and learn").click()
    refusal = page.get_by_text("Cannot download")
    expect_in_view(refusal)
    expect(refusal).not_to_contain_text("--")
    wait_for_script(page)  # until then the earlier button is on the page too
    expect(button(page, "Download and learn")).to_be_enabled()

    button(page, "Survey only").click()
    expect(page).to_have_url(re.compile(r"live\?run="))
    expect(page.locator(TILE).first).to_be_visible()
    expect(page.get_by_text("findings, unchecked")).to_be_visible()
    expect(page.get_by_text("Cannot download").first).to_be_visible()
