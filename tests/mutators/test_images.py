import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image, ImageEnhance
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as vision

from benchmarks.auditor import audit
from fuzzlens.models.pixels import to_bytes, to_host
from fuzzlens.mutators import Target, build_mutator
from fuzzlens.oracle import satisfies
from fuzzlens.settings.constraints import AlphaBetaSettings
from fuzzlens.settings.mutators import DEFAULT_MUTATORS, MutatorSettings
from tests.helpers import mutate, noise_images, pixels

SHAPES = pytest.mark.parametrize("shape", [(20, 20, 1), (16, 26, 3)])


def pillow(image):
    return Image.fromarray(image.squeeze(2) if image.shape[2] == 1 else image)


@SHAPES
@pytest.mark.parametrize("factor", [0, 0.4, 1, 2.5])
@pytest.mark.parametrize(
    ("spelling", "enhancer"), [("contrast", ImageEnhance.Contrast), ("brightness:offset=0", ImageEnhance.Brightness)]
)
def test_tone_matches_pillow(shape, factor, spelling, enhancer):
    images = noise_images(3, shape)
    ours = to_host(to_bytes(mutate(f"{spelling}:factor={factor}", pixels(images))))
    theirs = np.stack([np.asarray(enhancer(pillow(image)).enhance(factor)).reshape(shape) for image in images])
    assert np.abs(ours.astype(int) - theirs).max() <= 2  # Pillow rounds its mean and truncates its result


@SHAPES
@pytest.mark.parametrize(("radius", "reach"), [(0.3, 1), (1, 3), (2.5, 8)])
def test_blur_matches_torchvision(shape, radius, reach):
    x = pixels(noise_images(3, shape))
    theirs = vision.gaussian_blur(F.pad(x, (reach,) * 4, mode="replicate"), 2 * reach + 1, radius)
    torch.testing.assert_close(mutate(f"blur:radius={radius}", x), theirs[..., reach:-reach, reach:-reach])


@SHAPES
@pytest.mark.parametrize(
    ("spelling", "arguments"),
    [
        ("rotate:angle=33", lambda h, w: {"angle": -33}),  # torchvision's affine turns clockwise
        ("translate:x=0.13:y=-0.3", lambda h, w: {"translate": [0.13 * w, -0.3 * h]}),
        ("scale:x=1.4:y=1.4", lambda h, w: {"scale": 1.4}),
        ("shear:x=0.5:y=-0.2", lambda h, w: {"shear": np.degrees(np.arctan([0.5, -0.2])).tolist()}),
    ],
)
def test_warps_match_torchvision(shape, spelling, arguments):
    x = pixels(noise_images(3, shape))
    still = {"angle": 0, "translate": [0, 0], "scale": 1, "shear": [0, 0], "interpolation": InterpolationMode.BILINEAR}
    torch.testing.assert_close(
        mutate(spelling, x), vision.affine(x, **still | arguments(*shape[:2])), atol=1e-4, rtol=0
    )


def test_a_quarter_turn_matches_pillow_and_scale_keeps_its_axes_apart():
    image = noise_images(1, (9, 9, 3))
    turned = to_host(to_bytes(mutate("rotate:angle=90", pixels(image))))[0]
    assert np.array_equal(turned, np.asarray(pillow(image[0]).rotate(90)))
    narrow = mutate("scale:x=0.5:y=1", torch.ones(1, 1, 8, 8))[0, 0]
    assert narrow.round().tolist() == [[0, 0, 1, 1, 1, 1, 0, 0]] * 8


def test_noise_has_the_asked_strength_and_differs_between_images():
    grey = torch.full((64, 3, 32, 32), 0.5)
    grain = mutate("noise:std=0.1", grey) - 0.5
    assert grain.mean().item() == pytest.approx(0, abs=0.002)
    assert grain.std().item() == pytest.approx(0.1, abs=0.002)
    assert (torch.corrcoef(grain.flatten(1)) - torch.eye(64)).abs().max() < 0.1
    specks = mutate("noise:std=0:speckle=0.1", grey)
    assert [(specks == level).float().mean().item() for level in (0, 1)] == pytest.approx([0.05, 0.05], abs=0.005)
    assert torch.equal(specks[:, 0], specks[:, 2])


def test_values_lists_and_ranges_are_drawn_per_image():
    mutator = build_mutator(MutatorSettings.parse("pgd:eps=0.1..0.2:step=0.01,0.05:steps=2..4:start=0.5"))
    _, eps, step, steps, start = mutator.draw(500, np.random.default_rng(0)).T
    assert 0.1 <= eps.min() < 0.11 < 0.19 < eps.max() <= 0.2
    assert set(step) == {0.01, 0.05}
    assert set(steps) == {2, 3, 4}
    assert set(start) == {0.5}


@pytest.mark.parametrize(
    "spelling",
    ["contrast", "brightness", "blur:radius=0..2", "noise:speckle=0,0.1", "translate", "scale", "shear", "rotate"],
)
def test_a_batch_gives_what_each_image_gives_alone(spelling):
    mutator, x = build_mutator(MutatorSettings.parse(spelling)), pixels(noise_images(6, (10, 12, 3)))
    rows, before = mutator.draw(6, np.random.default_rng(0)), x.clone()
    alone = torch.cat([mutator(x[i : i + 1], rows[i : i + 1], Target(None, None)) for i in range(6)])
    torch.testing.assert_close(mutator(x, rows, Target(None, None)), alone)
    assert torch.equal(x, before)


@pytest.mark.parametrize("name", [*DEFAULT_MUTATORS, "fgsm", "pgd", "mdiim"])
def test_defaults_change_the_image_and_keep_its_label(mnist, lenet5, name):
    x, labels = pixels(mnist.images[:400]), mnist.labels[:400]
    before, after = to_bytes(x), to_bytes(mutate(name, x, lenet5, torch.tensor(labels)))
    assert (before != after).flatten(1).any(1).float().mean() > 0.9
    assert (audit(to_host(after)) == labels).mean() >= 0.98
    if MutatorSettings.members[name].kind != "geometric":
        assert satisfies(AlphaBetaSettings(), after, before).float().mean() > 0.8
