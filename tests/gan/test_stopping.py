"""A stopped training keeps its generator, and what a training warned of travels with the generator."""

import numpy as np
import pytest

import fuzzlens
from fuzzlens.errors import RunError
from fuzzlens.gan.scores import GeneratorScores
from fuzzlens.generators.diagnosis import diagnose
from fuzzlens.generators.job import GeneratorJob
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.generators.store import locate_generator
from fuzzlens.runs import control, worker
from fuzzlens.runs.api import run_of
from fuzzlens.runs.catalogue import create_run
from fuzzlens.runs.database import transaction
from fuzzlens.training.store import SO_FAR
from tests.gan.helpers import save_small_digits, work_until_paused


@pytest.fixture
def training(tmp_path, mnist, monkeypatch):
    monkeypatch.setattr(GeneratorJob, "commit_seconds", 0)
    data = save_small_digits(tmp_path / "few.npz", mnist, np.flatnonzero(mnist.labels < 2)[:16], side=8)
    return create_run(GeneratorSettings(data=data, learn_steps=2, steer_steps=50, device="cpu"))


def warnings_of_a_campaign_with(generator, training):
    data = training.settings.data
    run = fuzzlens.fuzz("lenet1", data, strategy="fuzzgan", generator=generator, criteria=[], guide="nc", inputs=8)
    assert run.summary["inputs"] == 8
    return " ".join(run.warnings)


def test_a_stop_keeps_the_generator_and_its_warnings_go_wherever_it_does(training, tmp_path):
    def stop_in_the_second_stage():
        if training.last_step() == 2:
            control.stop(training)

    worker.work(training, watch=stop_in_the_second_stage)
    run_of(training).export(tmp_path / "kept.safetensors")
    warnings = warnings_of_a_campaign_with(tmp_path / "kept.safetensors", training)
    assert "stopped after 3 of 52 steps" in warnings
    assert "too little data" in warnings
    assert training.state() == {}


def test_a_paused_training_gives_the_same_generator_whichever_version_stored_it(training):
    work_until_paused(training, last_step=2)
    stored = training.state(SO_FAR)[f"{SO_FAR}/file"].tobytes()
    with transaction(training.folder, write=True) as db:
        db.execute("DELETE FROM state WHERE name = ?", (SO_FAR,))  # which format 1 did not store
    run_of(training).stop()
    assert locate_generator(training.id).read_bytes() == stored


def test_a_training_that_was_stopped_before_its_first_step_says_so(training):
    control.stop(training)
    with pytest.raises(RunError, match="stopped before it had weights"):
        locate_generator(training.id)


def scores(drawn_as_asked):
    return GeneratorScores(errors=0.5, label_kept=0.5, spread=1, drawn_as_asked=drawn_as_asked)


@pytest.mark.parametrize(
    ("before_steering", "values", "advice"),
    [
        (0.1, {"learn_steps": 20}, "too few steps to learn the data: 20 steps"),
        (0.1, {"reuse": "mnist-lenet1"}, "reused generator"),
        (0.9, {"learn_steps": 20, "objective": "paper"}, "Use the bounded objective"),
        (0.9, {"learn_steps": 20}, "--keeper"),
    ],
)
def test_the_advice_names_the_stage_that_went_wrong(before_steering, values, advice):
    settings = GeneratorSettings.build(values)
    (note,) = diagnose(scores(0.1), steered=True, before_steering=scores(before_steering), settings=settings)
    assert advice in note
