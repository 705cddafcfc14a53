"""Polishing a generator of photographs against a pretrained network's features."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from fuzzlens.errors import ModelError, SettingsError
from fuzzlens.gan import polishing
from fuzzlens.gan.image_spec import ImageSpec
from fuzzlens.gan.learning import RealImages
from fuzzlens.gan.photo_learning import PhotoLearning
from fuzzlens.generators.job import GeneratorJob
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.models.hubs import from_timm
from fuzzlens.models.pixels import to_device
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import create_run
from fuzzlens.training.job import seeded
from tests.gan.helpers import training_on, work_until_paused
from tests.helpers import CPU, noise_images


@pytest.fixture
def untrained_resnet(monkeypatch):
    """The real architecture with no download, and few images for it to standardise on."""
    monkeypatch.setattr(polishing, "from_timm", lambda source, pretrained: from_timm(source, pretrained=False))
    monkeypatch.setattr(polishing, "_STANDARD_IMAGES", 4)
    monkeypatch.setattr(polishing, "_BATCH", 4)


@pytest.mark.parametrize(
    ("values", "architecture", "steps"),
    [
        ({}, "large-photo", 5000),
        ({"learn_steps": 40_000}, "large-photo", 5000),
        ({"learn_steps": 500}, "large-photo", 0),
        ({"reuse": "latest"}, "large-photo", 0),
        ({}, "photo", 0),
        ({"polish_steps": 7}, "photo", 7),
        ({}, "small", 0),
    ],
)
def test_by_default_only_large_networks_that_have_learnt_the_data_are_polished(values, architecture, steps):
    assert GeneratorSettings.build(values).settled(architecture, "float32").polish_steps == steps


@pytest.mark.parametrize(("values", "architecture"), [({}, "small"), ({"reuse": "cifar10-photos"}, "photo")])
def test_networks_that_cannot_be_polished_are_refused(values, architecture):
    with pytest.raises(SettingsError, match="--polish-steps"):
        GeneratorSettings.build(values | {"polish_steps": 1}).settled(architecture, "float32")


def test_a_failed_download_is_reported_before_any_training(tmp_path, offline):
    with pytest.raises(ModelError, match=r"Cannot download timm:resnet18.*--polish-steps 0"):
        GeneratorJob(GeneratorSettings.build(training_on(tmp_path, (8, 40, 3))))


@pytest.mark.parametrize("channels", [1, 3])
def test_the_second_discriminator_moves_the_generator_once_it_has_warmed_up(channels, untrained_resnet, monkeypatch):
    def polished(step, weight):
        monkeypatch.setattr(polishing, "_WEIGHT", weight)
        real = RealImages(to_device(noise_images(8, (8, 8, channels)), CPU), np.arange(8) % 2)
        with seeded(0):
            first = PhotoLearning(ImageSpec(8, 8, channels, 2, "photo"), real)
            stage = polishing.Polishing(first, polishing.open_pretrained())
        stage.step(np.random.default_rng(0), step, steps=1000)
        return stage.generator.reconstructor.pixels.weight

    assert torch.equal(polished(step=0, weight=0.5), polished(step=0, weight=0))
    assert not torch.equal(polished(step=200, weight=0.5), polished(step=200, weight=0))


@pytest.mark.slow
def test_a_training_paused_while_it_polishes_resumes_to_the_same_weights(tmp_path, untrained_resnet, monkeypatch):
    monkeypatch.setattr("fuzzlens.generators.job._PHOTO_COMMIT_SECONDS", 0)
    monkeypatch.setattr(polishing, "_WARM_UP_STEPS", 1)
    settings = GeneratorSettings.build(training_on(tmp_path, (6, 11, 3)) | {"learn_steps": 1, "polish_steps": 3})
    whole = create_run(settings)
    worker.work(whole)
    paused = create_run(settings)
    for last_step in (1, 3):
        work_until_paused(paused, last_step)
        assert paused.last_step() == last_step
        control.requeue(paused)
    worker.work(paused)
    torch.testing.assert_close(load_file(paused.product), load_file(whole.product), atol=0, rtol=0)
