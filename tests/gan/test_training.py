import json
import subprocess

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from fuzzlens import worker
from fuzzlens.errors import FuzzLensError
from fuzzlens.presentation import job_summary
from fuzzlens.records import RunState
from fuzzlens.runs import control, create_run, list_runs, locate_generator, open_store
from fuzzlens.settings.generator import GeneratorSettings
from fuzzlens.training.generator import GeneratorTraining
from tests.helpers import COMMAND, cli, cli_json, fuzz, noise_images, wait_for


def settings(**values):
    return GeneratorSettings.build(
        {"data": "mnist:test", "learn_steps": 3, "steer_steps": 3, "device": "cpu", **values}
    )


def train(**values):
    store = create_run(settings(**values))
    worker.work(store)
    return store


def assert_same_weights(one, other):
    torch.testing.assert_close(load_file(one.product), load_file(other.product), atol=0, rtol=0)


def test_a_training_paused_in_each_stage_ends_with_the_same_weights(monkeypatch):
    monkeypatch.setattr(GeneratorTraining, "commit_seconds", 0)
    store = create_run(settings(steer_steps=8))
    for stop in (1, 2, 6):
        worker.work(store, watch=lambda stop=stop: store.last_step() == stop and control.pause(store))
        assert (control.status(store).state, store.last_step()) == (RunState.PAUSED, stop + 1)
        assert store.last_point()["remaining"] > 0
        with pytest.raises(FuzzLensError, match="has not finished"):
            locate_generator(store.id)
        control.requeue(store)
    worker.work(store)
    assert_same_weights(store, train(steer_steps=8))
    assert (store.frame_steps(), store.state()) == ([1, 3, 4, 11], {})


def test_a_killed_training_resumes_and_its_generator_fuzzes_another_model(tmp_path):
    arguments = ["--model", "lenet5", "--reuse", "mnist-lenet1", "--steer-steps", "100", "--layer", "logits=1"]
    with subprocess.Popen([*COMMAND, "generator", "train", *arguments], stderr=subprocess.DEVNULL) as process:
        store = wait_for(list_runs)[0]
        wait_for(store.last_step)
        process.kill()
    assert control.status(store).state == RunState.INTERRUPTED
    result = cli_json("resume", store.id)
    assert (result["state"], result["steps"], result["warnings"]) == ("finished", 100, [])
    assert result["report"]["errors"] > 0.1
    assert result["report"]["drawn_as_asked"] > 0.9
    assert json.loads(cli("generator", "list", "--json").stdout)["generators"][-1]["generator"] == store.id
    assert cli("export", store.id, tmp_path / "mine.safetensors").returncode == 0
    assert "File exists" in cli("export", store.id, tmp_path / "mine.safetensors").stderr
    by_file, by_id = (
        fuzz(strategy="fuzzgan", generator=each, inputs=300) for each in (tmp_path / "mine.safetensors", "latest")
    )
    assert by_id.settings.generator == store.id
    assert by_file.summary["confirmed"] == by_id.summary["confirmed"] > 20


def test_the_first_stage_learns_recognisable_digits():
    looks = [point["vitals"] for point in train(learn_steps=200, steer_steps=1).points() if "vitals" in point]
    assert looks[0]["drawn_as_asked"] < 0.2 < 0.7 < looks[-2]["drawn_as_asked"]
    assert looks[-2]["spread"] > 0.15  # one image per class would score 0


def test_too_little_data_and_a_failed_generator_are_said_plainly(tmp_path, mnist):
    np.savez(tmp_path / "few.npz", images=mnist.images[:40], labels=mnist.labels[:40])
    store = train(data=str(tmp_path / "few.npz"))
    said = " ".join(job_summary.warnings(store))
    assert "too little data" in said
    assert "ignores its label" in said
    assert open_store("latest").id == store.id


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"data": "large.npz"}, "65×65.*at most 64×64"),
        ({"data": "unlabelled.npz"}, "no labels"),
        ({"reuse": "mnist-lenet1"}, "learnt mnist:train"),
        ({"reuse": "nothing"}, "Unknown generator 'nothing'"),
        ({"objective": {"layers": "relu9=1"}}, "Unknown layer 'relu9'"),
        ({"objective": {"layers": "relu1"}}, "relu1=4"),
        ({"objective": "wild"}, "objective kind = 'wild'"),
    ],
)
def test_an_impossible_training_is_refused(tmp_path, monkeypatch, values, words):
    monkeypatch.chdir(tmp_path)
    np.savez("large.npz", images=noise_images(8, (65, 65, 1)), labels=np.arange(8))
    np.savez("unlabelled.npz", images=noise_images(8, (28, 28, 1)))
    with pytest.raises(FuzzLensError, match=words):
        worker.check(settings(**values))
