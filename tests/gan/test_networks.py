import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from fuzzlens.errors import ModelError
from fuzzlens.gan.generator_file import GeneratorFile
from fuzzlens.gan.learning import Learning, RealImages, draw_noise
from fuzzlens.gan.networks import Generator, ImageSpec, Residual, place
from fuzzlens.gan.steering import Steering
from fuzzlens.models.pixels import to_device
from fuzzlens.runs import locate_generator
from fuzzlens.settings.generator import Objective
from tests.campaign.test_devices import META, OneDevice
from tests.helpers import CPU, classifier, noise_images

RNG = np.random.default_rng


@pytest.fixture(scope="module")
def bundle():
    return GeneratorFile.load(locate_generator("mnist-lenet1"), CPU)


@pytest.mark.parametrize("shape", [(28, 28, 1), (32, 32, 3), (5, 30, 3), (64, 64, 3), (33, 50, 1)])
def test_the_networks_size_themselves_to_the_data(shape):
    canvas, real = ImageSpec(*shape, 3), RealImages(to_device(noise_images(6, shape), CPU), np.arange(6) % 3)
    assert all(loss.isfinite() for loss in Learning(canvas, real).step(RNG(0), 0, 1).values())
    generator = Generator(canvas, (4, 7)).eval()
    images = generator(draw_noise(RNG(0), 3, CPU), torch.arange(3), np.array([10, 0, 4]))
    assert images.shape == (3, shape[2], *shape[:2])
    assert any(isinstance(part, Residual) for part in generator.modules()) == (max(shape) > 32)


def test_an_image_depends_on_its_own_noise_class_and_neuron_alone(bundle):
    noise, labels, neurons = draw_noise(RNG(0), 6, CPU), torch.arange(6), np.array([51, 0, 20, 3, 40, 9])
    together = bundle.steered(noise, labels, neurons)
    alone = torch.cat([bundle.steered(noise[i : i + 1], labels[i : i + 1], neurons[i : i + 1]) for i in range(6)])
    torch.testing.assert_close(together, alone, atol=1e-3, rtol=0)
    assert (together - bundle.steered(noise, labels, neurons[::-1].copy())).abs().amax((1, 2, 3)).min() > 0.3


def test_a_neutral_pose_changes_nothing():
    x = torch.rand(2, 3, 9, 12)
    torch.testing.assert_close(place(x, torch.zeros(2, 6)), x)


def steering(bundle, lenet1, mnist, **objective):
    real = RealImages(to_device(mnist.images[:500], lenet1.device), mnist.labels[:500])
    return Steering(bundle.plain, bundle.critic, bundle.keeper, lenet1, real, Objective.build(objective))


def test_transformers_are_trained_in_turn_each_with_its_own_lambda(bundle, mnist):
    lenet1 = classifier("lenet1", mnist.images, "fuzzgan")
    stage, first_stage = (
        steering(bundle, lenet1, mnist, layers="pool1=0"),
        bundle.plain.reconstructor.body[0].weight.clone(),
    )
    for step in range(3):
        losses = stage.step(RNG(step), step, 100)
        moved = [bool(each.expand.weight.any()) for each in stage.generator.transformers]
        assert moved == [layer <= step for layer in range(6)]
        assert (losses["neuron"] == 0) == (step == 1)
    assert torch.equal(bundle.plain.reconstructor.body[0].weight, first_stage)
    assert all(weight.grad is None for weight in lenet1.network.module.parameters())


def test_the_papers_error_term_is_unbounded_and_ours_is_not(bundle, mnist):
    lenet1 = classifier("lenet1", mnist.images, "fuzzgan")
    least = {}
    for kind in ("paper", "bounded"):
        stage = steering(bundle, lenet1, mnist, kind=kind, error=20)
        least[kind] = min(stage.step(RNG(step), step, 1000)["error"].item() for step in range(36))
    assert least["paper"] < -10 < 0 <= least["bounded"]


def test_both_stages_stay_on_their_device_and_never_read_it(mnist):
    lenet1 = classifier("lenet1", mnist.images, "fuzzgan")
    lenet1.device = META
    lenet1.network.module.to(META)
    real = RealImages(to_device(mnist.images[:9], META), mnist.labels[:9])
    first = Learning(ImageSpec(28, 28, 1, 10), real)
    second = Steering(first.generator, first.critic, first.keeper, lenet1, real, Objective())
    for stage in (first, second):
        for optimiser in stage.optimisers.values():
            optimiser.step = lambda: None  # Adam counts its steps in a tensor that it reads
        with OneDevice():
            assert {loss.device for loss in stage.step(RNG(0), 0, 1).values()} == {META}


def test_foreign_damaged_and_newer_files_are_refused(tmp_path):
    path, good = tmp_path / "g.safetensors", locate_generator("mnist-lenet1")
    save_file({"weight": torch.zeros(1)}, path)
    with pytest.raises(ModelError, match="not a FuzzLens generator"):
        GeneratorFile.load(path, CPU)
    path.write_bytes(good.read_bytes()[:100_000])
    with pytest.raises(ModelError, match="not a FuzzLens generator"):
        GeneratorFile.load(path, CPU)
    save_file(load_file(good), path, {"fuzzlens": '{"format": 9}'})
    with pytest.raises(ModelError, match=r"format 9\. Upgrade"):
        GeneratorFile.load(path, CPU)
