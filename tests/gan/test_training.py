import signal

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from fuzzlens.errors import FuzzLensError
from fuzzlens.generators.job import GeneratorJob
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.generators.store import locate_generator
from fuzzlens.records import RunState
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import create_run, list_runs, open_store
from tests import forks
from tests.gan.helpers import module_home, run_command_until_killed, save_small_digits, work_until_paused
from tests.helpers import cli, cli_json, fuzz, noise_images


def settings(**values):
    defaults = {"data": "mnist:test", "learn_steps": 3, "steer_steps": 8, "device": "cpu"}
    return GeneratorSettings.build(defaults | values)


def train(**values):
    store = create_run(settings(**values))
    worker.work(store)
    return store


@pytest.fixture(scope="module")
def few_digits(tmp_path_factory, mnist):
    """Forty tiny images of three classes."""
    rows = np.flatnonzero(mnist.labels < 3)[:40]
    return save_small_digits(tmp_path_factory.mktemp("data") / "few.npz", mnist, rows, side=8)


@pytest.fixture(scope="module")
def short_training(tmp_path_factory, few_digits):
    with module_home(tmp_path_factory):
        return train(data=few_digits)


@pytest.mark.slow
def test_a_training_paused_in_each_stage_ends_with_the_same_weights(few_digits, short_training, monkeypatch):
    monkeypatch.setattr(GeneratorJob, "commit_seconds", 0)
    store = create_run(settings(data=few_digits))
    for step in (2, 3, 7):  # within the first stage, between the two, and within the second
        work_until_paused(store, step)
        assert control.status(store).state == RunState.PAUSED
        assert store.last_step() == step
        assert store.last_point()["remaining"] > 0
        with pytest.raises(FuzzLensError, match="has not finished"):
            locate_generator(store.id)
        control.requeue(store)
    worker.work(store)
    torch.testing.assert_close(load_file(store.product), load_file(short_training.product), atol=0, rtol=0)
    assert store.frame_steps() == [1, 3, 4, 11]
    assert store.state() == {}
    assert open_store("latest").id == store.id


def test_too_little_data_and_a_failed_generator_are_said_plainly(short_training):
    warnings = " ".join(short_training.warnings())
    assert "too little data" in warnings
    assert "ignores its label" in warnings


@pytest.mark.slow
def test_a_killed_training_resumes_and_its_generator_fuzzes_another_model(tmp_path):
    command = "generator train --model lenet5 --reuse mnist-lenet1 --steer-steps 20 --lambda1 3 --layer logits=1 --pose"
    process = forks.fork(run_command_until_killed, command.split(), 2)
    process.join()
    assert process.exitcode == -signal.SIGKILL
    (store,) = list_runs()
    assert control.status(store).state == RunState.INTERRUPTED
    assert store.last_step() == 2

    result = cli_json("resume", store.id)
    assert result["state"] == "finished"
    assert result["steps"] == 20
    assert result["warnings"] == []
    assert result["report"]["errors"] > 0.1
    assert result["report"]["drawn_as_asked"] > 0.9
    assert cli_json("generator", "list")["generators"][-1]["generator"] == store.id

    exported = tmp_path / "mine.safetensors"
    assert cli("export", store.id, exported).returncode == 0
    assert "File exists" in cli("export", store.id, exported).stderr
    by_file = fuzz(strategy="fuzzgan", generator=exported, criteria=[], inputs=300)
    by_id = fuzz(strategy="fuzzgan", generator="latest", criteria=[], inputs=300)
    assert by_id.settings.generator == store.id
    assert by_id.summary["confirmed"] > 20
    assert by_file.summary["confirmed"] == by_id.summary["confirmed"]


@pytest.mark.slow
def test_the_first_stage_learns_recognisable_digits(tmp_path, mnist):
    data = save_small_digits(tmp_path / "small.npz", mnist, slice(2000), side=14)
    store = train(data=data, learn_steps=100, steer_steps=1, random_seed=1)
    scores = {point["step"]: point["vitals"] for point in store.points() if "vitals" in point}
    assert scores[1]["drawn_as_asked"] < 0.2
    assert scores[100]["drawn_as_asked"] > 0.7
    assert scores[100]["spread"] > 0.15  # one image per class would score 0


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"data": "large.npz"}, "65×65.*at most 64×64"),
        ({"data": "unlabelled.npz"}, "no labels"),
        ({"reuse": "mnist-lenet1"}, "learnt mnist:train"),
        ({"reuse": "mnist-lenet1", "steer_steps": 0}, "nothing to train"),
        ({"reuse": "mnist-lenet1", "data": "mnist:train", "architecture": "photo"}, "has small networks"),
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
