"""The Generator page."""

import pytest

from fuzzlens.campaign.settings import Budget
from fuzzlens.runs import worker
from fuzzlens.runs.catalogue import create_run
from tests.dashboard.helpers import (
    click,
    component_data,
    labelled,
    markup,
    open_page,
    rerun,
    said,
    shown_findings,
    tables,
)


def test_new_noise_draws_other_samples():
    app = open_page("generator")
    before = markup(app)
    assert "<img" in before
    assert "step 0" in before
    assert markup(click(app, "New noise")) != before


def test_calling_every_image_real_scores_half_in_the_naked_eye_test():
    app = open_page("generator", view="game")
    for number in range(1, 11):
        assert f"Image {number} of 10" in app.get("progress")[0].proto.text
        click(app, "Real")
    assert app.subheader[0].value == "You got 5 of 10"


@pytest.mark.slow
def test_the_quality_tab_sets_generated_images_beside_real_ones(monkeypatch):
    monkeypatch.setattr("fuzzlens.generators.explorer._ASSESSED_WITH_REFINEMENT", 20)
    monkeypatch.setattr("fuzzlens.gan.quality.CASES", 5)
    app = open_page("generator", view="quality")
    assert "Inception Score" in [measure for measure, *_ in tables(app)[0]]
    assert len(component_data(app, "chart")) == 1


def test_a_campaign_with_the_generator_gives_findings_that_have_no_seed(launched):
    click(open_page("generator"), "Start a campaign")
    settings = launched[0].settings
    assert settings.generator_source == "mnist-handwriting"
    store = create_run(settings.model_copy(update={"budget": Budget(inputs=16), "batch_size": 16}))
    worker.work(store)
    assert shown_findings(open_page("live", run=store.id))
    first, *_ = shown_findings(open_page("gallery", run=store.id))
    # The tab that was last open is one that a finding with no seed does not have.
    app = open_page("gallery", tab="shrink", run=store.id, finding=str(first))
    assert "It has no seed" in said(app.markdown)


@pytest.mark.slow
def test_train_a_generator_and_look_back_through_it(launched, redirects):
    app = open_page("generator", view="train")
    app.number_input(key="training.steer_steps").set_value(2)
    click(app, "Start training")
    (store,) = launched
    assert redirects == [("generator", {"run": store.id})]
    worker.work(store)
    assert store.product.exists()

    app = open_page("generator", run=store.id)
    assert "badge[Finished]" in said(app.markdown)
    assert "Step 2. A column per class" in said(app.caption)
    labelled(app.slider, "The same noise, through training").set_value(0)
    assert "Step 1. A column per class" in said(rerun(app).caption)

    click(app, "Start a campaign")
    assert launched[-1].settings.generator == store.id


def test_the_training_data_follows_the_model():
    app = open_page("generator", view="train")
    app.selectbox(key="training.model").set_value("vgg11-slim")
    assert rerun(app).selectbox(key="training.data").value == "cifar10:train"


def test_each_visit_gets_its_own_naked_eye_test():
    games = {open_page("generator", view="game").session_state["game"] for _ in range(2)}
    assert len(games) == 2
