"""The Scorecard page, and the ways to it."""

import html

import numpy as np

from fuzzlens.models.pixels import to_device
from fuzzlens.runs import worker
from fuzzlens.runs.catalogue import create_run
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.scorecards.view import worst_case_pictures
from fuzzlens.scorecards.worst_case import WorstCase
from tests.dashboard.helpers import (
    button,
    click,
    component_data,
    controls_data,
    labelled,
    markup,
    open_page,
    said,
)
from tests.scorecards.helpers import scorecard


def test_from_the_form_to_a_scorecard_and_on_to_a_campaign(launched, redirects):
    app = open_page("scorecard", model="cifar10-cnn", data="cifar10:test")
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
    assert "No share" in said(click(app, "Add").error)
    labelled(app.number_input, "Share of the images, in %").set_value(60)
    click(click(app, "Add"), "Add")  # a double click
    assert card.expected_accuracy() == card.expected_accuracy({"fog:1..3": 0.6})
    assert "In your traffic, the expected accuracy is" in markup(app)
    labelled(app.slider, "Severities").set_value((4, 5))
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


def test_a_scorecard_leads_to_its_repair_and_its_strip_shows_no_image_that_is_wrong_already(tmp_path, mnist, links):
    labels = mnist.labels[:20].copy()
    labels[1:] = (labels[1:] + 1) % 10
    np.savez(tmp_path / "one_right.npz", images=mnist.images[:20], labels=labels)
    card = scorecard("lenet5", tmp_path / "one_right.npz")
    for example in "012":
        _, strip = component_data(open_page("scorecard", run=card.id, example=example), "picker")
        assert "fl-wrong" not in strip["html"].partition("</button>")[0]
    assert ("repair", {"source": card.id}) in links


def test_the_worst_case_keeps_pictures_that_are_within_its_bound_and_fool_the_model(lenet5):
    card = scorecard(worst_case=True, attack_images=8, attack_steps=5, attack_queries=5, eps=["76/255"])
    examples = worst_case_pictures(WorstCase.of(card.store), card.store.setup()).examples
    assert len(examples) == 4
    for clean, changed in (example.pictures for example in examples):
        assert 0 < np.abs(changed.image.astype(int) - clean.image).max() <= 76
        answer = str(lenet5.predict(to_device(changed.image[None].copy(), lenet5.device)).item())
        assert changed.answers[0].text == answer != clean.answers[0].text
    assert markup(open_page("scorecard", run=card.id)).count('alt="ε 76/255"') == 4


def test_a_classroom_caps_the_images(in_classroom, launched):
    click(open_page("scorecard", model="lenet5", data="mnist:test"), "Start scorecard")
    assert launched[0].settings.images == 1000
