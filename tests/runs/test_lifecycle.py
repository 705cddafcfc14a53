"""Runs that are queued, paused, stopped, killed and resumed, many of them in real processes."""

import json
import os
import signal
from contextlib import ExitStack

import numpy as np
import pytest
import torch

import fuzzlens
from fuzzlens.campaign.search.loop import Campaign
from fuzzlens.errors import RunError
from fuzzlens.models import load_network
from fuzzlens.records import RunState
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import list_runs
from tests.helpers import assert_same_results, cli, cli_json, fuzz, wait_for
from tests.runs.helpers import ENDLESS, exit_code, finished, held_command, held_worker, kill, queued_campaign

MODEL = """
from fuzzlens.models import load_network

def build():
    net = load_network("lenet1").module
    net.register_forward_pre_hook(lambda _, inputs: inputs[0] * {brightness})
    return net
"""


def pause_at_the_first_commit(store):
    worker.work(store, watch=lambda: control.pause(store))
    assert control.status(store).state == RunState.PAUSED


def is_waiting(store):
    return "Waiting" in control.status(store).reason


@pytest.mark.slow
def test_a_run_killed_paused_and_interrupted_ends_like_an_undisturbed_one(digits_file, tmp_path):
    run = ["run", "--model", "lenet1", "--data", digits_file, "--profile-data", digits_file, "--device", "cpu"]
    run += ["--batch-size", "32", "--inputs", "640"]
    with held_command(run, last_step=4, folder=tmp_path / "killed") as process:
        (store,) = wait_for(list_runs)
        wait_for(lambda: store.last_step() == 4)
        shown = store.progress()
        kill(process)
    assert cli_json("runs")["runs"][0]["state"] == "interrupted"
    assert store.progress() == shown
    assert store.findings.count() == shown.findings

    resume = ["resume", store.id, "--json"]
    with held_command(resume, last_step=8, folder=tmp_path / "paused") as process:
        wait_for(lambda: store.last_step() == 8)
        control.pause(store)
        assert exit_code(process) == 0
    assert json.loads((tmp_path / "paused/out").read_text())["state"] == "paused"

    with held_command(resume, last_step=12, folder=tmp_path / "interrupted") as process:
        wait_for(lambda: store.last_step() == 12)
        os.kill(process.pid, signal.SIGINT)
        assert exit_code(process) == 130
    assert json.loads((tmp_path / "interrupted/out").read_text())["state"] == "paused"

    assert store.journal() != []
    assert cli_json("resume", store.id)["state"] == "finished"
    assert_same_results(fuzzlens.open_run(store.id), fuzzlens.open_run(finished(store.settings).id))
    assert store.journal() == []


@pytest.mark.slow
def test_workers_queue_for_a_slot_and_obey_stop_wherever_they_are(small, monkeypatch):
    monkeypatch.setenv("FUZZLENS_SLOTS", "1")
    stores = [queued_campaign(small, ENDLESS) for _ in range(3)]
    first, second, third = stores
    with held_worker(first, last_step=1):
        try:
            wait_for(first.last_step)
            with pytest.raises(RunError, match="already running"):
                control.resume_in_background(first)
            control.launch(second)
            control.launch(third)
            wait_for(lambda: is_waiting(second))
            wait_for(lambda: is_waiting(third))
            assert cli("stop", third.id).stdout.endswith("is stopped.\n")
            assert cli("pause", first.id).stdout.endswith("is paused.\n")
            wait_for(second.last_step)
        finally:
            for store in stores:
                control.stop(store)
    for store in stores:
        assert control.wait_until_idle(store, 90).state == RunState.STOPPED
    assert third.progress().inputs == 0
    with pytest.raises(RunError, match="Start a new run"):
        control.resume_in_background(first)


@pytest.mark.slow
def test_ten_workers_share_two_slots_and_stop_leaves_none(small):
    stores = [queued_campaign(small, ENDLESS) for _ in range(10)]
    with ExitStack() as workers:
        processes = [workers.enter_context(held_worker(store, last_step=1)) for store in stores]
        wait_for(lambda: sum(store.last_step() for store in stores) == 2)
        working = [store for store in stores if store.last_step()]
        waiting = [store for store in stores if store not in working]
        wait_for(lambda: all(map(is_waiting, waiting)))
        for store in waiting + working:
            control.stop(store)
        assert [exit_code(process) for process in processes] == [0] * 10
    assert {control.status(store).state for store in stores} == {RunState.STOPPED}
    assert [store.last_step() for store in waiting] == [0] * 8


def test_a_worker_that_never_came_leaves_the_run_resumable(small, monkeypatch):
    monkeypatch.setattr(control, "_LAUNCH_SECONDS", 3600)
    store = queued_campaign(small, inputs=10)
    assert control.status(store).state == RunState.QUEUED
    store.mark(RunState.QUEUED, launched=0)
    assert control.status(store).state == RunState.INTERRUPTED
    assert fuzzlens.open_run(store.id).resume().summary["inputs"] == 10


def test_a_resume_refuses_changed_data_or_code_and_leaves_the_run_as_it_was(small, tmp_path, mnist):
    model_file = tmp_path / "net.py"
    data_file = tmp_path / "data.npz"
    model_file.write_text(MODEL.format(brightness=1))
    np.savez(data_file, images=mnist.images[:50], labels=mnist.labels[:50])
    store = queued_campaign(small, ENDLESS, model=f"{model_file}:build", data=str(data_file))
    pause_at_the_first_commit(store)

    model_file.write_text(MODEL.format(brightness=0.5))
    with pytest.raises(RunError, match="model has changed"):
        fuzzlens.open_run(store.id).resume()
    np.savez(data_file, images=mnist.images[1:51], labels=mnist.labels[1:51])
    with pytest.raises(RunError, match="data has changed"):
        fuzzlens.open_run(store.id).resume()
    assert control.status(store).state == RunState.PAUSED


def test_a_resume_leaves_the_callers_thread_count_as_it_was(small):
    store = queued_campaign(small, inputs=64)
    pause_at_the_first_commit(store)
    threads = torch.get_num_threads()
    torch.set_num_threads(threads + 1)
    try:
        fuzzlens.open_run(store.id).resume()
        assert torch.get_num_threads() == threads + 1
    finally:
        torch.set_num_threads(threads)


def test_a_run_on_python_objects_fails_with_its_reason_and_resumes_with_them(mnist, monkeypatch):
    monkeypatch.setattr(Campaign, "commit_seconds", 0)
    batch_size = 64
    full_batches = 0

    def fail_on_the_fifth_full_batch(module, inputs):
        nonlocal full_batches
        if len(inputs[0]) == batch_size:
            full_batches += 1
            if full_batches == 5:
                raise OSError("a cable fell out")

    net = load_network("lenet1").module
    net.register_forward_pre_hook(fail_on_the_fifth_full_batch)
    objects = (net, mnist.images[:50], mnist.labels[:50])
    with pytest.raises(OSError, match="cable"):
        fuzz(*objects, inputs=500, batch_size=batch_size)
    run = fuzzlens.open_run("latest")
    assert run.state == "failed"
    assert run.summary["reason"] == "OSError: a cable fell out"
    assert run.summary["inputs"] == 4 * batch_size
    assert "Resume it there" in cli("resume", run.id).stderr
    with pytest.raises(fuzzlens.FuzzLensError, match="Pass it to resume"):
        run.resume(net)
    assert_same_results(run.resume(*objects), fuzz(*objects, inputs=500, batch_size=batch_size))
