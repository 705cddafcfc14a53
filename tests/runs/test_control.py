"""Requests and looks at a run that come at the same moment as something else."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.errors import RunError
from fuzzlens.records import RunState
from fuzzlens.runs import control, locks
from fuzzlens.runs.catalogue import create_run
from tests.runs.helpers import connect


@pytest.fixture
def store():
    return create_run(CampaignSettings())


def test_of_eight_resumes_at_the_same_instant_one_wins(store, monkeypatch):
    monkeypatch.setattr(control, "_LAUNCH_SECONDS", 3600)
    store.mark(RunState.PAUSED)
    with ThreadPoolExecutor(8) as threads:
        attempts = [threads.submit(control.requeue, store) for _ in range(8)]
    errors = [attempt.exception() for attempt in attempts if attempt.exception()]
    assert [type(error) for error in errors] == [RunError] * 7


def test_those_who_look_at_once_do_not_take_each_other_for_a_worker(store):
    store.mark(RunState.RUNNING)
    with ThreadPoolExecutor(8) as threads:
        statuses = list(threads.map(control.status, [store] * 40))
    assert {status.state for status in statuses} == {RunState.INTERRUPTED}


@pytest.mark.parametrize("last_state", [RunState.PAUSED, RunState.FAILED, RunState.RUNNING])
def test_a_stop_counts_even_if_the_worker_leaves_without_seeing_it(store, last_state):
    with control.claim(store):
        control.stop(store)
        store.mark(last_state)
    assert control.status(store).state == RunState.STOPPED
    with pytest.raises(RunError, match="is stopped"):
        control.requeue(store)


def test_a_stop_that_comes_too_late_leaves_the_run_finished(store):
    with control.claim(store):
        control.stop(store)
        store.mark(RunState.FINISHED)
    assert control.status(store).state == RunState.FINISHED


def test_a_resume_waits_for_a_paused_worker_that_is_still_leaving(store, monkeypatch):
    has_worker = locks.has_worker
    with ExitStack() as worker:

        def leave_once_seen(store):
            was_there = has_worker(store)
            worker.close()
            return was_there

        worker.enter_context(control.claim(store))
        store.mark(RunState.PAUSED)
        monkeypatch.setattr(locks, "has_worker", leave_once_seen)
        control.requeue(store)
    assert store.meta("status")["state"] == RunState.QUEUED


def test_a_second_worker_is_refused(store):
    with control.claim(store):
        with pytest.raises(RunError, match="no longer waiting"), control.claim(store):
            pass
        assert locks.has_worker(store)
    assert not locks.has_worker(store)


def test_a_late_warning_does_not_revive_a_run_that_has_ended(store):
    store.mark_if_active(RunState.FINISHED)
    store.mark_if_active(RunState.RUNNING, "Nothing has moved")
    assert control.status(store).state == RunState.FINISHED


def test_stopping_a_paused_run_drops_its_journal(store):
    with connect(store) as db:
        db.execute("INSERT INTO journal (last_serial, safetensors) VALUES (1, zeroblob(1000))")
    store.mark(RunState.PAUSED)
    control.stop(store)
    with connect(store) as db:
        assert db.execute("SELECT * FROM journal").fetchall() == []
