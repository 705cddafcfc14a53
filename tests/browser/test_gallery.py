"""Filtering, exporting and reviewing findings."""

import re

import numpy as np
from playwright.sync_api import expect

import fuzzlens
from tests.browser.helpers import TILE, button, drag, visit, wait_for_script
from tests.dashboard.stored_runs import AWKWARD_NAME, stored_campaign


def test_a_link_opens_a_filtered_gallery_that_exports_what_it_shows(page, url):
    run = fuzzlens.open_run(stored_campaign("refereed").id)
    wanted = run.findings.query("label == 4 and verdict == 'confirmed'").id.tolist()
    visit(page, f"{url}/gallery?run={run.id}&label=4&verdict=confirmed", "Gallery")
    expect(page.locator(TILE)).to_have_count(len(wanted))
    expect(page.get_by_role("combobox", name="Run")).to_have_value(re.compile(re.escape(AWKWARD_NAME)))
    button(page, f"Export {len(wanted)} findings").click()
    with page.expect_download() as download:
        button(page, "NumPy arrays").click()
    assert np.load(download.value.path())["ids"].tolist() == wanted

    page.keyboard.press("Escape")
    expect(button(page, "NumPy arrays")).to_be_hidden()
    page.locator(TILE).nth(1).press("Enter")
    title = f"Finding {wanted[1]}: 4 read as"
    expect(page.get_by_role("dialog")).to_contain_text(title)
    expect(page).to_have_url(re.compile(f"finding={wanted[1]}"))
    page.reload()
    expect(page.get_by_role("dialog")).to_contain_text(title)
    wait_for_script(page)
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page).not_to_have_url(re.compile("finding="))


def press_when_at(page, position, key):
    """Presses a key in the inspector, once it has come to rest at a position such as `2 of 5`."""
    expect(page.get_by_role("dialog").get_by_text(position, exact=True)).to_be_visible()
    expect(button(page, "Not real")).to_be_enabled()  # on a fresh page, the buttons' code arrives after the text
    wait_for_script(page)
    page.keyboard.press(key)


def test_the_overview_narrows_the_grid_and_the_keyboard_reviews_it(page, url):
    run = fuzzlens.open_run(stored_campaign("html_classes").id)
    findings = run.findings
    tiles = page.locator(TILE)
    visit(page, f"{url}/gallery", "Gallery")

    page.get_by_role("tab", name="Groups").click()
    page.locator(".fl-groups button").first.click()
    expect(tiles).to_have_count(int(findings.cause.value_counts().max()))
    page.locator(".fl-groups [aria-pressed=true]").click()
    expect(page).not_to_have_url(re.compile("cause="))
    expect(page.locator(".fl-groups [aria-pressed=true]")).to_have_count(0)
    wait_for_script(page)

    page.get_by_role("tab", name="Map").click()
    drag(page, page.locator(".nsewdrag"), (0.02, 0.02), (0.5, 0.98))
    expect(page).to_have_url(re.compile("region="))
    left, right, bottom, top = map(float, re.findall(r"region=([-.\d]+)", page.url))
    in_region = findings.x.between(left, right) & findings.y.between(bottom, top)
    expect(tiles).to_have_count(int(in_region.sum()))
    wait_for_script(page)
    button(page, "Part of the map").click()
    expect(button(page, "Part of the map")).to_have_count(0)
    wait_for_script(page)

    page.get_by_role("tab", name="Confusions").click()
    label, prediction = findings.value_counts(["label", "prediction"]).index[0]
    ids = findings[(findings.label == label) & (findings.prediction == prediction)].id.tolist()
    count = len(ids)
    button(page, f"<i>{label}</i> read as <i>{prediction}</i>: {count}").click()
    expect(tiles).to_have_count(count)
    wait_for_script(page)

    tiles.first.click()
    press_when_at(page, f"1 of {count}", "y")
    expect(page.get_by_role("dialog").get_by_text(f"2 of {count}", exact=True)).to_be_visible()
    page.get_by_role("slider", name="Wipe").click()  # neither this nor a tab may keep the keys for itself
    press_when_at(page, f"2 of {count}", "n")
    press_when_at(page, f"3 of {count}", "u")
    expect(page.get_by_role("dialog").get_by_text(f"2 of {count}", exact=True)).to_be_visible()
    page.get_by_role("tab", name="What happened").click()
    press_when_at(page, f"2 of {count}", "ArrowLeft")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text(f"Finding {ids[0]}: <i>{label}</i> read as")
    assert run.finding(ids[0]).review == "confirmed"
    assert run.finding(ids[1]).review is None

    wait_for_script(page)
    page.get_by_role("tab", name="Shrink").click()
    expect(dialog).to_contain_text("Shrunk: L2")
    expect(dialog.get_by_test_id("stImageCaption").first).to_contain_text(f"Read as <i>{label}</i>")


def test_after_twelve_rejections_every_page_has_the_same_counts(page, url):
    run = fuzzlens.open_run(stored_campaign("refereed").id)
    confirmed = run.findings.query("verdict == 'confirmed'")
    left = confirmed.iloc[12:]
    visit(page, f"{url}/gallery?run={run.id}&verdict=confirmed&finding={confirmed.id.iloc[0]}", "Gallery")
    for rejected in range(12):
        press_when_at(page, f"{rejected + 1} of {len(confirmed)}", "n")
    press_when_at(page, f"13 of {len(confirmed)}", "ArrowLeft")  # the list has held still
    expect(page.get_by_role("dialog")).to_contain_text(f"Finding {confirmed.id.iloc[11]}:")
    press_when_at(page, f"12 of {len(confirmed)}", "Escape")
    headline = f"{len(left)} confirmed findings"
    expect(page.get_by_text(headline)).to_be_visible()
    expect(page.locator(TILE)).to_have_count(len(left))
    assert run.summary["confirmed"] == len(left)

    visit(page, f"{url}/live?run={run.id}", "Live")
    expect(page.get_by_text(f"{headline} from 4,000 inputs; {left.seed_id.nunique()} of")).to_be_visible()
    expect(page.locator(".fl-stats dd").nth(1)).to_contain_text(f"{len(left)}of {len(run.findings)}")
    assert sum(map(int, page.locator(".fl-yields td:last-child").all_inner_texts())) == len(left)

    other = stored_campaign("dlfuzz")
    visit(page, f"{url}/compare?runs={run.id}&runs={other.id}", "Compare")
    expect(page.get_by_role("row", name="Confirmed findings").get_by_role("cell").nth(1)).to_have_text(str(len(left)))


def test_a_cell_of_the_map_leads_to_its_weaknesses_and_a_weakness_to_its_findings(page, url):
    run = fuzzlens.open_run(stored_campaign("survey").id)
    single = run.weaknesses[~run.weaknesses.needs.str.contains(" ")]
    mutator, label = single.value_counts(["needs", "label"]).index[0]
    in_cell = single[(single.needs == mutator) & (single.label == label)]
    visit(page, f"{url}/live?run={run.id}", "Live")
    expect(page.locator(".fl-lead dd")).to_contain_text(str(len(run.weaknesses)))
    page.locator(f""".fl-counts [data-pick='[{label}, "{mutator}"]']""").click()

    cards = page.locator(".fl-cards-layout button")
    expect(cards).to_have_count(len(in_cell))
    expect(cards.first).to_contain_text(f"<i>{label}</i> turns into")
    wait_for_script(page)
    prediction = in_cell.prediction.iloc[0]
    page.locator(f".fl-cards-layout [data-pick='{label}:{prediction}:{mutator}']").click()
    own = run.findings.query("needs == @mutator and label == @label and prediction == @prediction")
    own = own[own.verdict == "confirmed"]
    expect(page.locator(TILE)).to_have_count(len(own))
    expect(cards).to_have_count(len(in_cell))
    wait_for_script(page)
    chip = page.locator(".st-key-clear-weakness button")
    expect(chip).to_contain_text(f": <i>{label}</i> → <i>{prediction}</i>")
    chip.click()
    expect(page.locator(TILE)).to_have_count(len(run.findings.query("needs == @mutator and label == @label")))
