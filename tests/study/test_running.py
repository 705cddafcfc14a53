import csv
import json
import os
import shlex
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch
from distributed import Client
from safetensors.torch import save_file

import fuzzlens
from benchmarks.browser import free_port
from fuzzlens import worker
from fuzzlens.errors import FuzzLensError, RunError
from fuzzlens.presentation.command import to_command
from fuzzlens.records import RunState
from fuzzlens.runs import StudyStore, control, create_run, list_runs, open_store
from fuzzlens.settings.study import Arm, StudySettings
from fuzzlens.study.cell import run_cell
from fuzzlens.study.cluster import ClusterPool
from tests.helpers import COMMAND, cli, cli_json, wait_for

NET = """
from torch import nn
from parts import head

def build():
    print("chatter")
    return nn.Sequential(nn.AvgPool2d(2), nn.Flatten(), *head())
"""
PARTS = """
from torch import nn

class Bend(nn.Module):
    def forward(self, x):
        return x.tanh()

def head():
    return nn.Linear(196, 16), Bend(), nn.Linear(16, 10)
"""


def timeless(results):
    return [replace(result, seconds=0) for result in sorted(results, key=lambda result: result.cell)]


@pytest.fixture
def own(tmp_path, mnist):
    """A user's folder with a model in two files, its weights and its data, and a study of them."""
    folder = tmp_path / "own"
    folder.mkdir()
    (folder / "net.py").write_text(NET)
    (folder / "parts.py").write_text(PARTS)
    (folder / "random.py").write_text("raise SystemExit('the wrong random')")
    shapes = {"2.weight": (16, 196), "2.bias": (16,), "4.weight": (10, 16), "4.bias": (10,)}
    save_file({name: torch.randn(shape) / 3 for name, shape in shapes.items()}, folder / "net.safetensors")
    np.savez(folder / "data.npz", images=mnist.images[:300])
    files = {"models": f"{folder}/net.py:build", "weights": f"{folder}/net.safetensors", "data": f"{folder}/data.npz"}
    grid = {"strategies": ["dlfuzz", "adaptive"], "criteria": ["kmnc:50", "ssc"], "repeats": 3, "passes": 4000}
    return StudySettings.build({**files, **grid, "profile_data": files["data"], "seeds": 50, "device": "cpu"})


@pytest.fixture
def dask(tmp_path):
    """Starts a scheduler on loopback. Each worker has its own folder and home, and none of the study's files."""
    address = f"tcp://127.0.0.1:{free_port()}"
    with ExitStack() as stack:

        def start(name, *arguments):
            (tmp_path / name).mkdir()
            quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--host", "127.0.0.1"]
            command = [sys.executable, "-m", "dask", *arguments, *quiet]
            own = {**os.environ, "FUZZLENS_HOME": str(tmp_path / name)}
            process = stack.enter_context(
                subprocess.Popen(command, cwd=tmp_path / name, env=own, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
            return process

        def add_worker(name, *arguments):
            return start(name, "worker", address, "--name", name, "--nthreads", "1", "--no-nanny", *arguments)

        scheduler = start("scheduler", "scheduler", "--port", address.rpartition(":")[2])
        client = stack.enter_context(Client(address, timeout=60, set_as_default=False))
        yield address, client, add_worker, scheduler


def test_the_grid_always_has_its_baselines_at_an_equal_budget():
    settings = StudySettings.build({"strategies": ["deepxplore", "deephunter"], "criteria": ["nbc", "nbc", "snac"]})
    assert settings.arms[:3] == [Arm("deepxplore:weight=0"), Arm("random"), Arm("attack")]
    assert len(settings.cells) == 5 * (3 + 2 * 2)
    campaigns = [settings.campaign(cell) for cell in settings.cells]
    assert len({(each.budget, each.counted, each.batch_size, frozenset(each.tracked)) for each in campaigns}) == 1
    assert [each.random_seed for each in campaigns] == sorted([*range(5)] * 7)
    assert Arm("dlfuzz:weight=0") in StudySettings.build({"strategies": "deephunter"}).arms


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"criteria": []}, "No criterion"),
        ({"strategies": "fuzzgan"}, "overlay"),
        ({"mutators": []}, "No mutator"),
        ({"models": ["lenet1", "lenet6"]}, "Unknown model 'lenet6'"),
        ({"models": ["lenet1", "lenet4"], "weights": "w.pt"}, "Weights fit one model"),
        ({"repeats": 100, "criteria": [f"kmnc:{k}" for k in range(1, 101)]}, "over the limit of 20,000"),
        ({"scheduler": "carrier-pigeon://127.0.0.1:1"}, "Cannot reach a Dask scheduler"),
    ],
)
def test_an_impossible_study_is_refused(values, words):
    with pytest.raises(FuzzLensError, match=words):
        worker.check(StudySettings.build(values))


def test_a_cell_is_the_campaign_that_its_settings_describe():
    settings = StudySettings.build(
        {"models": "lenet1", "repeats": 1, "passes": 4000, "strategies": "dlfuzz", "criteria": "nbc", "workers": 1}
    )
    result = cli_json(*shlex.split(to_command(settings))[1:])
    assert open_store("latest", StudyStore).settings == settings
    cell, values = result["cells"][-1], settings.campaign(settings.cells[-1]).plain()
    run = fuzzlens.fuzz(values.pop("model"), values.pop("data"), **values)
    confirmed = run.findings.query("verdict == 'confirmed'")
    assert [cell[key] for key in ("confirmed", "failures", "seeds_broken", "passes")] == pytest.approx(
        [run.summary[key] for key in ("confirmed", "failures", "seeds_broken", "passes")], abs=2
    )
    assert cell["class_pairs"] == pytest.approx(len(confirmed.groupby(["label", "prediction"])), abs=1)
    assert cell["distance"] == pytest.approx(confirmed.change.mean(), abs=0.02)
    assert cell["nbc points gained"] == pytest.approx(100 * np.ptp(run.curves.nbc), abs=1e-3)
    assert "too few repeats" in result["verdicts"]["confirmed"]["DLFuzz"][0]
    assert "PGD attack" in cli("resume", result["run"]).stdout


def test_a_worker_with_other_weights_is_noticed():
    settings, threads = StudySettings(), torch.get_num_threads()
    with pytest.raises(RunError, match="worker's model differs"):
        run_cell(0, settings.campaign(settings.cells[0]), {"model": "other"}, None)
    torch.set_num_threads(threads)


def test_killed_or_on_a_cluster_that_loses_a_worker_the_results_are_the_same(own, dask, tmp_path):
    address, client, add_worker, _ = dask
    victim, _ = add_worker("first"), add_worker("second")
    folder, arguments = tmp_path / "own", shlex.split(to_command(own))[1:]
    command = [sys.executable, "-P", *COMMAND[1:]]

    with subprocess.Popen([*command, *arguments, "--workers", "2"], cwd=folder, stderr=subprocess.DEVNULL) as process:
        local = wait_for(list_runs)[0]
        wait_for(lambda: local.last_step() >= 3)
        children = psutil.Process(process.pid).children()
        process.kill()
    wait_for(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children))
    assert (control.status(local).state, len(children) >= 2) == (RunState.INTERRUPTED, True)
    kept = local.results()
    resumed = subprocess.run([*command, "resume", local.id, "--json"], cwd=folder, capture_output=True, timeout=200)
    assert json.loads(resumed.stdout)["state"] == "finished"
    assert local.results()[: len(kept)] == kept  # to the clock's last digit, so none was run again
    assert [result.cell for result in timeless(local.results())] == list(range(24))

    client.wait_for_workers(2, timeout=60)
    with subprocess.Popen([*command, *arguments, "--scheduler", address], stderr=subprocess.DEVNULL) as process:
        remote = wait_for(lambda: list_runs()[:-1])[0]
        wait_for(remote.last_step)
        folder.rename(tmp_path / "away")
        wait_for(lambda: all(client.processing().values()) and list((tmp_path / "first").glob("profiles/*")))
        victim.kill()
        assert remote.last_step() < 24
        assert process.wait(200) == 0
    assert timeless(remote.results()) == timeless(local.results())
    assert cli("export", remote.id, tmp_path / "cells.csv").returncode == 0
    assert len([row["unchecked"] for row in csv.DictReader((tmp_path / "cells.csv").open())]) == 24


def test_a_study_waits_for_a_gpu_worker_and_outlives_its_scheduler(dask):
    address, client, add_worker, scheduler = dask
    add_worker("plain")
    client.wait_for_workers(1, timeout=60)
    values = {"models": "lenet1", "strategies": "dlfuzz", "criteria": "nc", "repeats": 1, "passes": 500}
    store = create_run(StudySettings.build({**values, "scheduler": address, "device": "cuda"}))

    def look():
        if control.status(store).reason == "Waiting for a Dask worker with --resources GPU=1":
            assert not any(client.processing().values())
            control.pause(store)

    worker.work(store, watch=look)
    assert (control.status(store).state, store.results()) == (RunState.PAUSED, [])
    add_worker("gpu", "--resources", "GPU=1")
    client.wait_for_workers(2, timeout=60)
    for device, chosen in (("auto", "cuda"), ("cpu", "cpu")):
        pool = ClusterPool(address, device)
        assert (pool._device, pool.waiting_reason()) == (chosen, "")
        pool.close()

    store = create_run(StudySettings.build({**values, "scheduler": address, "device": "cpu", "passes": 10**9}))

    def pull_the_plug():
        if scheduler.poll() is None and any(client.processing().values()):
            scheduler.kill()
            scheduler.wait()

    with pytest.raises(RunError, match="cluster has gone"):
        worker.work(store, watch=pull_the_plug)
    assert control.status(store).state.resumable
