"""What goes wrong on users' machines. Each time, nothing that was shown is lost."""

import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import torch
from safetensors.torch import load_file

import fuzzlens
from fuzzlens import worker
from fuzzlens.campaign import recorder
from fuzzlens.campaign.loop import Campaign
from fuzzlens.errors import ModelError, RunError
from fuzzlens.models import load_network
from fuzzlens.records import RunState
from fuzzlens.runs import control, create_run, open_store
from fuzzlens.runs import store as stores
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.repair import RepairSettings
from tests import forks
from tests.helpers import assert_same_results, fuzz, wait_for

HANGS = """
import time
from fuzzlens.models import load_network

def build():
    net, calls = load_network("lenet1").module, []
    net.register_forward_pre_hook(lambda *_: calls.append(1) or (time.sleep(600) if len(calls) > 40 else None))
    return net
"""


@pytest.fixture
def small(tmp_path, mnist):
    np.savez(tmp_path / "data.npz", images=mnist.images[:100], labels=mnist.labels[:100])
    data = dict.fromkeys(("data", "profile_data"), str(tmp_path / "data.npz"))
    return {"model": "lenet1", **data, "batch_size": 32, "device": "cpu"}


def whole(settings):
    store = create_run(settings)
    worker.work(store)
    return store


def test_twenty_kills_at_random_moments_change_nothing(small):
    settings, rng = CampaignSettings.build({**small, "budget": {"inputs": 16_000}}), np.random.default_rng(0)
    store = create_run(settings)
    for _ in range(20):
        target, process = store.last_step() + rng.integers(4), forks.fork(forks.work, store.id, 0)
        wait_for(lambda target=target: control.status(store).state == RunState.RUNNING and store.last_step() >= target)
        time.sleep(rng.uniform(0, 0.03))
        shown, pictures = store.progress(), {each.id: each.image.tobytes() for each in store.findings.select()}
        process.kill()
        process.join()
        assert (control.status(store).state, store.progress().inputs >= shown.inputs) == (RunState.INTERRUPTED, True)
        assert all(store.findings.get(number).image.tobytes() == image for number, image in pictures.items())
        assert store.findings.count() == store.progress().findings
        control.requeue(store)
    worker.work(store)
    assert_same_results(fuzzlens.open_run(store.id), fuzzlens.open_run(whole(settings).id))


def test_a_killed_repair_ends_with_the_same_weights(small):
    run = whole(CampaignSettings.build({**small, "budget": {"inputs": 1500}}))
    settings = RepairSettings(runs=(run.id,), epochs=20, fresh_inputs=64, device="cpu")
    store = create_run(settings)
    process = forks.fork(forks.work, store.id, 0)
    wait_for(store.last_step)
    process.kill()
    process.join()
    control.requeue(store)
    worker.work(store)
    torch.testing.assert_close(load_file(store.product), load_file(whole(settings).product), atol=0, rtol=0)


def test_a_full_disk_fails_the_run_with_advice_and_it_resumes(small, monkeypatch):
    settings, connect = CampaignSettings.build({**small, "budget": {"inputs": 3000}}), sqlite3.connect
    store = create_run(settings)

    def on_a_small_disk(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute(f"PRAGMA max_page_count = {110 if (store.folder / 'spare').exists() else 174}")
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", on_a_small_disk)
        patch.setattr(Campaign, "commit_seconds", 0)
        with pytest.raises(RunError, match="disk is full"):
            worker.work(store)
    assert "Free some disk space" in control.status(store).reason
    assert store.findings.count() == store.progress().findings > 0
    assert_same_results(fuzzlens.open_run(store.id).resume(), fuzzlens.open_run(whole(settings).id))


def test_a_run_deleted_under_its_worker_ends_it_and_does_not_come_back(small):
    store = create_run(CampaignSettings.build({**small, "budget": {"seconds": 300}}))
    process = forks.fork(forks.work, store.id)
    wait_for(store.last_step)
    shutil.rmtree(store.folder.rename(store.folder.with_name(".gone")), ignore_errors=True)
    process.join(60)
    assert (process.is_alive(), store.folder.exists()) == (False, False)
    with pytest.raises(RunError, match="has been deleted"):
        control.status(store)


def test_a_model_that_hangs_is_reported_and_stop_still_ends_its_worker(small, tmp_path):
    (tmp_path / "net.py").write_text(HANGS)
    store = create_run(CampaignSettings.build({**small, "model": f"{tmp_path}/net.py:build"}))
    process = forks.fork(forks.work, store.id, 0, 1)
    try:
        wait_for(lambda: store.last_step() > 10 and "If the model hangs" in control.status(store).reason)
        shown = store.progress()
        control.stop(store)
        process.join(60)
        assert not process.is_alive()
    finally:
        process.kill()
    assert (control.status(store).state, store.progress().inputs >= shown.inputs) == (RunState.STOPPED, True)


def test_non_finite_outputs_are_their_own_kind_of_failure(mnist):
    net = load_network("lenet1").module
    net.register_forward_hook(lambda _, x, z: z.masked_fill(x[0][:, :, 0, 0] > 0, torch.nan))
    run = fuzz(net, mnist.images[:50], mnist.labels[:50], inputs=1000, constraint="none")
    assert (run.summary["invalid"], len(run.non_finite)) == (0, recorder.MAX_NON_FINITE)
    assert run.summary["non_finite"] > recorder.MAX_NON_FINITE
    assert all(each.image[0, 0, 0] for each in run.non_finite)
    assert len(run.images) > run.images[:, 0, 0].sum() == 0


def short_of_memory(most):
    def refuse(module, inputs):
        if len(inputs[0]) > most:
            raise torch.OutOfMemoryError("CUDA out of memory")

    net = load_network("lenet1").module
    net.register_forward_pre_hook(refuse)
    return net


@pytest.mark.parametrize("strategy", ["deephunter", "dlfuzz", "attack"])
def test_running_out_of_memory_halves_the_batch_and_goes_on(mnist, strategy):
    run = fuzz(short_of_memory(20), mnist.images[:20], mnist.labels[:20], strategy=strategy, inputs=600, batch_size=128)
    assert (run.state, run.summary["inputs"], run.summary["batch_size"], len(run.findings) > 0) == (
        "finished",
        600,
        16,
        True,
    )


def test_with_no_room_for_one_image_it_says_so(mnist, lenet5):
    def work(images):
        raise torch.OutOfMemoryError

    with pytest.raises(ModelError, match="single image"):
        type(lenet5.batch_limit)("m").run_in_parts(work, torch.ones(9))


def test_ten_starts_at_once_queue_and_stop_leaves_no_worker(small):
    def start(_):
        store = create_run(CampaignSettings.build({**small, "budget": {"seconds": 300}}))
        return store, forks.fork(forks.work, store.id)

    runs, processes = zip(*ThreadPoolExecutor(10).map(start, range(10)), strict=True)
    try:
        wait_for(lambda: sum("Waiting" in control.status(store).reason for store in runs) == 8)
        wait_for(lambda: sum(store.last_step() > 0 for store in runs) == 2)
    finally:
        for store in runs:
            control.stop(store)
    wait_for(lambda: not any(psutil.pid_exists(process.pid) for process in processes))
    assert [control.status(store).state for store in runs] == [RunState.STOPPED] * 10


def test_of_eight_resumes_at_the_same_instant_one_wins():
    store = create_run(CampaignSettings())
    store.mark(RunState.PAUSED)
    with ThreadPoolExecutor(8) as threads:
        attempts = [threads.submit(control.requeue, store) for _ in range(8)]
    assert sorted(type(each.exception()).__name__ for each in attempts) == ["NoneType", *["RunError"] * 7]


def test_a_long_run_is_held_to_its_caps(monkeypatch):
    monkeypatch.setattr(stores, "MAX_POINTS", 16)
    monkeypatch.setattr(recorder, "MAX_FINDINGS", 30)
    run = fuzz("lenet1", seconds=300, batch_size=16)
    assert "limit of 30 stored findings" in run.summary["reason"]
    steps = run.curves.step
    assert (len(steps) <= 17 < steps.max(), len(set(np.diff(steps)[:-1])), steps.max() * 16) == (
        True,
        1,
        run.summary["inputs"],
    )
    assert open_store(run.id).curve(8)[0].step == 0
