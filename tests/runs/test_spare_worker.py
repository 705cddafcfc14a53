"""A real spare worker, which imports the engine before it has a run."""

import psutil
import pytest

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.records import RunState
from fuzzlens.runs import control, launching
from fuzzlens.runs.catalogue import create_run
from tests.helpers import fuzz

VALUES = {"model": "lenet1", "seeds": 20, "guide": "nc", "criteria": [], "referee": "none"}


@pytest.fixture
def spare(monkeypatch):
    monkeypatch.delenv("FUZZLENS_SPARE_WORKER")
    monkeypatch.setattr(launching, "_spare", None)
    started = []
    start_worker = launching._start_worker

    def start_and_note(arguments, *streams):
        started.append(arguments)
        return start_worker(arguments, *streams) if not arguments else None

    def keep():
        launching.keep_spare_worker()
        launching.keep_spare_worker()
        return launching._spare.process, started

    monkeypatch.setattr(launching, "_start_worker", start_and_note)
    return keep


@pytest.mark.slow
def test_it_takes_the_next_run_and_finds_what_any_worker_finds(spare):
    process, started = spare()
    store = create_run(CampaignSettings.build({**VALUES, "budget": {"inputs": 600}}))
    control.launch(store)
    assert process.wait(120) == 0
    assert started == [[]]
    assert control.status(store).state == RunState.FINISHED
    assert store.progress().findings == len(fuzz(**VALUES, inputs=600).findings) > 0


@pytest.mark.parametrize("trouble", ["killed", "another environment"])
def test_one_that_cannot_serve_is_replaced_by_a_new_worker(spare, trouble, monkeypatch):
    process, started = spare()
    if trouble == "killed":
        process.kill()
        process.wait()
    else:
        monkeypatch.setenv("FUZZLENS_SLOTS", "3")
    store = create_run(CampaignSettings.build(VALUES))
    control.launch(store)
    assert started == [[], [store.id]]
    process.wait(120)  # its pipe is closed, as when the dashboard ends
    assert not psutil.pid_exists(process.pid)
    assert store.last_step() == 0


def test_it_can_be_switched_off(monkeypatch):
    monkeypatch.setattr(launching, "_spare", None)
    launching.keep_spare_worker()
    assert launching._spare is None
