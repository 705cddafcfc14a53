"""Judging findings after they were stored: beside the search, after it, and in a finished run."""

import json

import pytest
import torch

import fuzzlens
from fuzzlens.campaign import job as judged_campaign
from fuzzlens.campaign import verdicts
from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.errors import ModelError, RunError, SettingsError
from fuzzlens.records import RunState
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import create_run, open_store
from tests.helpers import assert_same_results, fuzz, gate_failure
from tests.runs.helpers import invoke

pytestmark = pytest.mark.slow

SEARCH = {"strategy": "survey", "seeds": 40, "batch_size": 128, "guide": "nc", "criteria": [], "device": "cpu"}
INPUTS = 1500
VERDICT_COLUMNS = ["verdict", "referee_prediction", "referee_confidence"]


def searched(**values):
    return fuzz("lenet1", inputs=INPUTS, **SEARCH, **values)


def queued(**values):
    return create_run(CampaignSettings.build({"model": "lenet1", "budget": {"inputs": INPUTS}, **SEARCH, **values}))


def work_until(store, condition, then):
    """Work as a worker does, and leave the run in the state `then`. With None, leave as if killed."""
    job = worker.rebuild(store, lambda activity, share: None)
    if job.steps_done == 0:
        store.set_tested(job.facts)
    job.commit(store, RunState.RUNNING, "")
    while not condition():
        assert job.step() is None
        job.commit(store, RunState.RUNNING, "")
    if then:
        job.commit(store, then, "")
    else:
        job.step()


def assert_counts_follow_the_findings(run):
    findings = run.findings
    confirmed = findings[findings.verdict == "confirmed"]
    totals = {"findings": len(findings), "confirmed": len(confirmed), "seeds_broken": confirmed.seed_id.nunique()}
    for total, count in totals.items():
        assert run.summary[total] == count
        assert run.curves[total].iloc[-1] == count
        assert run.curves[total].iloc[0] == 0
        assert run.curves[total].is_monotonic_increasing
    assert run.mutators.confirmed.sum() == len(confirmed)
    assert run.mutators.findings.sum() == len(findings)
    assert run.weaknesses.findings.sum() == len(confirmed)


def test_the_search_is_that_of_no_referee_and_judging_it_afterwards_gives_the_same_run(learning):
    judged = searched(**learning)
    assert judged.state == "finished"
    assert {"confirmed", "doubtful"} <= set(judged.findings.verdict) <= {"confirmed", "doubtful", "unchecked"}
    assert_counts_follow_the_findings(judged)

    later = searched(referee="none")
    reason = later.summary["reason"]
    assert later.findings.drop(columns=VERDICT_COLUMNS).equals(judged.findings.drop(columns=VERDICT_COLUMNS))
    later.judge(**learning)
    assert_same_results(judged, later)
    assert later.settings == judged.settings
    assert later.summary["reason"] == reason
    assert sorted(fact.text for fact in later.tested) == sorted(fact.text for fact in judged.tested)

    findings = judged.findings
    judged.review(findings[findings.verdict == "doubtful"].id.iloc[0], real=True)
    for finding_id in findings[findings.verdict == "confirmed"].id[:3]:
        judged.review(finding_id, real=False)
    assert judged.summary["confirmed"] == later.summary["confirmed"] - 2
    assert_counts_follow_the_findings(judged)
    assert 0 <= judged.shrink(findings.id.iloc[0]).support <= 1


def test_pauses_kills_and_the_referees_turns_leave_no_trace(learning, home, monkeypatch):
    monkeypatch.setattr(judged_campaign, "_JUDGING_PER_SEARCH_SECOND", 0)
    straight = searched(**learning)

    monkeypatch.setattr(judged_campaign, "_TURN_SECONDS", 0)  # one finding after each step
    monkeypatch.setattr(judged_campaign, "_JUDGING_PER_SEARCH_SECOND", 1000)
    store = queued(**learning)
    work_until(store, lambda: store.last_step() == 5, then=None)
    counts = store.counts()
    assert 0 < counts.waiting < counts.listed
    for cached in (home / "referees").iterdir():
        cached.unlink()  # the run keeps what its referee learnt
    work_until(store, lambda: verdicts.Aftermath.of(store), then=RunState.PAUSED)
    waiting = store.counts().waiting
    work_until(store, lambda: store.counts().waiting < waiting - 10, then=None)
    assert "Judging" in store.meta("status")["reason"]

    resumed = fuzzlens.open_run(store.id).resume()
    assert resumed.state == "finished"
    assert_same_results(straight, resumed)
    last_id = straight.findings.id.max()
    assert last_id > len(straight.findings)
    for finding_id in range(1, last_id + 1):
        assert resumed.finding(finding_id).referee_confidence == straight.finding(finding_id).referee_confidence
    assert not list((home / "referees").iterdir())


def test_every_weakness_gets_a_look_before_any_repeat_and_a_stopped_run_can_be_judged(learning, monkeypatch):
    monkeypatch.setattr(judged_campaign, "_JUDGING_PER_SEARCH_SECOND", 0)
    store = queued(**learning)
    work_until(store, lambda: verdicts.Aftermath.of(store), then=RunState.STOPPED)
    findings = list(store.findings.select())
    mildest = {}
    for finding in sorted(findings, key=lambda finding: (finding.severity, finding.change, finding.id)):
        mildest.setdefault((finding.needs, finding.label, finding.prediction), finding.id)
    assert len(mildest) < len(findings)
    turns = verdicts.next_turns(store.folder, len(findings))
    assert [turn.id for turn in turns[: len(mildest)]] == list(mildest.values())

    repeat = store.findings.get(turns[len(mildest)].id)
    first = mildest[repeat.needs, repeat.label, repeat.prediction]
    verdicts.record(store.folder, [verdicts.Judged("confirmed", repeat.label, 1.0, first)])
    turns = verdicts.next_turns(store.folder, len(findings))
    assert verdicts.Turn(repeat.id, is_repeat=True) in turns
    assert turns == sorted(turns, key=lambda turn: turn.is_repeat)

    assert "The run is stopped" in gate_failure(store, 1)
    assert any("fuzzlens judge" in warning for warning in fuzzlens.open_run(store.id).warnings)
    summary = json.loads(invoke("judge", store.id, "--json").stdout)
    assert summary["state"] == "finished"
    assert summary["waiting"] == 0
    assert summary["confirmed"] > 1
    assert "no finding that waits" in invoke("judge", store.id).stderr


def test_with_no_network_a_run_goes_on_unchecked_and_a_finished_one_loses_nothing(offline):
    run = searched(referee="learn")
    assert set(run.findings.verdict) == {"unchecked"}
    assert run.summary["weaknesses"] > 0
    assert any("Cannot download" in warning for warning in run.warnings)
    before = run.summary
    with pytest.raises(ModelError, match="Check the connection"):
        run.judge()
    assert run.summary == before

    store = open_store(run.id)  # as the dashboard's button does it
    verdicts.begin(store, verdicts.plan(store, {}))
    worker.work(store)
    assert run.state == "finished"
    assert run.summary["reason"] == before["reason"]
    assert any("could not be judged" in warning for warning in run.warnings)

    run.judge(referee="mnist-referee")
    assert run.summary["confirmed"] > 0
    assert run.warnings == []


def test_a_trained_referee_judges_a_finished_run_as_it_would_have_during_the_search():
    run = searched(referee="mnist-referee")
    before = run.findings
    run.review(before.id.iloc[0], real=False)
    run.judge(referee="lenet5")
    assert not run.findings.referee_confidence.equals(before.referee_confidence)
    run.judge(referee="mnist-referee")
    assert run.findings.verdict.iloc[0] == "doubtful"
    assert run.findings.verdict[1:].equals(before.verdict[1:])
    assert_counts_follow_the_findings(run)
    assert open_store(run.id).findings.count(Selection(verdicts=["waiting"])) == 0

    for values, words in (({"referee": "lenet1"}, "model under test"), ({"referee": "none"}, "no referee")):
        with pytest.raises(SettingsError, match=words):
            run.judge(**values)
    with pytest.raises(SettingsError, match="Cannot change seeds"):
        run.judge(seeds=5)
    paused = queued()
    work_until(paused, lambda: True, then=RunState.PAUSED)
    with pytest.raises(RunError, match="Let it finish"):
        fuzzlens.open_run(paused.id).judge()
    assert control.status(paused).state == RunState.PAUSED


def test_a_run_on_objects_is_judged_with_them_and_keeps_the_callers_threads(learning, mnist):
    images = mnist.images[:300]
    labels = mnist.labels[:300]
    run = fuzz("lenet1", images, labels, inputs=500, referee="none", **SEARCH)
    with pytest.raises(RunError, match="Python program"):
        invoke("judge", run.id)
    with pytest.raises(SettingsError, match="given its data as an object"):
        run.judge(**learning)
    threads = torch.get_num_threads()
    assert run.judge(images=images, labels=labels, **learning).summary["confirmed"] > 0
    assert torch.get_num_threads() == threads
