"""Real processes, paused, stopped and killed."""

import json
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import numpy as np
import pytest

import fuzzlens
from fuzzlens import worker
from fuzzlens.campaign.loop import Campaign
from fuzzlens.errors import RunError
from fuzzlens.models import load_network
from fuzzlens.records import RunState
from fuzzlens.runs import control, create_run, list_runs, open_store
from fuzzlens.settings import CampaignSettings
from tests.helpers import COMMAND, assert_same_results, cli, cli_json, fuzz, wait_for

LONG = {"seeds": 200, "device": "cpu", "budget": {"inputs": 10**9}}


@contextmanager
def running(*arguments):
    """A command, with its store once it has committed a step of its own."""
    before = list_runs()[0].progress().step if arguments[0] == "resume" else 0
    with subprocess.Popen(
        [*COMMAND, *arguments, "--json"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        try:
            store = wait_for(list_runs)[0]
            wait_for(lambda: store.progress().step > before)
            yield process, store
        finally:
            process.kill()


def paused_run(values):
    store = create_run(CampaignSettings.build({**LONG, **values}))
    worker.work(store, watch=lambda: control.pause(store))
    assert control.status(store).state == RunState.PAUSED
    return store


def test_a_run_killed_paused_and_interrupted_ends_like_an_undisturbed_one():
    with running("run", "--seeds", "200", "--inputs", "60000", "--device", "cpu") as (process, store):
        shown = store.progress()
        process.kill()
        process.wait()
    assert cli_json("runs")["runs"][0]["state"] == "interrupted"
    assert store.progress().inputs >= shown.inputs
    assert store.findings.count() == store.progress().findings
    with running("resume", store.id) as (process, _):
        control.pause(store)
        assert (json.loads(process.stdout.read())["state"], process.wait()) == ("paused", 0)
    with running("resume", store.id) as (process, _):
        process.send_signal(signal.SIGINT)
        assert (json.loads(process.stdout.read())["state"], process.wait()) == ("paused", 130)
    assert cli_json("resume", store.id)["state"] == "finished"
    assert_same_results(fuzzlens.open_run(store.id), fuzz(inputs=60_000))
    assert store.journal() == []


def test_workers_queue_for_a_slot_and_obey_stop_wherever_they_are(monkeypatch):
    monkeypatch.setenv("FUZZLENS_SLOTS", "1")
    first, second, third = stores = [create_run(CampaignSettings.build(LONG)) for _ in range(3)]
    try:
        control.launch(first)
        wait_for(lambda: first.progress().inputs)
        with pytest.raises(RunError, match="already running"):
            control.resume_in_background(first)
        for store in (second, third):
            control.launch(store)
        wait_for(lambda: all("Waiting" in control.status(store).reason for store in (second, third)))
        assert cli("stop", third.id).stdout.endswith("is stopped.\n")
        assert cli("pause", first.id).stdout.endswith("is paused.\n")
        wait_for(lambda: second.progress().inputs)
    finally:
        for store in stores:
            control.stop(store)
        assert [control.wait_until_idle(store, 60).state for store in stores] == [RunState.STOPPED] * 3
    assert third.progress().inputs == 0
    with pytest.raises(RunError, match="Start a new run"):
        control.resume_in_background(first)


def test_a_worker_that_never_came_leaves_the_run_resumable():
    store = create_run(CampaignSettings.build({**LONG, "budget": {"inputs": 10}}))
    assert control.status(store).state == RunState.QUEUED
    store.mark(RunState.QUEUED, launched=0)
    assert control.status(store).state == RunState.INTERRUPTED
    assert fuzzlens.open_run(store.id).resume().summary["inputs"] == 10


def test_a_resume_refuses_changed_data_or_code_and_leaves_the_run_as_it_was(tmp_path, mnist):
    code = "from fuzzlens.models import *\ndef build():\n    net = load_network('lenet1').module\n{}    return net"
    (tmp_path / "net.py").write_text(code.format(""))
    np.savez(tmp_path / "data.npz", images=mnist.images[:50], labels=mnist.labels[:50])
    store = paused_run({"model": f"{tmp_path}/net.py:build", "data": f"{tmp_path}/data.npz"})
    (tmp_path / "net.py").write_text(code.format("    net.register_forward_pre_hook(lambda _, x: x[0] / 2)\n"))
    with pytest.raises(RunError, match="model has changed"):
        fuzzlens.open_run(store.id).resume()
    np.savez(tmp_path / "data.npz", images=mnist.images[1:51], labels=mnist.labels[1:51])
    with pytest.raises(RunError, match="data has changed"):
        fuzzlens.open_run(store.id).resume()
    assert control.status(store).state == RunState.PAUSED


def test_a_run_on_python_objects_fails_with_its_reason_and_resumes_with_them(mnist, monkeypatch):
    monkeypatch.setattr(Campaign, "commit_seconds", 0)
    net, images, labels, steps = load_network("lenet5").module, mnist.images[:200], mnist.labels[:200], []

    def fail_once(module, inputs):
        steps.append(len(inputs[0]) == 512)
        if sum(steps) == 5 and steps[-1]:
            raise OSError("a cable fell out")

    net.register_forward_pre_hook(fail_once)
    with pytest.raises(OSError, match="cable"):
        fuzz(net, images, labels, inputs=4000)
    run = fuzzlens.open_run("latest")
    assert (run.state, run.summary["reason"], run.summary["inputs"]) == ("failed", "OSError: a cable fell out", 2048)
    assert "Resume it there" in cli("resume", run.id).stderr
    with pytest.raises(fuzzlens.FuzzLensError, match="Pass it to resume"):
        run.resume(net)
    assert_same_results(run.resume(net, images, labels), fuzz(net, images, labels, inputs=4000))


def test_damaged_and_newer_runs_are_named_and_the_rest_still_listed():
    damaged, newer, healthy = (open_store(fuzz(inputs=10).id) for _ in range(3))
    (damaged.folder / "run.sqlite").write_bytes(b"SQLite format 3\0 and then nothing")
    with closing(sqlite3.connect(newer.folder / "run.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    result = cli("runs", "--json")
    assert [row["run"] for row in json.loads(result.stdout)["runs"]] == [healthy.id]
    assert f"Cannot read run {damaged.id}" in result.stderr
    assert f"Run {newer.id} has format 99" in result.stderr


@pytest.mark.parametrize("name", ["", "..", "../runs", "*", "nothing"])
def test_only_a_real_id_opens_a_run(name):
    fuzz(inputs=1)
    with pytest.raises(RunError, match="There is no run"):
        fuzzlens.open_run(name)
