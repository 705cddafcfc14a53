"""Runs that a newer FuzzLens made, or a program with components of its own."""

import json

import pytest

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.records import RunState
from fuzzlens.runs.catalogue import create_run, list_runs
from fuzzlens.runs.database import transaction
from fuzzlens.study.measures import MEASURES
from fuzzlens.study.store import StudyStore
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
from tests.dashboard.stored_runs import stored_campaign, unpack_released_runs


@pytest.fixture
def newer_run():
    """The id of a run of a kind that this FuzzLens does not have."""
    stored = create_run(CampaignSettings())
    stored.mark(RunState.FINISHED)
    stored.set_meta(kind="census", settings={"districts": 3})
    # Its own id may be remembered as a campaign's.
    return stored.folder.rename(stored.folder.with_name("29990101-000000-00000")).name


@pytest.mark.parametrize("name", ["live", "gallery", "compare", "repair"])
def test_a_link_to_an_unknown_kind_asks_for_a_newer_fuzzlens(name, newer_run):
    assert "is a census, which needs a newer FuzzLens" in said(open_page(name, run=newer_run).warning)


@pytest.mark.parametrize("name", ["live", "gallery"])
def test_an_unknown_kind_does_not_hide_the_campaigns(name, newer_run):
    stored_campaign("unrefereed")
    assert shown_findings(open_page(name))


def test_the_library_lists_an_unknown_kind_without_a_link_and_deletes_it(newer_run, links):
    app = open_page("models", view="stored")
    assert "is a census, which needs a newer FuzzLens" in said(app.markdown)
    assert links == []
    click(app, "Delete")
    click(app, "Delete for good")
    assert list_runs() == []


def rename_components(store, names):
    """Rewrites a run as if its components had other names, which this process does not know."""
    with transaction(store.folder, write=True) as db:
        for old, new in names.items():
            for table in ("meta", "progress"):
                db.execute(f"UPDATE {table} SET json = replace(json, ?, ?)", (json.dumps(old), json.dumps(new)))
            db.execute("UPDATE findings SET needs = replace(needs, ?, ?)", (f",{old},", f",{new},"))


@pytest.fixture
def foreign_campaign():
    store = stored_campaign("refereed")
    names = {"deephunter": "annealing", "rotate": "<b>swirl</b>", "alpha-beta": "ssim", "nbc": "<i>edges</i>:2"}
    rename_components(store, names)
    return store


def test_live_shows_a_campaign_with_unknown_components(foreign_campaign):
    app = open_page("live", neuron="0")
    assert not app.error
    (curves,) = component_data(app, "chart")
    assert "&lt;i&gt;edges&lt;/i&gt;:2" in json.dumps(curves["figure"])
    assert "&lt;b&gt;swirl&lt;/b&gt;" in markup(app)
    assert any(component_data(app, "network")[-1]["card"]["covered"])
    assert "--strategy annealing" in said(app.code)


def test_the_gallery_shows_a_campaign_with_unknown_components(foreign_campaign):
    app = open_page("gallery", finding="1")
    assert not app.error
    assert shown_findings(app)


def test_an_overlay_names_unknown_components(foreign_campaign):
    app = open_page("compare", runs=[foreign_campaign.id, stored_campaign("adaptive").id])
    _, differences = tables(app)
    strategies = next(values for setting, *values in differences if setting == "strategy")
    assert [spelling.partition(":")[0] for spelling in strategies] == ["annealing", "adaptive"]


def test_the_library_links_to_a_campaign_with_unknown_components(foreign_campaign, links):
    assert "campaign · lenet5 · finished" in said(open_page("models", view="stored").markdown)
    assert links == [("live", {"run": foreign_campaign.id})]


def open_study_with(names):
    unpack_released_runs()
    (study,) = list_runs(StudyStore)
    rename_components(study, names)
    return open_page("compare", run=study.id)


def test_compare_names_the_unknown_strategy_that_keeps_a_study_from_being_analysed():
    app = open_study_with({"deephunter": "annealing"})
    assert "Finished" in said(app.success)
    assert "strategy annealing" in said(app.error)


@pytest.mark.parametrize("names", [{"nbc": "edges:2"}, {"rotate": "swirl"}])
def test_compare_shows_a_study_with_an_unknown_criterion_or_mutator(names):
    app = open_study_with(names)
    assert not app.error
    assert len(component_data(app, "chart")) == 1
    assert "fl-heat-map" in markup(app)
    for measure in MEASURES.keys() - {"weaknesses"}:  # which a study of format 1 lacks
        labelled(app.selectbox, "Measure").set_value(measure)
        assert "Finished" in said(rerun(app).success)
