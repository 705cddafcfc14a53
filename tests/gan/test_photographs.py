"""The networks that draw photographs, and their training."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from fuzzlens import fuzz
from fuzzlens.gan import photo_learning
from fuzzlens.gan.generator_file import GeneratorFile
from fuzzlens.gan.image_spec import ImageSpec
from fuzzlens.gan.networks import Generator
from fuzzlens.generators.job import GeneratorJob
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import create_run, open_store
from tests.gan.helpers import training_on, work_until_paused
from tests.helpers import CPU
from tests.runs.helpers import connect


@pytest.fixture
def tiny(tmp_path):
    return training_on(tmp_path, (6, 11, 3))


def test_a_pose_leaves_no_black_corner_on_photographs():
    generator = Generator(ImageSpec(32, 32, 3, 10, "photo", "reflect"), widths=(4,)).eval()
    images = generator(3 * torch.randn(8, 64), torch.arange(8), np.zeros(8, int))
    assert images.min() > 0.1  # an untrained generator draws grey


@pytest.mark.slow
def test_a_generator_of_any_size_resumes_to_the_same_weights(tiny, monkeypatch):
    monkeypatch.setattr("fuzzlens.generators.job._PHOTO_COMMIT_SECONDS", 0)
    monkeypatch.setattr(photo_learning, "_CLASSIFIER_SHARE", 0.4)
    settings = GeneratorSettings.build(tiny | {"learn_steps": 3, "steer_steps": 1})
    whole = create_run(settings)
    worker.work(whole)
    paused = create_run(settings)
    work_until_paused(paused, 2)
    control.requeue(paused)
    worker.work(paused)
    torch.testing.assert_close(load_file(paused.product), load_file(whole.product), atol=0, rtol=0)
    assert GeneratorFile.load(whole.product, CPU).metadata.canvas == ImageSpec(6, 11, 3, 10, "photo", "reflect")


def test_a_generator_is_not_scored_before_its_own_training_begins(tiny, monkeypatch):
    monkeypatch.setattr(photo_learning, "_CLASSIFIER_SHARE", 0.5)
    store = create_run(GeneratorSettings.build(tiny | {"learn_steps": 4}))
    worker.work(store)
    assert [point["step"] for point in store.points() if "vitals" in point] == store.frame_steps() == [3, 4]


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(64, 64, 3), (20, 33, 3)])
def test_larger_photographs_get_larger_networks_that_a_campaign_refines(shape, tmp_path):
    values = training_on(tmp_path, shape)
    store = create_run(GeneratorSettings.build(values | {"learn_steps": 2}))
    worker.work(store)
    assert GeneratorFile.load(store.product, CPU).metadata.canvas == ImageSpec(*shape, 10, "large-photo", "reflect")

    drawing = {"strategy": "fuzzgan:refine=1", "generator": store.id, "referee": "none", "inputs": 4}
    run = fuzz(values["model"], values["data"], guide="nc", criteria=[], **drawing)
    assert run.images.shape[1:] == shape
    assert run.summary["passes"] == 4 * 5
    from_training = [fact.text for fact in run.tested if fact.topic == "Training"]
    assert any("too little data" in text for text in from_training)
    assert not any("no referee" in text for text in from_training)


@pytest.mark.slow
def test_a_training_of_format_3_resumes_with_the_networks_that_auto_meant_then(tmp_path, monkeypatch):
    monkeypatch.setattr("fuzzlens.generators.job._PHOTO_COMMIT_SECONDS", 0)
    values = training_on(tmp_path, (8, 40, 3)) | {"learn_steps": 2, "architecture": "photo"}
    store = create_run(GeneratorSettings.build(values))
    work_until_paused(store, 1)
    store.set_meta(settings=store.meta("settings") | {"architecture": "auto"})
    with connect(store) as db:
        db.execute("PRAGMA user_version = 3")

    reopened = open_store(store.id)
    control.requeue(reopened)
    worker.work(reopened)
    assert GeneratorFile.load(reopened.product, CPU).metadata.canvas.architecture == "photo"


def test_the_defaults_follow_the_data_and_are_stored_with_the_run(tiny):
    def steps(**values):
        settled = GeneratorJob(GeneratorSettings.build(values)).settings
        return settled.architecture, settled.learn_steps, settled.steer_steps

    assert steps(data="mnist:test", device="cpu") == ("small", 3000, 1500)
    assert steps(**tiny) == ("photo", 35_000, 0)
    assert steps(**tiny, pose=True) == ("photo", 35_000, 1500)
    assert steps(**tiny, architecture="large-photo", polish_steps=0) == ("large-photo", 10_000, 0)

    store = create_run(GeneratorSettings.build(tiny | {"learn_steps": 1}))
    worker.work(store)
    stored = open_store(store.id).settings
    assert (stored.architecture, stored.steer_steps) == ("photo", 0)
    assert stored.precision != "auto"
    assert not any(name.startswith("steered.reconstructor") for name in load_file(store.product))
    file = GeneratorFile.load(store.product, CPU)
    torch.testing.assert_close(file.steered.reconstructor.state_dict(), file.plain.reconstructor.state_dict())
