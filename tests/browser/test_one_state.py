"""A page acts on what it shows, and Back goes through what was seen."""

import json
import re
import shutil

import numpy as np
from playwright.sync_api import expect

import fuzzlens
from fuzzlens.campaign.selection import Selection
from fuzzlens.generators.store import GeneratorStore
from fuzzlens.records import RunState
from fuzzlens.repair.store import RepairStore
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import create_run, list_runs, open_store
from fuzzlens.runs.deletion import delete_run
from fuzzlens.scorecards.settings import ScorecardSettings
from pages.components.watching import TICK_SECONDS
from tests.browser.helpers import TILE, button, choose, endless_campaign, paced_worker, visit, wait_for_script
from tests.dashboard.stored_runs import stored_campaign, unpack_released_runs
from tests.scorecards.helpers import scorecard


def exported_ids(page):
    with page.expect_download() as download:
        button(page, "NumPy arrays").click()
    return np.load(download.value.path())["ids"].tolist()


def test_a_class_filter_takes_the_place_of_an_open_weakness_in_the_grid_and_the_export(page, url):
    run = fuzzlens.open_run(stored_campaign("refereed").id)
    visit(page, f"{url}/gallery", "Gallery")
    card = page.locator(".fl-cards-layout button").first
    label = int(card.get_attribute("data-pick").partition(":")[0])
    card.click()
    chip = page.locator(".st-key-clear-weakness")
    expect(chip).to_contain_text(f": {label} →")
    other = next(other for other in run.findings.label if other != label)
    choose(page, "True class", str(other))
    wanted = run.findings.id[run.findings.label == other].tolist()
    expect(page.locator(TILE)).to_have_count(len(wanted))
    expect(chip).to_have_count(0)
    page.keyboard.press("Escape")
    button(page, f"Export {len(wanted)} finding").click()
    assert exported_ids(page) == wanted


def test_export_saves_the_findings_that_it_counted_while_the_campaign_finds_more(no_free_slot, page, url):
    store = endless_campaign()
    with paced_worker(store) as advance:
        advance()
        counted = store.findings.ids(Selection())
        visit(page, f"{url}/gallery", "Gallery")
        button(page, f"Export {len(counted):,} findings").click()
        while store.findings.count() == len(counted):
            advance()
        assert exported_ids(page) == counted


def test_one_click_is_one_step_of_back_and_a_link_leaves_no_old_filter(page, url):
    survey, other = stored_campaign("survey"), stored_campaign("refereed")
    visit(page, f"{url}/gallery?run={other.id}&verdict=doubtful", "Gallery")
    seen = [page.url]

    def note_step(pattern):
        expect(page).to_have_url(re.compile(pattern))
        wait_for_script(page)
        seen.append(page.url)

    page.get_by_test_id("stTopNavLink").filter(has_text="Live", visible=True).click()
    note_step(rf"/live\?run={other.id}$")
    choose(page, "Run", "Survey")
    note_step(rf"/live\?run={survey.id}$")
    cell = page.locator(".fl-counts [data-pick]").first
    label, _ = json.loads(cell.get_attribute("data-pick"))
    cell.click()
    note_step(rf"/gallery\?run={survey.id}&label=[^&]+&needs=\w+&view=weaknesses$")
    expect(page.locator(TILE).first).to_contain_text(f"<i>{label}</i>")
    page.get_by_role("tab", name="Confusions").click()
    note_step("view=confusions")
    page.locator(".fl-matrix button").first.click()
    note_step("prediction=")

    for address in reversed(seen[:-1]):
        page.evaluate("history.back()")
        expect(page).to_have_url(address)
        wait_for_script(page)
    expect(page.locator(TILE)).to_have_count(other.findings.count(Selection(verdicts=["doubtful"])))
    expect(page.get_by_role("tab", name="All weaknesses")).to_have_attribute("aria-selected", "true")


def test_start_repairs_the_run_that_is_shown_although_a_newer_one_has_appeared(no_free_slot, page, url):
    shown = scorecard("lenet1", images=20)
    visit(page, f"{url}/repair", "Repair")
    scorecard("lenet5", images=20)
    button(page, "Start repair").click()
    expect(page).to_have_url(re.compile("run="))
    (repair,) = list_runs(RepairStore)
    assert repair.settings.runs == (shown.id,)


def test_start_fuzzes_with_the_generator_that_the_link_names(no_free_slot, page, url):
    unpack_released_runs()
    (older,) = list_runs(GeneratorStore)
    shutil.copytree(older.folder, older.folder.with_name("20000101-000000-00000"))
    visit(page, f"{url}/generator?run=20000101-000000-00000", "Generator")
    button(page, "Start a campaign").click()
    expect(page).to_have_url(re.compile(r"live\?run="))
    assert open_store(page.url.partition("run=")[2]).settings.generator == "20000101-000000-00000"


def test_a_replay_outlasts_a_reload_and_new_keeps_its_campaign(page, url):
    older, newer = sorted([stored_campaign("adaptive"), stored_campaign("unrefereed")], key=lambda store: store.id)
    visit(page, f"{url}/compare?view=replay&campaign={older.id}", "Compare")
    page.locator("button", has_text="play_arrow").click()
    heading = page.get_by_text(f"from run {older.id}")
    expect(heading).to_be_visible()
    page.reload()
    expect(heading).to_be_visible()
    button(page, "New").click()
    expect(page.get_by_role("combobox", name="Old findings")).to_have_value(re.compile(re.escape(older.settings.title)))

    delete_run(older)
    page.reload()
    expect(page.get_by_text("It may have been deleted")).to_be_visible()
    assert newer.id not in page.url


def test_a_model_leads_to_a_comparison_of_itself_and_a_dialog_outlasts_the_end_of_a_run(page, url):
    running = create_run(ScorecardSettings(model="lenet4"))
    with control.claim(running):
        visit(page, f"{url}/models?run={running.id}", "Models")
        button(page, "Add images").click()
        page.get_by_role("textbox", name="Name").fill("Holiday")
        running.mark(RunState.STOPPED)
    page.wait_for_timeout(1500 * TICK_SECONDS)
    expect(page.get_by_role("textbox", name="Name")).to_have_value("Holiday")
    button(page, "Close").click()
    expect(page.get_by_text("Stopped", exact=True)).to_be_visible()
    page.get_by_role("link", name="Compare a version").click()
    expect(page.get_by_role("combobox", name="Old model")).to_have_value("LeNet-4")


def test_a_refused_upload_is_taken_away_and_its_error_is_in_view(page, url, tmp_path):
    (tmp_path / "damaged.zip").write_bytes(b"PK" + bytes(500))
    dialog = page.get_by_role("dialog")
    visit(page, f"{url}/models?add=data", "Models")
    page.get_by_role("radio", name="Upload files").click()
    # For a moment the folder's uploader and the files' are both there.
    expect(dialog.locator("input[webkitdirectory]")).to_have_count(0)
    dialog.locator("input[type=file]").set_input_files(tmp_path / "damaged.zip")
    expect(button(dialog, re.compile("^Remove"))).to_have_count(1)
    wait_for_script(page)
    button(dialog, "Add images").click()
    expect(page.get_by_test_id("stAlertContentError")).to_be_in_viewport(ratio=1)
    expect(button(dialog, re.compile("^Remove"))).to_have_count(0)


def test_an_error_below_the_windows_edge_comes_into_view_and_names_no_flag(page, url):
    visit(page, f"{url}/compare?view=models", "Compare")
    page.get_by_text("Labels, tolerance and advanced settings").click()
    expect(page.get_by_role("textbox", name="Tolerance")).to_be_visible()
    start = button(page, "Compare models")
    start.evaluate("button => button.scrollIntoView({block: 'end'})")
    start.click()
    error = page.get_by_test_id("stAlertContentError")
    expect(error).to_be_in_viewport(ratio=1)
    expect(error).to_contain_text("No new model is given")
    expect(error).not_to_contain_text("--")


def test_a_double_click_adds_a_share_of_traffic_once(page, url):
    card = scorecard(images=20)
    visit(page, f"{url}/scorecard", "Scorecard")
    page.get_by_text("Your traffic").click()
    page.get_by_role("spinbutton", name="Share").fill("30")
    add = page.get_by_test_id("stFormSubmitButton").get_by_role("button")
    add.click()
    expect(button(page, "Remove")).to_have_count(1)
    add.dblclick()
    wait_for_script(page)
    assert [item.share for item in card.store.traffic()] == [0.3]
