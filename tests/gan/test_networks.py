import numpy as np
import pytest
import torch
from numpy.random import default_rng
from safetensors.torch import load_file, save_file

from fuzzlens.errors import ModelError
from fuzzlens.gan import learning
from fuzzlens.gan.generator_file import GeneratorFile
from fuzzlens.gan.image_spec import ImageSpec
from fuzzlens.gan.learning import Learning, RealImages, draw_noise
from fuzzlens.gan.networks import Generator, Residual, place
from fuzzlens.gan.objective import Objective
from fuzzlens.gan.steering import Steering
from fuzzlens.generators.store import locate_generator
from fuzzlens.models import load_network
from fuzzlens.models.pixels import to_device
from tests.campaign.test_devices import META, OneDevice
from tests.helpers import CPU, classifier, noise_images


@pytest.fixture(scope="module")
def bundled():
    return GeneratorFile.load(locate_generator("mnist-lenet1"), CPU)


@pytest.fixture
def lenet1(mnist):
    return classifier("lenet1", mnist.images, "fuzzgan")


@pytest.fixture
def steer(bundled, mnist):
    """Makes the second stage of training, for a model and an objective, from the bundled generator's first."""
    real = RealImages(to_device(mnist.images[:500], CPU), mnist.labels[:500])

    def make(model, **objective):
        return Steering(bundled.plain, bundled.critic, bundled.keeper, model, real, Objective.build(objective))

    return make


@pytest.mark.parametrize(
    ("height", "width", "channels"), [(28, 28, 1), (32, 32, 3), (5, 30, 3), (64, 64, 3), (33, 50, 1)]
)
def test_the_networks_size_themselves_to_the_data(height, width, channels, monkeypatch):
    monkeypatch.setattr(learning, "BATCH", 4)
    image_spec = ImageSpec(height, width, channels, classes=3)
    real = RealImages(to_device(noise_images(6, image_spec.shape), CPU), np.arange(6) % 3)
    losses = Learning(image_spec, real).step(default_rng(0), 0, 1)
    assert all(loss.isfinite() for loss in losses.values())

    generator = Generator(image_spec, widths=(4, 7)).eval()
    images = generator(draw_noise(default_rng(0), 3, CPU), torch.arange(3), np.array([10, 0, 4]))
    assert images.shape == (3, channels, height, width)
    has_residual_blocks = any(isinstance(module, Residual) for module in generator.modules())
    assert has_residual_blocks == (max(height, width) > 32)


def test_an_image_depends_on_its_own_noise_class_and_neuron_alone(bundled):
    noise = draw_noise(default_rng(0), 6, CPU)
    labels = torch.arange(6)
    neurons = np.array([51, 0, 20, 3, 40, 9])
    together = bundled.steered(noise, labels, neurons)
    alone = torch.cat([bundled.steered(noise[[row]], labels[[row]], neurons[[row]]) for row in range(6)])
    torch.testing.assert_close(together, alone, atol=1e-3, rtol=0)

    aimed_elsewhere = bundled.steered(noise, labels, neurons[::-1].copy())
    largest_changes = (together - aimed_elsewhere).abs().amax((1, 2, 3))
    assert largest_changes.min() > 0.3


def test_a_neutral_pose_changes_nothing():
    images = torch.rand(2, 3, 9, 12)
    torch.testing.assert_close(place(images, torch.zeros(2, 6)), images)


def test_transformers_are_trained_in_turn_each_with_its_own_lambda(bundled, steer, lenet1):
    first_stage_weight = bundled.plain.reconstructor.body[0].weight.clone()
    stage = steer(lenet1, layers="pool1=0")
    for step in range(3):
        losses = stage.step(default_rng(step), step, 100)
        trained = [bool(transformer.expand.weight.any()) for transformer in stage.generator.transformers]
        assert trained == [layer <= step for layer in range(6)]
        if lenet1.layers[step].name == "pool1":
            assert losses["neuron"] == 0
        else:
            assert losses["neuron"] > 0
    assert lenet1.layers[1].name == "pool1"
    assert torch.equal(bundled.plain.reconstructor.body[0].weight, first_stage_weight)
    assert all(weight.grad is None for weight in lenet1.network.module.parameters())


def test_only_the_papers_error_term_goes_on_rewarding_a_model_that_is_wrong_already(steer, mnist):
    def error_term(kind, logit_factor):
        module = load_network("lenet1").module
        module.fc1.weight.data *= logit_factor
        module.fc1.bias.data *= logit_factor
        stage = steer(classifier(module, mnist.images, "fuzzgan"), kind=kind, error=1)
        return stage.step(default_rng(0), 0, 1)["error"].item()

    # With its logits negated, the model is wrong about every image.
    wrong = error_term("paper", logit_factor=-1)
    assert wrong < -10
    assert error_term("paper", logit_factor=-10) < 5 * wrong
    assert error_term("bounded", logit_factor=-1) == 0
    assert error_term("bounded", logit_factor=1) > 0


@pytest.mark.slow
def test_training_drives_the_papers_error_term_far_below_zero(steer, lenet1):
    stage = steer(lenet1, kind="paper", error=20)
    error_terms = (stage.step(default_rng(step), step, 1000)["error"] for step in range(36))
    assert any(term < -10 for term in error_terms)


def test_both_stages_stay_on_their_device_and_never_read_it(lenet1, mnist):
    lenet1.device = META
    lenet1.network.module.to(META)
    real = RealImages(to_device(mnist.images[:9], META), mnist.labels[:9])
    first = Learning(ImageSpec(height=28, width=28, channels=1, classes=10), real)
    second = Steering(first.generator, first.critic, first.keeper, lenet1, real, Objective())
    for stage in (first, second):
        for optimiser in stage.optimisers.values():
            optimiser.step = lambda: None  # Adam counts its steps in a tensor that it reads
        with OneDevice():
            losses = stage.step(default_rng(0), 0, 1)
        assert {loss.device for loss in losses.values()} == {META}


def test_foreign_damaged_and_newer_files_are_refused(tmp_path):
    good = locate_generator("mnist-lenet1")
    bad = tmp_path / "bad.safetensors"
    save_file({"weight": torch.zeros(1)}, bad)
    with pytest.raises(ModelError, match="not a FuzzLens generator"):
        GeneratorFile.load(bad, CPU)
    bad.write_bytes(good.read_bytes()[:100_000])
    with pytest.raises(ModelError, match="not a FuzzLens generator"):
        GeneratorFile.load(bad, CPU)
    save_file(load_file(good), bad, {"fuzzlens": '{"format": 9}'})
    with pytest.raises(ModelError, match=r"format 9\. Upgrade"):
        GeneratorFile.load(bad, CPU)
