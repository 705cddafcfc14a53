"""The kinds of run and file that were first stored in format 2 must open, whole, in every later version."""

import pytest

import fuzzlens
from fuzzlens.runs.catalogue import open_store
from tests.runs.helpers import invoke, unpack_released_runs


@pytest.fixture(params=["format-2", "format-3", "format-4"], autouse=True)
def expected(request, home):
    return unpack_released_runs(home, request.param)


def test_a_survey_keeps_its_weaknesses_and_their_findings_reproduce(expected):
    survey = fuzzlens.open_run(expected["survey"]["run"])
    assert sorted(survey.weaknesses.sentence) == sorted(expected["survey"]["sentences"]) != []
    for weakness in survey.weaknesses.head(3).itertuples():
        assert survey.reproduce(weakness.finding).prediction == weakness.prediction


def test_a_suite_replays_as_it_did(expected, home):
    assert fuzzlens.replay(home / "findings.suite", "lenet5").summary.items() >= expected["replay"].items()


@pytest.mark.parametrize(("kind", "open_kind"), [("scorecard", fuzzlens.open_scorecard), ("diff", fuzzlens.open_diff)])
def test_a_finished_sweep_keeps_its_cells_and_a_paused_one_arrives_at_the_same(expected, kind, open_kind, tmp_path):
    stored = expected[kind]
    cells = [pytest.approx(cell) for cell in stored["cells"]]
    assert open_kind(stored["run"]).summary["cells"] == cells
    open_kind(stored["run"]).export(tmp_path / "report.html")
    paused = open_kind(stored["paused"])
    assert paused.state == "paused"
    assert paused.resume().summary["cells"] == cells


def test_a_repair_of_a_weakness_keeps_its_verdict(expected):
    said = [sentence.replace("+0.0 ", "0.0 ") for sentence in expected["repair"]["sentences"]]  # zero has no sign
    assert fuzzlens.open_repair(expected["repair"]["run"]).sentences == said


def test_a_paused_assessment_goes_on_with_its_scorecard_and_then_surveys(expected):
    store = open_store(expected["assessment"])
    scorecard = store.scorecard()
    assert 0 < scorecard.last_step() < 4
    assert "figures rest on 4 " in invoke("resume", store.id).stdout
    assert store.scorecard().id == scorecard.id
    assert store.survey().progress().inputs > 0
