"""The Diff and Replay views of Compare."""

import html

import fuzzlens
from fuzzlens.runs import worker
from fuzzlens.runs.catalogue import create_run
from fuzzlens.study.settings import StudySettings
from tests.dashboard.helpers import click, component_data, labelled, markup, open_page, rerun, said
from tests.dashboard.stored_runs import stored_campaign
from tests.diffs.helpers import BLIND_IN_THE_DARK, diff
from tests.helpers import FIXTURES, fuzz
from tests.suites.helpers import small_campaign

MARKUP_NAMES = [f"<i>{digit}</i>" for digit in range(10)]


def all_markup(app):
    return " ".join([markup(app), *(picker["html"] for picker in component_data(app, "picker"))])


def test_from_the_form_to_a_verdict_with_mistakes_shown_in_the_forms_own_words(launched, redirects):
    app = open_page("compare", view="models")
    labelled(app.number_input, "Images").set_value(20)
    labelled(app.multiselect, "Conditions").set_value(["fog"])
    click(app, "Compare models")
    assert "No new model is given" in said(app.error)

    labelled(app.selectbox, "New model").set_value("lenet1")
    labelled(app.text_input, "New class names").set_value("a,b")
    click(app, "Compare models")
    assert "Cannot use the new model. There are 2 class names" in said(app.error)
    assert launched == []

    labelled(app.text_input, "New class names").set_value("")
    click(app, "Compare models")
    (store,) = launched
    assert redirects == [("compare", {"run": store.id})]
    worker.work(store)
    assert "There is no clear difference." in markup(open_page("compare"))


def test_the_pictures_of_the_regression_come_first_and_the_url_chooses_others(downloads):
    result = diff("lenet1", BLIND_IN_THE_DARK, classes=MARKUP_NAMES)
    study = create_run(StudySettings())
    app = open_page("compare", run=result.id, cell="nonsense")
    for sentence in result.sentences:
        assert html.escape(sentence) in markup(app)
    assert said(app.subheader) == "Broken under low light"
    assert markup(app).count("<img") == 16
    assert "<i>" not in all_markup(app)
    assert downloads("All figures (.csv)").startswith(b"condition,")

    app = open_page("compare", run=result.id, cell="low_light", **{"class": "1"})
    assert said(app.subheader) == "Broken for class <i>1</i> under low light"
    labelled(app.segmented_control, "View").set_value("studies")
    assert rerun(app).query_params["run"] == study.id
    assert not app.warning


def test_a_campaign_is_replayed_on_another_model(downloads, links):
    run = small_campaign(classes=MARKUP_NAMES)
    app = open_page("compare", view="replay")
    assert labelled(app.selectbox, "Model").value == "lenet1"
    labelled(app.selectbox, "Model").set_value("lenet5")
    click(app, "Replay")
    assert f" of {len(run.findings)} cases." in markup(app)
    assert "flatter any new model" in said(app.caption)
    assert ("compare", {"view": "models", "new": "True"}) in links
    assert "<img" in markup(app)
    assert "<i>" not in all_markup(app)
    assert downloads("Every case (.csv)").count(b"\n") == len(run.findings) + 1
    assert f"from run {run.id}" in markup(open_page("compare", **app.query_params))  # after a reload
    small_campaign()
    assert labelled(click(app, "New").selectbox, "Old findings").value == run.id


def test_an_uploaded_suite_needs_no_run_and_a_damaged_one_gets_a_message():
    content = (FIXTURES / "version-1.suite").read_bytes()
    app = open_page("compare", view="replay")
    app.file_uploader[0].set_value(("cut.suite", content[:900], "application/zip"))
    assert "cut.suite is damaged" in said(click(app, "Replay").error)
    app.file_uploader[0].set_value(("whole.suite", content, "application/zip"))
    labelled(app.selectbox, "Model").set_value("lenet1")
    assert "5 of 5 cases" in markup(click(app, "Replay"))
    labelled(click(app, "New").selectbox, "Old findings").set_value("path")
    labelled(rerun(app).text_input, "Path").set_value("missing.suite")
    assert "missing.suite" in said(click(app, "Replay").error)


def test_a_classroom_offers_no_paths(in_classroom):
    labels = [box.label for box in open_page("compare", view="models").text_input]
    assert not [label for label in labels if "checkpoint" in label.lower() or "path" in label]
    stored_campaign("unrefereed")
    for way in ("", "upload", "path"):
        app = open_page("compare", view="replay", campaign=way)
        assert not app.file_uploader
        assert not app.text_input


def test_the_gallery_freezes_its_filtered_findings_as_python_freezes_all(tmp_path, downloads):
    run = fuzz("lenet1", inputs=3000)
    confirmed = run.findings[run.findings.verdict == "confirmed"]
    label = confirmed.label.iloc[0]
    open_page("gallery", run=run.id, label=str(label))
    (tmp_path / "filtered.suite").write_bytes(downloads("Suite to replay (.suite)"))
    run.export(tmp_path / "all.suite")
    filtered = fuzzlens.replay(tmp_path / "filtered.suite", "lenet1")
    assert filtered.answers.id.tolist() == confirmed.id[confirmed.label == label].tolist()
    assert fuzzlens.replay(tmp_path / "all.suite", "lenet1").failing == len(confirmed) > filtered.cases


def test_the_form_offers_the_clean_images_alone(launched):
    app = open_page("compare", view="models")
    app.selectbox(key="diff.new_model").set_value("lenet1")
    app.checkbox(key="diff.clean_alone").check()
    click(app, "Compare models")
    assert launched[0].settings.conditions == ()
