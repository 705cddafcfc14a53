"""Audits, scorecards with a focus and measured weaknesses were first stored in format 4."""

import pytest

from fuzzlens.runs.api import run_of
from fuzzlens.runs.catalogue import open_store
from tests.runs.helpers import ROUNDS_AS_THE_FIXTURES, finished, unpack_released_runs


@pytest.mark.parametrize("kind", ["audit", "focus", "measured"])
def test_a_finished_run_says_what_it_said_and_a_paused_one_ends_like_a_new_one(home, kind, tmp_path):
    stored = unpack_released_runs(home, "format-4")["since format 4"][kind]

    def figures(run):
        return {key: run.summary[key] for key in stored["summary"]}

    run = run_of(open_store(stored["run"]))
    run.export(tmp_path / "report.html")
    assert figures(run) == stored["summary"]
    paused = run_of(open_store(stored["paused"]))
    assert paused.state == "paused"
    paused_at = paused.store.last_step()
    resumed = paused.resume()
    new = run_of(finished(paused.store.settings))
    if kind != "measured" or ROUNDS_AS_THE_FIXTURES:
        assert figures(resumed) == figures(new)
    else:
        first_new_step = paused_at + 1
        assert resumed.curves.failures[first_new_step] == new.curves.failures[first_new_step]
        assert resumed.summary["inputs"] == new.summary["inputs"]
        assert resumed.summary["main_weaknesses"][0]["needs"] == new.summary["main_weaknesses"][0]["needs"]
