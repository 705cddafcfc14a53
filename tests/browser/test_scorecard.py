import re

from playwright.sync_api import expect

from fuzzlens.runs.catalogue import create_run
from fuzzlens.scorecards.settings import ScorecardSettings
from tests.browser.helpers import button, visit, wait_until_idle
from tests.helpers import wait_for
from tests.runs.helpers import held_worker


def test_a_rough_table_shows_while_it_runs_and_a_click_on_a_cell_gives_its_pictures(page, url):
    store = create_run(ScorecardSettings(images=200, conditions=("fog", "rotate"), device="cpu"))
    with held_worker(store, last_step=8):
        wait_for(lambda: store.last_step() == 8)
        visit(page, f"{url}/scorecard?run={store.id}", "Scorecard")
        expect(page.locator(".fl-heat-map button")).to_have_count(10)
        expect(page.get_by_text("rest on 8 of them")).to_be_visible()
        button(page, "Pause").click()
        wait_until_idle(store)
    button(page, "Resume").click()
    expect(page.get_by_text("rest on 200 of them")).to_be_visible()

    button(page, "Fog, severity 5").click()
    expect(page.get_by_role("heading", name="Fog at severity 5")).to_be_visible()
    expect(page).to_have_url(re.compile("cell=fog(:|%3A)5"))
    expect(page.locator(".fl-strip-layout img")).to_have_count(6)
    expect(page.locator(".fl-tiles-layout .fl-wrong")).to_have_count(8)
    expect(page.locator(".js-plotly-plot")).to_be_visible()
