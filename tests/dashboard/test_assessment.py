"""The Library's one button, and the Assessment page."""

from fuzzlens.runs import worker
from fuzzlens.runs.deletion import delete_run
from tests.assessments.helpers import finished_assessment, save_digits
from tests.dashboard.helpers import click, component_data, controls_data, labelled, markup, open_page, said


def test_the_empty_page_leads_to_the_library_whose_button_starts_one(launched, redirects):
    click(open_page("assessment"), "Choose a model and images")
    click(open_page("library", {"check-model": "lenet1", "check-data": "mnist:test"}), "Assess this model")
    (store,) = launched
    assert redirects == [("library", {}), ("assessment", {"run": store.id})]
    assert (store.settings.model, store.settings.data) == ("lenet1", "mnist:test")
    assert controls_data(open_page("assessment", run=store.id))


def test_the_page_answers_three_questions_and_keeps_class_names_as_text(tmp_path, mnist, links, downloads, launched):
    names = [f"<i>{digit}</i>" for digit in range(10)]
    store = finished_assessment(save_digits(tmp_path, mnist), classes=names, images=40)
    app = open_page("assessment", run=store.id)
    assert said(app.subheader) == "Why does it fail? How often does it fail? Where does it break? What next?"
    assert "The other figures rest on 40 of them" in markup(app)
    (weaknesses,) = component_data(app, "picker")
    assert "&lt;i&gt;" in weaknesses["html"]
    assert "<i>" not in weaknesses["html"]
    assert "<i>0" not in markup(app)
    assert b"Check the findings" in downloads("Report to send (.html)")  # there was no referee

    query = dict(links)["repair"]
    assert labelled(open_page("repair", **query).multiselect, "Learn from").value == [store.scorecard().id]
    assert launched == []

    delete_run(store.scorecard())  # the assessment still links to it
    app = open_page("scorecard", run=store.scorecard().id)
    assert (app.query_params["run"], list(app.warning)) == (store.scorecard().id, [])


def test_a_classroom_caps_it_and_its_parts_belong_to_the_visitor(in_classroom, launched):
    click(open_page("library", {"check-model": "lenet1", "check-data": "mnist:test"}), "Assess this model")
    (store,) = launched
    assert store.settings.images == 1000

    def stop_once_begun():
        if store.scorecard():
            (store.folder / "stopped.request").touch()

    worker.work(store, watch=stop_once_begun)
    assert store.scorecard().meta("owner") == store.meta("owner") != ""
