"""What holds for every condition, at every size."""

from itertools import pairwise
from typing import Annotated

import numpy as np
import pytest
import torch
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from PIL import Image

from benchmarks.condition_samples import bundled_photos
from fuzzlens.data import load_data
from fuzzlens.errors import SettingsError
from fuzzlens.models.pixels import to_bytes, to_device, to_unit
from fuzzlens.mutators import Mutator, Target, apply_condition, build_mutator
from fuzzlens.settings.conditions import COMMON_CORRUPTIONS, CONDITIONS, GRADED_WARPS, strength_text
from fuzzlens.settings.mutators import MUTATOR_GROUPS, MutatorSettings, mutators_of
from fuzzlens.settings.numbers import Draw, Range
from tests.helpers import CPU, noise_images

GRADED = (*CONDITIONS, *GRADED_WARPS)
DIGIT = (28, 28, 1)
SMALL = (32, 32, 3)
LARGE = (224, 224, 3)


def difference(one, other):
    """The mean absolute difference of each pair of uint8 images, in grey levels."""
    return (one.float() - other).abs().mean((1, 2, 3))


@pytest.fixture(scope="module")
def digits(mnist):
    return to_device(mnist.images[:150], CPU)


@pytest.fixture(scope="module")
def small_photos():
    return to_device(load_data("cifar10:test").images[:6], CPU)


def test_the_listed_conditions_are_the_registered_ones():
    assert [mutator.name for mutator in mutators_of("condition")] == list(CONDITIONS)
    assert np.mean(list(COMMON_CORRUPTIONS.values())) == pytest.approx(0.788, abs=0.001)


def test_every_built_in_mutator_has_a_group():
    built_in = [member for member in MutatorSettings.members.values() if member.__module__.startswith("fuzzlens")]
    assert {member.group for member in built_in} == set(MUTATOR_GROUPS) - {MutatorSettings.group}


@pytest.mark.parametrize("name", GRADED)
@pytest.mark.parametrize("shape", [DIGIT, SMALL, (1, 1, 1), (2, 9, 3), (70, 41, 3)])
def test_an_image_is_changed_alike_in_any_batch_and_not_at_severity_zero(name, shape):
    images = to_device(noise_images(5, shape), CPU)
    originals = images.clone()
    severities = [5, 0, 2.37, 1, 0.4]
    keys = [7, 2**40, 512_345, -1, 0]
    together = apply_condition(name, images, severities, keys, "reflect")
    assert together.shape == images.shape
    assert torch.equal(images, originals)
    assert torch.equal(together[1], images[1])
    for row in range(len(images)):
        alone = apply_condition(name, images[row][None], severities[row], keys[row], "reflect")
        assert torch.equal(alone[0], together[row])


@settings(max_examples=60)
@given(
    name=st.sampled_from(CONDITIONS),
    shape=st.sampled_from([(1, 1, 3), (1, 40, 1), (3, 2, 1), (33, 33, 1), (70, 41, 3)]),
    severity=st.floats(0, 5),
    level=st.sampled_from([0, 0.5, 1]),
)
def test_plain_images_stay_finite_and_are_not_written_to(name, shape, severity, level):
    height, width, channels = shape
    pixels = torch.full((2, channels, height, width), float(level))
    mutator = build_mutator(MutatorSettings.parse({"name": name, "severity": severity}))
    changed = mutator(pixels, mutator.draw(2, np.random.default_rng(0)), Target(None, None))
    assert changed.isfinite().all()
    assert (pixels == level).all()


@pytest.mark.parametrize("name", CONDITIONS)
def test_bytes_and_floats_get_the_same_change(name, small_photos):
    mutator = build_mutator(MutatorSettings.parse(name))
    rows = mutator.draw(len(small_photos), np.random.default_rng(0))
    from_floats = to_bytes(mutator(to_unit(small_photos), rows, Target(None, None)))
    assert torch.equal(mutator.mutate(small_photos, rows, Target(None, None)).images, from_floats)


@pytest.mark.parametrize("name", GRADED)
def test_results_are_continuous_in_the_severity(name, digits, small_photos):
    """No step of a hundredth makes more than a small share of the change that the whole range makes."""
    severities = np.linspace(0, 5, 501)
    for image in (digits[0], small_photos[0]):
        sweep = apply_condition(name, image.expand(len(severities), -1, -1, -1), severities, 3, "reflect")
        steps = difference(sweep[1:], sweep[:-1])
        assert steps.max() < 1 + 0.15 * difference(sweep, image[None]).max()


@pytest.mark.parametrize("name", GRADED)
def test_digits_get_strengths_that_matter_and_stay_readable(name, digits, mnist, lenet5):
    def accuracy(severity):
        predictions = lenet5.predict(apply_condition(name, digits, severity, np.arange(len(digits)) * 1009))
        return (predictions.numpy() == mnist.labels[: len(digits)]).mean()

    assert accuracy(3) > 0.75
    if name != "jpeg_compression":  # even its worst quality leaves a digit clear
        assert accuracy(5) < 0.9


@pytest.mark.parametrize("name", GRADED)
@settings(max_examples=7)
@given(height=st.integers(24, 150), width=st.integers(24, 150), is_grey=st.booleans())
@example(height=128, width=128, is_grey=False)
@example(height=28, width=28, is_grey=True)
@example(height=240, width=240, is_grey=False)
def test_a_higher_severity_is_a_stronger_change_at_any_unpublished_size(name, height, width, is_grey):
    assume((height, width) != (32, 32))
    photos = [Image.fromarray(photo).convert("L" if is_grey else "RGB") for photo in bundled_photos()]
    resized = np.stack([np.asarray(photo.resize((width, height))).reshape(height, width, -1) for photo in photos])
    images = to_device(np.tile(resized, (4 if height * width < 2500 else 1, 1, 1, 1)), CPU)
    changed = [apply_condition(name, images, step, np.arange(len(images)) * 7919, "reflect") for step in range(6)]
    sizes = [difference(each, images).mean().item() for each in changed]
    assert all(milder < harsher for milder, harsher in pairwise(sizes)), sizes


@pytest.mark.parametrize("name", ["glass_blur", "frost", "elastic_transform", "pixelate"])
def test_the_published_tables_hold_at_their_own_sizes_and_elsewhere_on_request(name):
    for shape, is_published in ((SMALL, True), (LARGE, True), ((96, 96, 3), False)):
        image = to_device(noise_images(1, shape), CPU)
        rising, published = (apply_condition(name, image, 2, 0, tables=tables) for tables in ("rising", "published"))
        assert torch.equal(rising, published) == is_published


@pytest.mark.parametrize("name", ["defocus_blur", "motion_blur", "zoom_blur", "pixelate", "cutout", "shadow"])
def test_lengths_grow_with_the_image(name):
    """A photograph at twice the size, changed and shrunk again, looks like the photograph changed."""
    photo = to_device(bundled_photos()[:1], CPU)
    doubled = photo.repeat_interleave(2, 2).repeat_interleave(2, 3)
    shrunk = torch.nn.functional.avg_pool2d(apply_condition(name, doubled, 5, 0).float(), 2)
    changed = apply_condition(name, photo, 5, 0)
    assert difference(shrunk, changed) < 0.25 * difference(changed, photo)


@pytest.mark.parametrize(
    ("name", "severity", "shape", "text"),
    [
        ("gaussian_noise", 3, LARGE, "σ = 0.18"),
        ("gaussian_noise", 3, (500, 900, 3), "σ = 0.18"),
        ("gaussian_noise", 3, SMALL, "σ = 0.08"),
        ("gaussian_noise", 3, (32, 32, 1), "σ = 0.08"),
        ("gaussian_noise", 3, (64, 64, 3), "σ = 0.12"),  # as Tiny ImageNet-C has it
        ("gaussian_noise", 3, DIGIT, "σ = 0.3"),
        ("gaussian_noise", 0.5, LARGE, "σ = 0.04"),
        ("shot_noise", 1, SMALL, "500 photons at white"),
        ("defocus_blur", 5, (448, 600, 3), "radius 20 px"),
        ("jpeg_compression", 2, SMALL, "quality 65"),
        ("rotate", 3, DIGIT, "15°"),
        ("fog", 0, LARGE, "no change"),
    ],
)
def test_a_strength_in_words(name, severity, shape, text):
    assert strength_text(name, severity, shape) == text


@pytest.mark.parametrize("name", GRADED)
def test_every_whole_severity_reads_differently_at_some_size(name):
    texts = {tuple(strength_text(name, severity, shape) for shape in (DIGIT, SMALL, LARGE)) for severity in range(6)}
    assert len(texts) == 6


def test_a_graded_warp_goes_its_whole_way_in_a_direction_that_the_key_picks():
    dot = torch.zeros(40, 1, 50, 50, dtype=torch.uint8)
    dot[..., 24:26, 24:26] = 255
    moved = apply_condition("translate", dot, 5, np.arange(40))[:, 0].float()
    offsets = torch.arange(50) - 24.5
    down = moved.sum(2) @ offsets / moved.sum((1, 2))
    across = moved.sum(1) @ offsets / moved.sum((1, 2))
    torch.testing.assert_close(torch.hypot(down, across), torch.full((40,), 10.0), atol=0.05, rtol=0)
    assert len(set(zip(down.sign().tolist(), across.sign().tolist(), strict=True))) == 4


def test_a_users_mutator_with_a_severity_is_a_condition(monkeypatch):
    monkeypatch.setattr(MutatorSettings, "members", dict(MutatorSettings.members))

    class HazeSettings(MutatorSettings):
        name = "haze"
        title = "Haze"
        level: Annotated[float, Draw(0, 50, whole=True)] = Range(10, 20)
        severity: Annotated[float, Draw(0, 5)] = 1

    class Haze(Mutator, settings=HazeSettings):
        def apply(self, x, parameters, target):
            return x + parameters["severity"] * parameters["level"] / 255

    black = torch.zeros(3, 1, 1, 1, dtype=torch.uint8)
    mild, strong, other = apply_condition("haze", black, [1, 3, 1], [5, 5, 6]).flatten().tolist()
    assert 10 <= mild <= 20
    assert strong == 3 * mild
    assert other != mild
    assert strength_text("haze", 2, DIGIT) == "severity 2"
    assert HazeSettings.group in MUTATOR_GROUPS


@pytest.mark.parametrize(
    ("name", "severity", "words"),
    [
        ("foggy", 1, "Did you mean 'fog'"),
        ("blur", 1, "Unknown condition"),
        ("fog", 6, "0 to 5"),
        ("fog", np.nan, "nan"),
    ],
)
def test_a_wrong_name_or_severity_is_explained(name, severity, words, digits):
    with pytest.raises(SettingsError, match=words):
        apply_condition(name, digits, severity, 0)
