import numpy as np
import pytest
import torch
from scipy import ndimage

from benchmarks.condition_samples import bundled_photos
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.data import load_data
from fuzzlens.errors import SettingsError
from fuzzlens.models.pixels import to_device
from fuzzlens.mutators import Target, build_mutator, choose_fill
from fuzzlens.settings.mutators import MutatorSettings, mutators_of
from tests.helpers import CPU, mutate, noise_images, pixels
from tests.runs.helpers import migrated_settings


def test_the_fill_is_the_datas_background_only_if_that_is_plain(mnist):
    digits = mnist.images[:300]
    assert choose_fill(digits) == "black"
    assert choose_fill(255 - digits) == "white"
    assert choose_fill(load_data("cifar10:test").images[:300]) == "reflect"
    assert choose_fill(bundled_photos()) == "reflect"
    grain = np.random.default_rng(0).integers(-6, 7, (300, 28, 28, 3))
    on_paper = (np.array([240, 235, 220]) + grain) * (digits < 128)
    assert choose_fill(on_paper.astype(np.uint8)) == "#f0ebdc"


@pytest.mark.parametrize(
    ("fill", "beyond"), [("reflect", {"mode": "reflect"}), ("white", {"mode": "grid-constant", "cval": 1})]
)
def test_fills_match_scipy(fill, beyond):
    x = pixels(noise_images(1, (15, 22, 3)))
    theirs = ndimage.rotate(x.numpy(), 33, axes=(2, 3), reshape=False, order=1, **beyond)
    np.testing.assert_allclose(mutate(f"rotate:33:fill={fill}", x), theirs, atol=1e-4)


@pytest.mark.parametrize(("channels", "levels"), [(3, [255, 128, 0]), (1, [151])])
def test_a_colour_fills_the_image_and_its_reference(channels, levels):
    images = to_device(noise_images(2, (8, 8, channels)), CPU)
    mutator = build_mutator(MutatorSettings.parse("translate:0.5:0"), fill="#ff8000")
    mutants = mutator.mutate(images, mutator.draw(2, np.random.default_rng(0)), Target(None, None), 255 - images)
    assert mutants.images[0, :, 0, 0].tolist() == levels
    assert mutants.references[0, :, 0, 0].tolist() == levels
    assert torch.equal(mutants.images[..., 4:], images[..., :4])


@pytest.mark.parametrize("warp", mutators_of("geometric"), ids=lambda warp: warp.name)
def test_the_fill_is_not_drawn_and_a_given_one_outranks_the_datas(warp):
    mutator = build_mutator(MutatorSettings.parse(f"{warp.name}:fill=White"), fill="reflect")
    assert mutator.settings.fill == "white"
    assert "fill" not in mutator.names


def test_a_run_that_stored_no_fill_keeps_black():
    stored = {"mutators": [{"name": "rotate", "angle": 5}, {"name": "shear", "fill": "auto"}, {"name": "blur"}]}
    spellings = [mutator.spelling for mutator in migrated_settings("campaign", stored).mutators]
    assert spellings == ["rotate:angle=5:fill=black", "shear", "blur"]
    assert CampaignSettings.build(stored).mutators[0].fill == "auto"


def test_an_unknown_fill_is_explained():
    with pytest.raises(SettingsError, match="auto, reflect, black, white, or a colour"):
        MutatorSettings.parse("rotate:fill=mirror")
