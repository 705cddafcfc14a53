"""The networks that draw photographs, and their training."""

import numpy as np
import pytest
import torch
from numpy.random import default_rng
from safetensors.torch import load_file

from fuzzlens.gan import photo_learning, recorded_step
from fuzzlens.gan.augmentation import augment, draw_augmentations
from fuzzlens.gan.generator_file import GeneratorFile
from fuzzlens.gan.image_spec import ImageSpec
from fuzzlens.gan.learning import RealImages
from fuzzlens.gan.networks import Generator
from fuzzlens.generators.job import GeneratorJob
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.models.pixels import to_device
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import create_run, open_store
from tests.gan.helpers import work_until_paused
from tests.helpers import CPU, noise_images


@pytest.fixture
def tiny(tmp_path):
    """The settings of a training on twelve tiny colour images."""
    np.savez(tmp_path / "tiny.npz", images=noise_images(12, (6, 11, 3)), labels=np.arange(12) % 2)
    return {"model": "cifar10-cnn", "data": str(tmp_path / "tiny.npz"), "referee": "none", "device": "cpu"}


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(photo_learning, "_GAN_BATCHES", {"photo": 4, "deep": 4})


def test_a_pose_leaves_no_black_corner_on_photographs():
    generator = Generator(ImageSpec(32, 32, 3, 10, "photo", "reflect"), widths=(4,)).eval()
    images = generator(3 * torch.randn(8, 64), torch.arange(8), np.zeros(8, int))
    assert images.min() > 0.1  # an untrained generator draws grey


@pytest.mark.parametrize(("height", "width"), [(32, 32), (5, 30), (64, 64), (33, 50)])
def test_deep_networks_size_themselves_to_the_data(height, width, small_batches):
    image_spec = ImageSpec(height, width, 3, classes=3, architecture="deep")
    real = RealImages(to_device(noise_images(6, image_spec.shape), CPU), np.arange(6) % 3)
    learning = photo_learning.PhotoLearning(image_spec, real)
    assert all(loss.isfinite() for loss in learning.step(default_rng(0), 0, 1).values())
    assert learning.generator(torch.randn(2, image_spec.noise), torch.arange(2)).shape == (2, 3, height, width)


def test_augmentation_moves_whole_pixels_and_passes_gradients():
    pixels = torch.rand(1, 3, 16, 32)
    amounts = torch.tensor([[0, 0, 0, 0.7, -1, 1, 1]])  # 2.8 pixels across and 2 up, with the cut-out off the image
    torch.testing.assert_close(augment(pixels, amounts)[..., 2:, :-3], pixels[..., :-2, 3:], atol=1e-5, rtol=0)

    many = torch.rand(50, 3, 16, 16, requires_grad=True)
    augmented = augment(many, draw_augmentations(default_rng(0), 50, CPU))
    assert 0.03 < (augmented == 0.5).float().mean() < 0.16
    assert torch.autograd.grad(augmented.sum(), many)[0].flatten(1).any(1).all()


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["photo", "deep"])
def test_a_generator_of_any_size_resumes_to_the_same_weights(architecture, tiny, small_batches, monkeypatch):
    monkeypatch.setattr("fuzzlens.generators.job._PHOTO_COMMIT_SECONDS", 0)
    monkeypatch.setattr(photo_learning, "_CLASSIFIER_SHARE", 0.4)
    settings = GeneratorSettings.build(tiny | {"architecture": architecture, "learn_steps": 3, "steer_steps": 1})
    whole = create_run(settings)
    worker.work(whole)
    paused = create_run(settings)
    work_until_paused(paused, 2)
    control.requeue(paused)
    worker.work(paused)
    torch.testing.assert_close(load_file(paused.product), load_file(whole.product), atol=0, rtol=0)
    assert GeneratorFile.load(whole.product, CPU).metadata.canvas == ImageSpec(6, 11, 3, 10, architecture, "reflect")


def test_the_defaults_follow_the_data_and_are_stored_with_the_run(tiny):
    def steps(**values):
        settled = GeneratorJob(GeneratorSettings.build(values)).settings
        return settled.architecture, settled.learn_steps, settled.steer_steps

    assert steps(data="mnist:test", device="cpu") == ("small", 3000, 1500)
    assert steps(**tiny) == ("photo", 35_000, 0)
    assert steps(**tiny, pose=True) == ("photo", 35_000, 1500)

    store = create_run(GeneratorSettings.build(tiny | {"learn_steps": 1}))
    worker.work(store)
    stored = open_store(store.id).settings
    assert (stored.architecture, stored.steer_steps) == ("photo", 0)
    assert stored.precision != "auto"
    assert not any(name.startswith("steered.reconstructor") for name in load_file(store.product))
    file = GeneratorFile.load(store.product, CPU)
    torch.testing.assert_close(file.steered.reconstructor.state_dict(), file.plain.reconstructor.state_dict())


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_replayed_steps_train_as_ordinary_ones_do(monkeypatch):
    def losses_of_a_training():
        torch.manual_seed(0)
        image_spec = ImageSpec(16, 16, 3, classes=3, architecture="photo")
        real = RealImages(to_device(noise_images(60, image_spec.shape), torch.device("cuda")), np.arange(60) % 3)
        learning = photo_learning.PhotoLearning(image_spec, real)
        steps = [*range(7), *range(200, 207)]  # of the classifier, and of the GAN
        return [sum(learning.step(default_rng(step), step, 1000).values()).item() for step in steps]

    monkeypatch.setattr(photo_learning, "_GENERATOR_RATE", 1e-5)  # at the usual rates, rounding errors soon grow
    monkeypatch.setattr(photo_learning, "_CRITIC_RATE", 1e-5)
    replayed = losses_of_a_training()
    monkeypatch.setattr(recorded_step, "_WARM_UPS", 100)
    assert replayed == pytest.approx(losses_of_a_training(), abs=0.03)
    assert len(set(replayed)) == len(replayed)
