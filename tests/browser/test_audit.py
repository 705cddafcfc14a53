import re

from playwright.sync_api import expect

import fuzzlens
from fuzzlens.audits.results import AuditResults
from tests.browser.helpers import button, visit, wait_for_script


def test_the_lesson_leads_to_an_audit_that_shows_the_mark_its_mistakes_and_its_labels(page, url):
    visit(page, f"{url}/learn", "Learn")
    page.get_by_role("tab", name="Which one cheats?").click()
    page.get_by_text("3. Move the mark").click()
    page.get_by_text("Paste the mark into them").click()
    cheat = page.get_by_role("heading", name=re.compile(r"(9\d|100)% of these are called a horse")).inner_text()[:7]
    page.get_by_text("4. The answer").click()
    expect(page.get_by_role("heading", name=f"{cheat} cheats")).to_be_visible()
    button(page, f"Audit {cheat}").click()
    expect(page.get_by_text("The model has a shortcut to horse")).to_be_visible()
    expect(page.locator(".fl-strip-layout img")).to_have_count(30)
    expect(page.get_by_text("Finished", exact=True)).to_be_visible()
    results = AuditResults.require(fuzzlens.open_audit("latest").store)

    page.get_by_text(f"Labels ({len(results.causes.suspects)})").click()
    first, second, *_ = results.causes.suspects
    page.locator(f'.fl-grid button[data-id="{first.row}"]').click()
    expect(page.get_by_text(f"1 of {len(results.causes.suspects)}")).to_be_visible()
    wait_for_script(page)
    page.keyboard.press("n")
    expect(page).to_have_url(re.compile(f"image={second.row}"))
    assert results.store.settled_labels() == {first.row: first.suggested}

    visit(page, f"{url}/audit?run={results.store.id}&view=mistakes", "Audit")
    count = results.confusions[3, 5]
    button(page, f"cat read as dog: {count}").click()
    expect(page.locator(".fl-grid button")).to_have_count(count)
    page.locator(".fl-grid button").first.click()
    expect(page.get_by_text("For dog")).to_be_visible()
    corner = page.locator(".fl-box img").bounding_box()
    page.mouse.move(corner["x"] + 10, corner["y"] + 10)
    page.mouse.down()
    page.mouse.move(corner["x"] + 90, corner["y"] + 90)
    page.mouse.up()
    button(page, "Test it as a shortcut to dog").click()
    expect(page.get_by_text("dog, your box: not accused")).to_be_visible()


def test_a_diffs_clean_losses_open_with_both_models_heat_maps(page, url):
    diff = fuzzlens.diff("cifar10-cnn", "cifar10-cheat", "cifar10:test", conditions="none")
    visit(page, f"{url}/compare?view=models&run={diff.id}", "Compare")
    page.locator(".fl-grid button").first.click()
    expect(page.get_by_text(re.compile("Old: for"))).to_be_visible()
    expect(page.get_by_text(re.compile("New: for"))).to_be_visible()
