"""Studies that really run, in local workers and on a Dask cluster.

Where a test kills a process, the study is first held at a known cell, so that no outcome depends on who is quicker.
"""

import csv
import json
import os
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
import psutil
import pytest
import torch
from safetensors.torch import save_file

import fuzzlens
from fuzzlens.campaign.search.inputs import CampaignInputs
from fuzzlens.errors import RunError
from fuzzlens.models import load_network
from fuzzlens.records import RunState
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import create_run, list_runs, open_store
from fuzzlens.study.cell import identity, run_cell
from fuzzlens.study.cluster import ClusterPool
from fuzzlens.study.settings import StudySettings
from fuzzlens.study.store import StudyStore
from tests.helpers import FIXTURES, cli, cli_json, wait_for
from tests.models.exports import to_onnx
from tests.referees.backbones import save_timm
from tests.study.clusters import PATIENCE_SECONDS, pause_for_lack_of_memory, started_cluster

pytestmark = pytest.mark.slow

NET = """
from torch import nn
from parts import hang_if_asked, head

def build():
    print("chatter", flush=True)
    hang_if_asked()
    return nn.Sequential(nn.AvgPool2d(2), nn.Flatten(), *head())
"""
PARTS = """
import itertools, multiprocessing, os, threading
from torch import nn

class Bend(nn.Module):
    def forward(self, x):
        return x.tanh()

def head():
    return nn.Linear(196, 16), Bend(), nn.Linear(16, 10)

def hang_if_asked():
    is_worker = multiprocessing.parent_process() is not None
    if not is_worker or "HANG_AFTER_CELLS" not in os.environ:
        return
    from fuzzlens.study import cell
    search = cell._run_to_the_end
    cells = itertools.count()

    def search_or_hang(*arguments):
        if next(cells) == int(os.environ["HANG_AFTER_CELLS"]):
            threading.Event().wait()
        return search(*arguments)

    cell._run_to_the_end = search_or_hang
"""
SMALL = {"models": "lenet1", "strategies": "dlfuzz", "criteria": "nbc", "repeats": 1, "passes": 500, "seeds": 50}


@pytest.fixture(scope="module", autouse=True)
def keep_thread_count():
    """`run_cell` sets its process to one thread, and these tests call it in theirs."""
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def user_files(tmp_path_factory, mnist):
    """A user's folder with a model in two files, its weights, its data, and a module that shadows one of Python's."""
    folder = tmp_path_factory.mktemp("user")
    (folder / "net.py").write_text(NET)
    (folder / "parts.py").write_text(PARTS)
    (folder / "random.py").write_text("raise SystemExit('the wrong random')")
    generator = torch.Generator().manual_seed(0)
    shapes = {"2.weight": (16, 196), "2.bias": (16,), "4.weight": (10, 16), "4.bias": (10,)}
    weights = {name: torch.randn(shape, generator=generator) / 3 for name, shape in shapes.items()}
    save_file(weights, folder / "net.safetensors")
    np.savez(folder / "data.npz", images=mnist.images[:300])
    return folder


def study_of(folder):
    """Sixteen cells: two repeats of four baselines and four guided arms."""
    return StudySettings.build(
        {
            "models": f"{folder}/net.py:build",
            "weights": f"{folder}/net.safetensors",
            "data": f"{folder}/data.npz",
            "profile_data": f"{folder}/data.npz",
            "strategies": ["dlfuzz", "adaptive"],
            "criteria": ["kmnc:50", "ssc"],
            "repeats": 2,
            "passes": 1000,
            "seeds": 50,
            "device": "cpu",
        }
    )


@pytest.fixture(scope="module")
def undisturbed_results(user_files, tmp_path_factory):
    """The results of the user's study, from cells that each open all anew in this process."""
    settings = study_of(user_files)
    campaigns = [settings.campaign(cell) for cell in settings.cells]
    with (
        mock.patch.dict(os.environ, FUZZLENS_HOME=str(tmp_path_factory.mktemp("home"))),
        mock.patch.object(sys, "path", list(sys.path)),  # the workers that are forked later must not find the folder
    ):
        expected = identity(CampaignInputs.build(campaigns[0]))
        results = [run_cell(number, cell, expected, None, f"alone {number}") for number, cell in enumerate(campaigns)]
    del sys.modules["parts"]
    assert any(result.found[-1] for result in results)
    return without_times(results)


@pytest.fixture
def cluster(tmp_path):
    with started_cluster(tmp_path) as started:
        yield started


def without_times(results):
    return [replace(result, seconds=0) for result in sorted(results, key=lambda result: result.cell)]


def arguments_for(settings):
    _, *arguments = shlex.split(settings.command())
    return arguments


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_for_reason(store, reason):
    wait_for(lambda: control.status(store).reason == reason)


@contextmanager
def working_on(store):
    """The future of a thread that works on the study. The study is paused if it outlasts the block."""
    with ThreadPoolExecutor(1) as thread:
        work = thread.submit(worker.work, store)
        try:
            yield work
        finally:
            if not work.done():
                control.pause(store)


def test_a_cell_is_the_campaign_that_its_settings_describe(cluster):
    cluster.add_worker("only")
    settings = StudySettings.build({**SMALL, "passes": 1500, "seeds": 200, "scheduler": cluster.address})
    result = cli_json(*arguments_for(settings))
    assert open_store("latest", StudyStore).settings == settings
    assert "too few repeats" in result["verdicts"]["confirmed"]["DLFuzz"][0]
    assert "PGD attack" in cli("resume", result["run"]).stdout

    cell = result["cells"][-1]
    values = settings.campaign(settings.cells[-1]).plain()
    run = fuzzlens.fuzz(values.pop("model"), values.pop("data"), **values)
    confirmed = run.findings.query("verdict == 'confirmed'")
    assert len(confirmed) > 10
    for key in ("confirmed", "failures", "seeds_broken", "passes"):
        assert cell[key] == pytest.approx(run.summary[key], abs=2), key
    assert cell["class_pairs"] == pytest.approx(len(confirmed.groupby(["label", "prediction"])), abs=1)
    assert cell["distance"] == pytest.approx(confirmed.change.mean(), abs=0.02)
    assert cell["nbc points gained"] == pytest.approx(100 * np.ptp(run.curves.nbc), abs=1e-3)


def test_a_learnt_referee_confirms_in_a_cell_what_it_does_in_a_campaign(cluster, tmp_path):
    sizes = {"embed_dim": 128, "depth": 1, "num_heads": 1, "mlp_ratio": 1}
    backbone = save_timm(tmp_path, "vit_small_patch14_dinov2", side=14, img_size=14, **sizes)
    learning = {"referee": "learn", "referee_backbone": backbone, "referee_images": 300}
    settings = StudySettings.build({**SMALL, **learning, "passes": 3000, "seeds": 300, "scheduler": cluster.address})
    cluster.add_worker("only")
    result = cli_json(*arguments_for(settings))
    assert any(fact.text.startswith("Learnt from 300 images") for fact in open_store(result["run"]).tested())

    cell = result["cells"][-1]
    values = settings.campaign(settings.cells[-1]).plain()
    run = fuzzlens.fuzz(values.pop("model"), values.pop("data"), **values)
    assert 3 < run.summary["confirmed"] < run.summary["findings"] - 3
    for key in ("confirmed", "seeds_broken"):
        assert cell[key] == pytest.approx(run.summary[key], abs=1), key


def test_a_worker_with_other_weights_is_noticed():
    settings = StudySettings.build(SMALL)
    with pytest.raises(RunError, match="worker's model differs"):
        run_cell(0, settings.campaign(settings.cells[0]), {"model": "other"}, None, "other weights")


def test_a_killed_study_leaves_no_worker_and_resumes_to_the_same_results(user_files, undisturbed_results):
    # A fresh interpreter, so that every helper process of the pool is started from the user's folder.
    command = [sys.executable, "-P", "-m", "fuzzlens", *arguments_for(study_of(user_files)), "--workers", "2"]
    environment = {**os.environ, "HANG_AFTER_CELLS": "2"}
    with subprocess.Popen(command, cwd=user_files, env=environment) as study:
        try:
            (store,) = wait_for(list_runs)
            wait_for(lambda: store.last_step() == 4, seconds=300)  # two cells by each worker
            children = psutil.Process(study.pid).children()
        finally:
            study.kill()
    assert len(children) >= 2
    wait_for(lambda: all(has_ended(child) for child in children))
    assert control.status(store).state == RunState.INTERRUPTED

    kept = store.results()
    store.set_meta(settings=store.settings.plain() | {"workers": 1})  # each worker costs seconds to start
    resumed = cli("resume", store.id, "--json", cwd=user_files)
    assert 0 < resumed.stderr.count("chatter") < 12  # the model is not built for each of the cells that are left
    assert json.loads(resumed.stdout)["state"] == "finished"
    assert store.results()[: len(kept)] == kept  # to the clock's last digit, so none was run again
    assert without_times(store.results()) == undisturbed_results


def test_a_cluster_needs_none_of_the_files_and_may_lose_a_worker(user_files, undisturbed_results, cluster, tmp_path):
    folder = shutil.copytree(user_files, tmp_path / "copy")
    with ThreadPoolExecutor(1) as thread:
        command = thread.submit(cli, *arguments_for(study_of(folder)), "--scheduler", cluster.address)
        (store,) = wait_for(list_runs)
        wait_for_reason(store, "Waiting for a Dask worker")
        shutil.rmtree(folder)

        # The only worker that holds the model and the data dies in the middle of a cell.
        victim = cluster.add_worker("first", hang_after=2)
        cluster.wait_until_hung("first")
        wait_for(lambda: store.last_step() == 2)
        victim.kill()
        cluster.add_worker("second")
    assert command.result().returncode == 0, command.result().stderr
    assert without_times(store.results()) == undisturbed_results

    assert cli("export", store.id, tmp_path / "cells.csv").returncode == 0
    rows = list(csv.DictReader((tmp_path / "cells.csv").read_text().splitlines()))
    assert [float(row["unchecked"]) for row in rows] == [result.found[-1] for result in undisturbed_results]


def test_a_study_waits_for_a_gpu_worker(cluster):
    cluster.add_worker("plain")
    settings = StudySettings.build({**SMALL, "scheduler": cluster.address, "device": "cuda"})
    store = create_run(settings)
    with working_on(store) as work:
        wait_for_reason(store, "Waiting for a Dask worker with --resources GPU=1")
        # The plain worker may be busy for a moment, since it can receive the model. It must not get a cell.
        wait_for(lambda: cluster.cell_states() == ["no-worker"] * len(settings.cells))
    work.result()
    assert control.status(store).state == RunState.PAUSED
    assert store.results() == []

    wait_for(lambda: cluster.cell_states() == [])
    cluster.add_worker("gpu", resources={"GPU": 1})
    for asked, chosen in {"auto": "cuda", "cpu": "cpu"}.items():
        with closing(ClusterPool(cluster.address, asked)) as pool:
            assert pool._device == chosen
            assert pool.waiting_reason() == ""


def test_a_worker_that_has_paused_is_not_taken_for_a_free_one(cluster):
    cluster.add_worker("short of memory")
    with closing(ClusterPool(cluster.address, "cpu")) as pool:
        pool._client.run(pause_for_lack_of_memory)
        assert "--memory-limit" in wait_for(pool.waiting_reason, seconds=30)


def test_a_study_outlives_its_scheduler(cluster):
    cluster.add_worker("only", hang_after=1)
    store = create_run(StudySettings.build({**SMALL, "scheduler": cluster.address, "device": "cpu"}))
    with working_on(store) as work:
        cluster.wait_until_hung("only")
        wait_for(lambda: store.last_step() == 1)
        cluster.scheduler.kill()
        with pytest.raises(RunError, match="cluster has gone"):
            work.result(PATIENCE_SECONDS)
    assert control.status(store).state.resumable
    assert len(store.results()) == 1


def test_a_scheduler_that_is_lost_between_two_calls_is_reported_the_same(cluster, monkeypatch):
    pool = ClusterPool(cluster.address, "cpu")
    ask_scheduler = pool._client.scheduler_info

    def lose_scheduler_then_ask(**options):
        cluster.scheduler.kill()
        wait_for(lambda: pool._client.status == "closed")
        return ask_scheduler(**options)

    monkeypatch.setattr(pool._client, "_timeout", 0.1)  # how long it tries to reconnect
    monkeypatch.setattr(pool._client, "scheduler_info", lose_scheduler_then_ask)
    settings = StudySettings.build(SMALL)
    with closing(pool):
        assert pool.waiting_reason() == ""
        with pytest.raises(RunError, match="cluster has gone"):
            pool.submit(0, settings.campaign(settings.cells[0]), {})


def test_an_onnx_model_and_a_files_components_are_studied_locally_and_on_a_cluster(cluster, tmp_path):
    folder = tmp_path / "files"
    folder.mkdir()
    shutil.copy(FIXTURES / "own_components.py", folder / "mine.py")
    to_onnx(load_network("lenet1").module, folder / "lenet.onnx")
    flags = ["--model", "lenet.onnx", "--data", "mnist:test", "--referee", "none", "--mutator", "mine.py:grain"]
    flags += ["--strategy", "survey", "--strategy", "mine.py:near-miss", "--strategy", "dlfuzz"]
    flags += ["--repeats", 1, "--passes", 400, "--seeds", 20, "--workers", 1, "--device", "cpu"]
    local = cli_json("study", *flags, cwd=folder)
    assert any("compares survey, near-miss, guided by novelty" in warning for warning in local["warnings"])
    expected = without_times(open_store(local["run"]).results())
    assert len(expected) == 4
    assert all(result.weaknesses[-1] > 0 for result in expected)

    with ThreadPoolExecutor(1) as thread:
        command = thread.submit(cli_json, "study", *flags, "--scheduler", cluster.address, cwd=folder)
        store = wait_for(lambda: len(runs := list_runs()) == 2 and runs[0])
        wait_for_reason(store, "Waiting for a Dask worker")
        (folder / "lenet.onnx").unlink()
        cluster.add_worker("only")
    assert without_times(open_store(command.result()["run"]).results()) == expected
