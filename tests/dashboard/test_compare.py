"""The Compare page: studies, and campaigns laid over each other."""

import csv
import shlex

import pytest

from fuzzlens.campaign import overlay
from fuzzlens.campaign.results import summarise
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import create_run
from fuzzlens.study.analysis import Analysis, example
from fuzzlens.study.heat_map import heat_map
from fuzzlens.study.measures import MEASURES, number_text
from fuzzlens.study.settings import Arm, StudySettings
from tests.dashboard.helpers import click, component_data, labelled, open_page, rerun, said, tables
from tests.dashboard.stored_runs import stored_campaign


@pytest.mark.slow
def test_with_no_runs_the_example_is_shown_as_one_under_every_measure():
    app = open_page("compare", view="studies")
    assert "An example" in said(app.info)
    assert shlex.split(app.code[0].value)[:2] == ["fuzzlens", "study"]
    for measure in example().measures:
        labelled(app.selectbox, "Measure").set_value(measure)
        assert "**DLFuzz.** Against itself without coverage" in said(rerun(app).markdown)


def test_the_heat_map_holds_each_mean_in_its_place():
    grid = heat_map(Analysis(example(), MEASURES["confirmed"], ["lenet5"]))
    (row,) = (row for row in grid.cells if row[0].text == "DLFuzz")
    found = [result.found[-1] for (result,) in example().repeats(Arm("dlfuzz", "nbc"), ["lenet5"])]
    assert row[grid.header.index("nbc")].text.rstrip(" ▲▼") == number_text(sum(found) / 5)


@pytest.mark.parametrize("values", [{}, {"strategies": ["random"]}, {"criteria": ["tknp"], "referee": "none"}])
def test_a_study_without_results_opens_under_every_measure(values):
    control.stop(create_run(StudySettings.build(values)))
    app = open_page("compare")
    for measure in MEASURES:
        labelled(app.selectbox, "Measure").set_value(measure)
        assert not rerun(app).error
    assert "An example" not in said(app.info)


@pytest.mark.slow
def test_from_the_form_to_a_study_of_ones_own_and_its_csv(launched, redirects, downloads, forked_study_workers):
    app = click(open_page("compare", view="studies"), "New study")
    assert f"{len(StudySettings().cells)} cells" in said(app.markdown)
    for field, value in {"repeats": 1, "passes": 200, "seeds": 20, "workers": 1}.items():
        app.number_input(key=f"study.{field}").set_value(value)
    assert "10 cells" in said(rerun(app).markdown)
    assert "--passes 200" in said(app.code)

    click(app, "Start study")
    (store,) = launched
    assert redirects == [("compare", {"run": store.id})]
    worker.work(store)

    app = open_page("compare", run=store.id)
    assert "Finished. 10 of 10 cells" in said(app.success)
    assert "too few repeats" in said(app.markdown)
    rows = list(csv.DictReader(downloads("Every cell's results (.csv)").decode("utf-8-sig").splitlines()))
    assert len(rows) == 10
    assert {"random", "attack", "dlfuzz:weight=0"} < {row["strategy"] for row in rows}


def test_an_overlay_names_what_differs_and_what_does_not_compare():
    one = stored_campaign("adaptive")
    other = stored_campaign("random_lenet1")
    assert overlay.differences([one.settings, other.settings]) == {
        "model": ["lenet5", "lenet1"],
        "strategy": ["adaptive", "random"],
        "guide": ["kmnc:1000", "–"],
    }
    app = open_page("compare", runs=[one.id, "gone", other.id])
    assert "no run 'gone'" in said(app.warning)
    assert "different models" in said(app.warning)
    _, differences = tables(app)
    assert ["model", "lenet5", "lenet1"] in differences


def test_an_overlay_counts_weaknesses_and_draws_no_verdicts_for_a_run_without_a_referee():
    stores = [stored_campaign("refereed"), stored_campaign("unrefereed")]
    app = open_page("compare", runs=[store.id for store in stores])
    (chart,) = component_data(app, "chart")
    assert [line["y"][-1] for line in chart["figure"]["data"]] == [summarise(store)["weaknesses"] for store in stores]
    labelled(app.selectbox, "Show").set_value("confirmed")
    (chart,) = component_data(rerun(app), "chart")
    assert [line["y"][-1] for line in chart["figure"]["data"]] == [stores[0].counts().confirmed, None]
    other_data = stores[0].settings.model_copy(update={"data": "mnist:train"})
    assert overlay.caveats([stores[0].settings, other_data]) == ["They start from different images."]


def test_each_study_has_its_own_measure():
    stored = create_run(StudySettings())
    control.stop(stored)
    app = open_page("compare", run="example", measure="coverage")
    assert labelled(app.selectbox, "Measure").value == "coverage"
    labelled(app.selectbox, "Run").set_value(stored.id)
    assert labelled(rerun(app).selectbox, "Measure").value != "coverage"
