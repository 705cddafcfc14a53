"""Conditions against things that we did not write: the peer's statistics, SciPy and Pillow."""

import colorsys
import io
import json

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage, stats

from benchmarks.condition_samples import DETERMINISTIC, REFERENCE, SEVERITIES, bundled_photos, probes, statistics
from fuzzlens.data import load_data
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.mutators import apply_condition
from fuzzlens.mutators.conditions.sensor import poisson_quantile
from fuzzlens.mutators.conditions.textures import glass_offsets
from fuzzlens.settings.conditions import COMMON_CORRUPTIONS
from tests.helpers import CPU

PEER = json.loads(REFERENCE.read_text())  # `python -m benchmarks.conditions reference` writes it
# These vary much from draw to draw, so their few draws here are held to a wider share.
TOLERANCES = {"motion_blur": 0.15, "fog": 0.2, "frost": 0.3}


@pytest.fixture(scope="module")
def photos():
    return bundled_photos()


@pytest.fixture(scope="module")
def small_photo():
    return load_data("cifar10:test").images[0]


def changed(name, images, severity):
    return to_host(apply_condition(name, to_device(images, CPU), severity, np.arange(len(images)) * 7919 + severity))


@pytest.mark.parametrize("name", COMMON_CORRUPTIONS)
def test_photographs_change_as_they_do_in_the_peer(name, photos):
    if name in TOLERANCES:
        photos = photos.repeat(3, axis=0)
    for severity in SEVERITIES:
        ours = changed(name, photos, severity)
        expected = dict(PEER[f"{name}:{severity}"])
        if name in DETERMINISTIC:
            assert np.abs(np.subtract(probes(ours), expected.pop("probes"))).mean() < 1.5
        for statistic, value in statistics(ours, photos).items():
            # The peer rounds down, and so is half a grey level darker.
            slack = 0.05 if statistic == "roughness" else 0.7
            assert value == pytest.approx(expected[statistic], rel=TOLERANCES.get(name, 0.04), abs=slack)


@pytest.mark.parametrize("rate", [0, 0.02, 0.3, 1, 2.5, 12, 500])
def test_photon_counts_are_poisson(rate):
    quantiles = np.linspace(0, 1, 2001)[1:-1]
    z = torch.tensor(stats.norm.ppf(quantiles), dtype=torch.float32)
    counts = poisson_quantile(torch.full_like(z, rate), z).numpy()
    assert (counts == stats.poisson.ppf(quantiles, rate)).mean() > 0.99


def test_glass_scatters_pixels_as_a_scan_from_the_last_to_the_first_does():
    reach = 3
    rng = np.random.default_rng(0)
    places = np.indices((110, 110))
    sources = places.copy()
    for _ in range(2):
        for row in range(105, 4, -1):
            for column, (down, across) in zip(range(105, 4, -1), rng.integers(-reach, reach, (101, 2)), strict=True):
                sources[:, row, column] = sources[:, row + down, column + across]
    scanned = (sources - places)[:, 20:90, 20:90]
    ours = glass_offsets(((reach, 2, 1),), 1, 1, CPU)[0].numpy()
    assert ours.mean((1, 2)) == pytest.approx(scanned.mean((1, 2)), abs=0.3)
    assert ours.std((1, 2)) == pytest.approx(scanned.std((1, 2)), rel=0.05)


def through_pillow_jpeg(image):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=40)
    return np.asarray(Image.open(file))


def through_pillow_resizing(image):
    return np.asarray(
        Image.fromarray(image).resize((20, 20), Image.Resampling.BOX).resize((32, 32), Image.Resampling.BOX)
    )


def brighter_in_hsv(image):
    def brighter(pixel):
        hue, saturation, value = colorsys.rgb_to_hsv(*pixel)
        return colorsys.hsv_to_rgb(hue, saturation, min(value + 0.3, 1))

    return 255 * np.apply_along_axis(brighter, 2, image / 255)


def mean_of_nine_pixels(image):
    return ndimage.uniform_filter(image.astype(float), (3, 3, 1), mode="mirror")


def mean_of_scipy_zooms(image):
    copies = [image]
    for zoom in np.linspace(1, 1.25, 26):
        side = int(np.ceil(32 / zoom))
        middle = slice((32 - side) // 2, (32 - side) // 2 + side)
        copies.append(ndimage.zoom(image[middle, middle].astype(float), (zoom, zoom, 1), order=1)[:32, :32])
    return np.mean(copies, axis=0)


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("jpeg_compression", through_pillow_jpeg),
        ("pixelate", through_pillow_resizing),
        ("glare", brighter_in_hsv),
        ("defocus_blur", mean_of_nine_pixels),
        ("zoom_blur", mean_of_scipy_zooms),
    ],
)
def test_severity_five_at_32_pixels_is_the_published_recipe(name, published, small_photo):
    ours = changed(name, small_photo[None], 5)[0]
    assert np.abs(ours.astype(float) - published(small_photo)).max() <= 1
