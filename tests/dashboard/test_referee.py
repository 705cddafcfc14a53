"""The learnt referee in the Library, in the campaign form, and behind the button that judges a finished run."""

import pytest
from streamlit.testing.v1 import AppTest

from fuzzlens import library
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.runs import worker
from fuzzlens.runs.catalogue import open_store
from tests.dashboard.helpers import button, click, labelled, markup, open_page, rerun, said
from tests.helpers import REFERENCE, digit_folders, fuzz


def own_entries(tmp_path, mnist, count):
    sources = {}
    for kind, value in (("model", REFERENCE), ("data", digit_folders(tmp_path / "digits", mnist, count))):
        with library.draft(kind, f"My {kind}") as entry:
            entry.values[kind] = value
        sources[kind] = entry.source
    return sources


@pytest.mark.usefixtures("offline")
def test_the_library_offers_a_learnt_referee_for_own_data_and_downloads_only_when_asked(tmp_path, mnist, launched):
    app = open_page("models", **own_entries(tmp_path, mnist, 120))
    assert labelled(app.selectbox, "Referee").value == "learn"
    assert "Cannot download" not in markup(app)
    click(app, "Download and learn (88 MB)")
    assert "Cannot download" in markup(app)
    click(app, "Survey only")
    assert launched[0].settings.learns_referee


def test_with_too_few_images_the_library_says_so_and_starts_without_a_referee(tmp_path, mnist, launched):
    app = open_page("models", **own_entries(tmp_path, mnist, 20))
    assert "too few images" in markup(app)
    click(app, "Survey only")
    assert launched[0].settings.referee_source is None


def test_the_campaign_form_keeps_what_a_referee_is_learnt_from():
    values = {"referee": "learn", "referee_data": "mnist:train", "referee_backbone": "a/b", "referee_images": 100}
    app = open_page("campaign", {"form-settings": CampaignSettings.build(values).plain(), "form-number": 1})
    for flag in ("--referee learn", "--referee-data mnist:train", "--referee-backbone a/b", "--referee-images 100"):
        assert flag in said(app.code)
    labelled(app.selectbox, "Referee").set_value("none")
    assert "--referee-data" not in said(rerun(app).code)
    assert not app.error


def show_button(run_id):
    from fuzzlens.runs.catalogue import open_store
    from pages.campaign.judging import judge_button

    judge_button(open_store(run_id))


def test_the_button_has_a_finished_run_judged_except_in_a_classroom(launched, redirects, monkeypatch):
    run = fuzz("lenet1", referee="none", inputs=500)
    app = rerun(AppTest.from_function(show_button, args=(run.id,), default_timeout=60))
    with monkeypatch.context() as patch:
        patch.setattr("pages.campaign.judging.in_classroom", lambda: True)
        assert not rerun(app).button
    button(rerun(app), f"Judge {len(run.findings)} findings").click()
    rerun(app)
    assert redirects == [("live", {"run": run.id})]
    worker.work(open_store(launched[0].id))
    assert run.state == "finished"
    assert run.summary["confirmed"] > 0
    assert not rerun(app).button
