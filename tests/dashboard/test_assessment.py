"""The health check's one button, and an assessment on the Models page."""

import json

from fuzzlens.runs import worker
from fuzzlens.runs.deletion import delete_run
from tests.assessments.helpers import finished_assessment, save_digits
from tests.dashboard.helpers import (
    click,
    component_data,
    controls_data,
    health_check,
    labelled,
    markup,
    open_page,
    rerun,
    said,
)


def test_the_health_checks_button_starts_one_with_the_training_images(launched, redirects):
    app = health_check("lenet1", "mnist:test")
    labelled(app.selectbox, "Training images").set_value("mnist:train")
    click(rerun(app), "Assess this model")
    (store,) = launched
    assert redirects == [("models", {"run": store.id})]
    assert (store.settings.model, store.settings.train_data) == ("lenet1", "mnist:train")
    assert controls_data(open_page("assessment", run=store.id))


def test_the_page_answers_three_questions_and_keeps_class_names_as_text(tmp_path, mnist, links, downloads, launched):
    names = [f"<i>{digit}</i>" for digit in range(10)]
    store = finished_assessment(save_digits(tmp_path, mnist), classes=names, images=40)
    app = open_page("assessment", run=store.id)
    assert said(app.subheader).endswith("Why does it fail? How often? Where does it break? What next?")
    assert "The other figures rest on 40 of them" in said(app.caption)
    (weaknesses,) = component_data(app, "picker")
    assert "&lt;i&gt;" in weaknesses["html"]
    assert "<i>" not in weaknesses["html"]
    assert "<i>0" not in markup(app)
    assert b"Check the findings" in downloads("Report to send (.html)")  # there was no referee

    query = dict(links)["repair"]
    assert labelled(open_page("repair", **query).multiselect, "Learn from").value == [store.scorecard().id]
    old_model = open_page("compare", **next(query for page, query in links if page == "compare"))
    assert json.loads(labelled(old_model.text_input, "Old class names").value) == names
    labelled(app.text_area, "Your note").set_value("Seen by Monday.")
    rerun(click(app, "Save"))
    assert b"Seen by Monday." in downloads("Report to send (.html)")
    assert launched == []

    delete_run(store.scorecard())  # the assessment still links to it
    app = open_page("scorecard", run=store.scorecard().id)
    assert (app.query_params["run"], list(app.warning)) == (store.scorecard().id, [])


def test_a_classroom_caps_it_and_its_parts_belong_to_the_visitor(in_classroom, launched):
    click(health_check("lenet1", "mnist:test"), "Assess this model")
    (store,) = launched
    assert store.settings.images == 1000

    def stop_once_begun():
        if store.scorecard():
            (store.folder / "stopped.request").touch()

    worker.work(store, watch=stop_once_begun)
    assert store.scorecard().meta("owner") == store.meta("owner") != ""
