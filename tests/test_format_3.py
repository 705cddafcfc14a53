"""What format 3 stored must open, whole, and what it paused must resume."""

import numpy as np
import pandas as pd
import pytest

import fuzzlens
from fuzzlens.runs.api import run_of
from fuzzlens.runs.catalogue import open_store
from tests.helpers import assert_same_results
from tests.runs.helpers import ROUNDS_AS_THE_FIXTURES, finished, unpack_released_runs


@pytest.fixture
def expected(home):
    return unpack_released_runs(home, "format-3")


def test_every_run_opens_with_its_account_and_gives_a_report(expected, tmp_path):
    for run_id in expected["runs"]:
        run = run_of(open_store(run_id))
        assert run.summary["run"] == run_id
        assert run.tested
        run.export(tmp_path / "report.html")
        assert run_id in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_campaign_says_what_it_said_and_a_paused_one_ends_like_a_new_one(expected):
    stored = expected["summary"]
    assert fuzzlens.open_run(stored["run"]).summary == {**stored, "main_weaknesses": [], "untested": []}
    resumed = fuzzlens.open_run(expected["paused"]).resume()
    new = fuzzlens.Run(finished(resumed.settings))
    assert np.array_equal(resumed.images, new.images)
    pd.testing.assert_frame_equal(resumed.findings, new.findings, atol=1e-5)
    if ROUNDS_AS_THE_FIXTURES:
        assert_same_results(resumed, new)


@pytest.mark.parametrize("method", ["weakness", "findings"])
def test_a_finished_repair_keeps_its_figures(expected, method):
    stored = expected["repairs"][method]
    repair = fuzzlens.open_repair(stored["run"])
    assert repair.settings.method == method
    assert repair.report["accuracy"] == stored["report"]["accuracy"]
    assert "conv1.weight" in repair.state_dict()


@pytest.mark.slow
def test_a_paused_repair_of_a_weakness_ends_as_it_would_have(expected):
    stored = expected["repairs"]["weakness"]
    for run_id in stored["paused"]:
        report = fuzzlens.open_repair(run_id).resume().report
        assert all(report[key] == stored["report"][key] for key in ("verdict", "accuracy", "steps"))


@pytest.mark.slow
def test_a_paused_repair_on_findings_trains_again_and_says_so(expected):
    stored = expected["repairs"]["findings"]
    for run_id in stored["paused"]:
        repair = fuzzlens.open_repair(run_id).resume()
        assert repair.state == "finished"
        assert repair.report["sizes"]["taught"] == stored["report"]["sizes"]["taught"]
        assert any("training began again" in fact.text for fact in repair.tested)


def test_a_paused_assessment_resumes_from_python(expected):
    assessment = fuzzlens.open_assessment(expected["assessment"]).resume()
    assert assessment.state == "finished"
    assert "These figures rest on 4 images." in assessment._repr_html_()
