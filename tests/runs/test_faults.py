"""What goes wrong on users' machines. Each time, nothing that was shown is lost."""

import shutil
import sqlite3

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import fuzzlens
from fuzzlens.campaign.search import recorder
from fuzzlens.campaign.search.loop import Campaign
from fuzzlens.errors import ModelError, RunError
from fuzzlens.models import load_network
from fuzzlens.models.devices import BatchLimit
from fuzzlens.records import RunState
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.runs import control, database, worker
from fuzzlens.runs import store as store_module
from fuzzlens.runs.catalogue import create_run
from tests import forks
from tests.helpers import assert_same_results, fuzz, wait_for
from tests.runs.helpers import ENDLESS, connect, exit_code, finished, forked, held_worker, kill, queued_campaign

WIDE_ROTATION = "rotate:angle=-60..60"  # it finds failures in most steps

MODEL_THAT_HANGS_WHEN_TOLD = """
import time
from pathlib import Path
from fuzzlens.models import load_network

def hang_if_told(module, inputs):
    if Path(__file__).with_name("hang").exists():
        Path(__file__).with_name("hanging").touch()
        time.sleep(600)

def build():
    net = load_network("lenet1").module
    net.register_forward_pre_hook(hang_if_told)
    return net
"""


def wait_for_step(store, step):
    wait_for(lambda: store.last_step() >= step)


def assert_same_as_an_undisturbed_run(store):
    assert_same_results(fuzzlens.open_run(store.id), fuzzlens.open_run(finished(store.settings).id))


@pytest.mark.slow
def test_twenty_kills_at_random_moments_change_nothing(small):
    kills = 20
    most_steps_per_life = 3
    inputs = (kills * most_steps_per_life + 1) * small["batch_size"]
    store = queued_campaign(small, inputs, mutators=[WIDE_ROTATION, "noise"], seeds=20)
    rng = np.random.default_rng(0)
    for _ in range(kills):
        first_step = store.last_step()
        with held_worker(store, last_step=first_step + most_steps_per_life) as process:
            wait_for_step(store, first_step + rng.integers(1, 3))
            shown = store.progress()
            shown_findings = list(store.findings.select())
            kill(process)
        assert control.status(store).state == RunState.INTERRUPTED
        assert store.progress().inputs >= shown.inputs
        assert store.findings.count() == store.progress().findings
        for finding in shown_findings:
            assert np.array_equal(store.findings.get(finding.id).image, finding.image)
        control.requeue(store)
    assert len(shown_findings) > 10
    worker.work(store)
    assert_same_as_an_undisturbed_run(store)


def test_a_killed_repair_ends_with_the_same_weights(small):
    campaign = queued_campaign(small, inputs=600)
    worker.work(campaign)
    settings = RepairSettings(runs=(campaign.id,), epochs=4, fresh_inputs=8, device="cpu")
    store = create_run(settings)
    with held_worker(store, last_step=2) as process:
        wait_for_step(store, 2)
        kill(process)
    control.requeue(store)
    worker.work(store)
    torch.testing.assert_close(load_file(store.product), load_file(finished(settings).product), atol=0, rtol=0)


class SmallDisk:
    """A disk on which a run's file cannot grow once it has a finding, except into the space of its spare file."""

    SPARE_PAGES = 64

    def __init__(self, store):
        self._store = store
        self._connect = sqlite3.connect
        self._pages = None

    def fill_up_after_a_finding(self):
        if self._pages is None and self._store.findings.count():
            with connect(self._store) as db:
                self._pages = db.execute("PRAGMA page_count").fetchone()[0]

    def connect(self, *arguments, **options):
        db = self._connect(*arguments, **options)
        if self._pages:
            freed = 0 if (self._store.folder / database.SPARE).exists() else self.SPARE_PAGES
            db.execute(f"PRAGMA max_page_count = {self._pages + freed}")
        return db


def test_a_full_disk_fails_the_run_with_advice_and_it_resumes(small, monkeypatch):
    store = queued_campaign(small, inputs=480)
    disk = SmallDisk(store)
    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", disk.connect)
        patch.setattr(Campaign, "commit_seconds", 0)
        with pytest.raises(RunError, match="disk is full"):
            worker.work(store, watch=disk.fill_up_after_a_finding)
    assert "Free some disk space" in control.status(store).reason
    assert not (store.folder / database.SPARE).exists()
    assert store.findings.count() > 0
    assert store.findings.count() == store.progress().findings
    fuzzlens.open_run(store.id).resume()
    assert_same_as_an_undisturbed_run(store)


def test_a_run_deleted_under_its_worker_ends_it_and_does_not_come_back(small):
    store = queued_campaign(small, ENDLESS)
    with held_worker(store, last_step=1) as process:
        wait_for_step(store, 1)
        hidden = store.folder.rename(store.folder.with_name(".gone"))
        shutil.rmtree(hidden, ignore_errors=True)
        assert exit_code(process) == 1
    assert not store.folder.exists()
    with pytest.raises(RunError, match="has been deleted"):
        control.status(store)


def test_a_model_that_hangs_is_reported_and_stop_still_ends_its_worker(small, tmp_path):
    (tmp_path / "net.py").write_text(MODEL_THAT_HANGS_WHEN_TOLD)
    store = queued_campaign(small, ENDLESS, model=f"{tmp_path}/net.py:build")
    commit_seconds = 0
    grace_seconds = 0.1
    with forked(forks.work, store.id, commit_seconds, grace_seconds) as process:
        wait_for_step(store, 1)
        (tmp_path / "hang").touch()
        wait_for((tmp_path / "hanging").exists)
        wait_for(lambda: "If the model hangs" in control.status(store).reason)
        shown = store.progress()
        control.stop(store)
        assert exit_code(process) == 1
    assert control.status(store).state == RunState.STOPPED
    assert "made to leave" in control.status(store).reason
    assert store.progress() == shown


def test_non_finite_outputs_are_their_own_kind_of_failure(mnist):
    def nan_if_the_corner_is_lit(module, inputs, logits):
        corner = inputs[0][:, :, 0, 0]
        return logits.masked_fill(corner > 0, torch.nan)

    net = load_network("lenet1").module
    net.register_forward_hook(nan_if_the_corner_is_lit)
    run = fuzz(net, mnist.images[:50], mnist.labels[:50], inputs=600, constraint="none")
    assert run.summary["invalid"] == 0
    assert run.summary["non_finite"] > recorder.MAX_NON_FINITE
    assert len(run.non_finite) == recorder.MAX_NON_FINITE
    assert all(failure.image[0, 0, 0] for failure in run.non_finite)
    assert len(run.images) > 0
    assert not run.images[:, 0, 0].any()


def model_with_memory_for(images):
    def refuse_more(module, inputs):
        if len(inputs[0]) > images:
            raise torch.OutOfMemoryError("CUDA out of memory")

    net = load_network("lenet1").module
    net.register_forward_pre_hook(refuse_more)
    return net


@pytest.mark.parametrize(("strategy", "inputs"), [("deephunter", 300), ("dlfuzz", 300), ("attack", 160)])
def test_running_out_of_memory_halves_the_batch_and_goes_on(mnist, strategy, inputs):
    net = model_with_memory_for(images=20)
    run = fuzz(net, mnist.images[:20], mnist.labels[:20], strategy=strategy, inputs=inputs, batch_size=128)
    assert run.state == "finished"
    assert run.summary["inputs"] == inputs
    assert run.summary["batch_size"] == 16
    assert len(run.findings) > 0


def test_with_no_room_for_one_image_it_says_so():
    def run_out_of_memory(images):
        raise torch.OutOfMemoryError

    with pytest.raises(ModelError, match="single image"):
        BatchLimit("a model").run_in_parts(run_out_of_memory, torch.ones(9))


def test_a_long_run_is_held_to_its_caps(small, monkeypatch):
    monkeypatch.setattr(store_module, "MAX_POINTS", 16)
    monkeypatch.setattr(recorder, "MAX_FINDINGS", 30)
    monkeypatch.setattr(Campaign, "commit_seconds", 0)
    store = queued_campaign(small, ENDLESS, batch_size=4, mutators=[WIDE_ROTATION], referee="none")
    worker.work(store)
    assert "limit of 30 stored findings" in control.status(store).reason
    steps = [point.step for point in store.curve()]
    assert steps[-1] > 17
    assert len(steps) <= 17
    gaps_before_the_last = np.diff(steps[:-1])
    assert len(set(gaps_before_the_last)) == 1
    assert steps[-1] * 4 == store.progress().inputs
    assert store.curve(8)[0].step == 0
