"""The Scorecard page, and the ways to it."""

import html

from fuzzlens.runs import worker
from fuzzlens.runs.catalogue import create_run
from fuzzlens.scorecards.settings import ScorecardSettings
from tests.dashboard.helpers import (
    button,
    click,
    component_data,
    controls_data,
    labelled,
    markup,
    open_page,
    rerun,
    said,
)
from tests.scorecards.helpers import scorecard


def test_from_the_form_to_a_scorecard_and_on_to_a_campaign(launched, redirects):
    app = open_page("scorecard")
    labelled(app.selectbox, "Model").set_value("cifar10-cnn").run()
    labelled(app.number_input, "Images").set_value(40)
    labelled(app.multiselect, "Conditions").set_value(["fog", "pixelate"])
    click(app, "Start scorecard")
    (store,) = launched
    assert redirects == [("scorecard", {"run": store.id})]
    assert store.settings.data == "cifar10:test"

    worker.work(store)
    app = open_page("scorecard", run=store.id, cell="pixelate:4")
    assert said(app.subheader).startswith("Pixelate at severity 4: ")
    click(app, "Start campaign")
    campaign = launched[1].settings
    assert campaign.model == "cifar10-cnn"
    assert [mutator.spelling for mutator in campaign.mutators] == ["pixelate:severity=0.25..4"]


def test_the_page_opens_with_the_sentences_and_keeps_class_names_as_text(downloads):
    card = scorecard(classes=[f"<i>{digit}</i>" for digit in range(10)])
    app = open_page("scorecard", run=card.id, cell="nonsense")
    for sentence in card.sentences:
        assert html.escape(sentence) in markup(app)
    assert "<i>" not in markup(app)
    assert "<i>" not in " ".join(picker["html"] for picker in component_data(app, "picker"))
    assert downloads("All figures (.csv)").count(b"\n") == 11


def test_traffic_is_stored_with_the_run_and_too_much_is_refused():
    card = scorecard()
    app = open_page("scorecard", run=card.id)
    labelled(app.number_input, "Share of the images, in %").set_value(60)
    click(app, "Add")
    assert card.expected_accuracy() == card.expected_accuracy({"fog:1..3": 0.6})
    assert "In your traffic, the expected accuracy is" in markup(app)
    click(app, "Add")
    assert "add up to 120%" in said(app.error)
    click(app, "Remove")
    assert card.summary["expected"] is None


def test_a_scorecard_that_has_no_image_yet_can_be_stopped():
    store = create_run(ScorecardSettings())
    assert controls_data(open_page("scorecard", run=store.id))


def test_a_scorecard_of_python_objects_shows_pictures_but_starts_no_campaign(mnist):
    card = scorecard("lenet5", mnist.images[:100])
    app = open_page("scorecard", run=card.id)
    assert "gives no accuracy" in said(app.warning)
    assert "fl-tiles-layout" in markup(app)
    assert button(app, "Start campaign").disabled


def test_the_home_page_and_the_health_check_lead_to_a_scorecard(launched):
    app = open_page("campaign")
    app.button(key="scorecard-lenet4").click()
    rerun(app)
    click(open_page("library", {"check-model": "lenet1", "check-data": "mnist:test"}), "Scorecard only")
    assert [(store.kind, store.settings.model) for store in launched] == [
        ("scorecard", "lenet4"),
        ("scorecard", "lenet1"),
    ]


def test_a_classroom_caps_the_images(in_classroom, launched):
    click(open_page("scorecard"), "Start scorecard")
    assert launched[0].settings.images == 1000
