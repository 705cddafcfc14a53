"""The browser fetches a widget's code when it first needs it, and the page may run again before that has come."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

from tests.browser.helpers import visit, wait_for_script
from tests.dashboard.stored_runs import stored_campaign

WIDGET_CODE = re.compile(r"/(Selectbox|Multiselect|ButtonGroup|Slider|NumberInput)\.[\w-]+\.js$")
NOTE_THE_NEXT_RUN = """app => {
    window.hasRun = false;
    new MutationObserver(() => (window.hasRun = true)).observe(app, { attributeFilter: ["data-test-script-state"] });
}"""


def run_again(page):
    page.get_by_test_id("stApp").evaluate(NOTE_THE_NEXT_RUN)
    page.keyboard.press("r")  # Streamlit's own shortcut
    page.wait_for_function("window.hasRun")
    wait_for_script(page)


@contextmanager
def late_widgets(page):
    """The page that the block loads gets its widgets only after it has run a second time."""
    held = []
    page.route(WIDGET_CODE, lambda request: held.append(request))
    try:
        yield
        run_again(page)
        assert held, "Streamlit now names these files differently."
    finally:
        for request in held:
            request.continue_()
        page.unroute(WIDGET_CODE)


def test_filters_that_come_late_show_the_address_and_leave_it_as_it_is(page, url):
    older = stored_campaign("refereed")
    stored_campaign("survey")
    with late_widgets(page):
        visit(page, f"{url}/gallery?run={older.id}&verdict=doubtful&sort=newest&view=groups&group=pair", "Gallery")
        address = page.url
    expect(page.get_by_role("combobox", name="Sort by")).to_have_value("newest")
    run_again(page)
    assert page.url == address


def test_a_lesson_whose_widgets_come_late_keeps_its_model_and_its_unchanged_image(page, url):
    with late_widgets(page):
        visit(page, f"{url}/learn?model=lenet4", "Learn")
    expect(page.get_by_role("combobox", name="Model")).to_have_value(re.compile("lenet-?4", re.IGNORECASE))
    expect(page.get_by_role("slider", name="Rotate")).to_have_value("0")
    expect(page.get_by_role("slider", name="Scale")).to_have_value("1")
