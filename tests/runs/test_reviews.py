"""After any reviews, at any moment, every count agrees with the table of findings, as pandas counts it."""

import json

import numpy as np
import pytest

from fuzzlens import Run
from fuzzlens.campaign import gate, reviews
from fuzzlens.campaign.search.loop import Campaign
from fuzzlens.campaign.selection import Selection
from fuzzlens.runs import control, worker
from tests.helpers import assert_same_results
from tests.runs.helpers import finished, invoke, queued_campaign

UNTRAINED = "from fuzzlens.models.architectures import lenet4"
MUTATORS = ["rotate:angle=-60..60", "translate:x=-0.3..0.3", "noise"]  # on few seeds, findings are often superseded


def queued(small, **changes):
    return queued_campaign(small, inputs=480, mutators=MUTATORS, seeds=8, **changes)


def assert_counts_agree(store):
    run = Run(store)
    table = run.findings
    counted = table[table.verdict != "doubtful"]
    confirmed = table[table.verdict == "confirmed"]
    findings = table if store.setup().referee else counted
    expected = {"findings": len(findings), "confirmed": len(confirmed), "seeds_broken": counted.seed_id.nunique()}
    for total, value in expected.items():
        assert run.summary[total] == value
        assert run.curves[total].iloc[-1] == value
        assert run.curves[total].iloc[0] == 0
        assert run.curves[total].is_monotonic_increasing
        assert getattr(store.counts(), total) == value
    yields = run.mutators.set_index("mutator")
    for total, rows in {"findings": findings, "confirmed": confirmed}.items():
        by_last_mutator = rows.lineage.str.extract(r"(\w+)\([^(]*$")[0].value_counts()
        assert yields[total].to_dict() == by_last_mutator.reindex(yields.index, fill_value=0).to_dict()
    if run.state == "finished":
        assert gate.checks(store, len(counted))[-1].outcome == "passed"
        assert not len(counted) or "more than" in gate.checks(store, len(counted) - 1)[-1].text


def latest_id(store):
    finding_id = 0
    while store.findings.get(finding_id + 1):
        finding_id += 1
    return finding_id


@pytest.mark.parametrize("referee", ["auto", "none"])
def test_reviews_during_a_run_stay_count_everywhere_and_can_all_be_undone(small, monkeypatch, referee):
    monkeypatch.setattr(Campaign, "commit_seconds", 0)
    store = queued(small, referee=referee)
    rng = np.random.default_rng(0)
    given = {}

    def review_any_two():
        """Current and superseded findings alike, as from a page that was drawn a moment ago."""
        if store.last_step() == 0:
            return
        for finding_id in rng.integers(1, latest_id(store) + 1, size=2).tolist():
            given[finding_id] = rng.choice([True, False, False, None])
            reviews.record(store.folder, finding_id, given[finding_id])

    worker.work(store, watch=review_any_two)
    standing = {finding_id for finding_id, real in given.items() if real is not None}
    assert len(standing) > 8
    assert set(store.findings.ids(Selection(reviewed=True))) == standing
    assert_counts_agree(store)

    while reviews.undo(store.folder):
        pass
    assert_counts_agree(store)
    assert_same_results(Run(store), Run(finished(store.settings)))


def test_a_rejected_finding_does_not_return_after_a_resume(small, monkeypatch):
    monkeypatch.setattr(Campaign, "commit_seconds", 0)
    store = queued(small, random_seed=1)

    def pause_halfway():
        if store.last_step() == 6 and control.status(store).state.active:
            control.pause(store)

    worker.work(store, watch=pause_halfway)
    run = Run(store)
    rejected = run.findings
    for finding_id in rejected.id:
        run.review(finding_id, real=False)
    run.resume()

    same_mistakes = run.findings.merge(rejected[["seed_id", "prediction"]])
    assert same_mistakes.id.tolist() == rejected.id.tolist()
    assert set(same_mistakes.verdict) == {"doubtful"}
    assert_counts_agree(store)
    unreviewed = finished(store.settings)
    assert any(unreviewed.findings.get(finding_id).superseded_by for finding_id in rejected.id)


def test_with_no_referee_the_exit_code_and_the_headline_leave_out_rejected_findings(small):
    store = queued_campaign(small, inputs=480, mutators=MUTATORS, seeds=100, referee="none")
    worker.work(store)
    kept, *others = store.findings.ids(Selection())
    for finding_id in others:
        reviews.record(store.folder, finding_id, real=False)
    result = invoke("resume", store.id, "--max-findings", 0)
    assert result.exit_code == 3
    assert "1 finding, unchecked from 480 inputs; 1 of 100 seeds broke" in result.stdout

    reviews.record(store.folder, kept, real=False)
    result = invoke("resume", store.id, "--max-findings", 0, "--json")
    assert result.exit_code == 0
    assert json.loads(result.stdout)["rejected"] == len(others) + 1


@pytest.mark.parametrize(
    ("flags", "reason", "warning"),
    [
        (["--mutator", "noise:std=0.9", "--inputs", 20], "every input broke the constraint", "100% of the inputs"),
        (["--referee", "untrained.py:lenet4", "--inputs", 20], "referee does not recognise", "verdicts mean little"),
        (["--inputs", 0], "tried no input", ""),
    ],
)
def test_a_gate_that_could_test_nothing_fails(digits_file, tmp_path, monkeypatch, flags, reason, warning):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "untrained.py").write_text(UNTRAINED)
    small = ["--model", "lenet1", "--data", digits_file, "--profile-data", digits_file, "--seeds", 10]
    result = invoke("run", *small, *flags, "--max-findings", 0, "--json")
    assert result.exit_code == 3
    assert reason in result.stderr
    assert warning in " ".join(json.loads(result.stdout)["warnings"])
    assert invoke("resume", "latest").exit_code == 3
