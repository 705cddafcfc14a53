"""Blurred and noisy copies of the images that a referee learns from.

A classifier that has seen only clean images doubts any noisy one, and still names some class for an image that shows
nothing. So a referee also learns from mildly spoilt copies, which keep their class, and from ruined ones, which form a
class of their own.
"""

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.v2.functional import gaussian_blur

from fuzzlens.models.pixels import to_bytes, to_unit

# A blur is its standard deviation as a share of the image's shorter side. Noise is one for pixels from 0 to 1.
_MILD_BLUR = (0.01, 0.03)
_MILD_NOISE = (0.03, 0.1)
_RUINOUS_BLUR = (0.15, 0.3)
_RUINOUS_NOISE = (0.2, 0.8)


def mildly_spoilt(image: Tensor, rng: np.random.Generator) -> Tensor:
    """A uint8 `[C, H, W]` image on the CPU with some noise or some blur, after which it still shows its class."""
    pixels = to_unit(image)
    if rng.random() < 1 / 3:
        return to_bytes(_blurred(pixels, rng.uniform(*_MILD_BLUR)))
    return to_bytes(_noisy(pixels, rng.uniform(*_MILD_NOISE), rng))


def ruined(image: Tensor, rng: np.random.Generator) -> Tensor:
    """The image beyond recognition. It is always blurred, because a large image shows through almost any noise."""
    pixels = _blurred(to_unit(image), rng.uniform(*_RUINOUS_BLUR))
    if rng.random() < 1 / 2:
        pixels = _noisy(pixels, rng.uniform(*_RUINOUS_NOISE), rng)
    return to_bytes(pixels)


def _blurred(pixels: Tensor, share: float) -> Tensor:
    side = min(pixels.shape[1:])
    sigma = share * side
    length = 2 * min(int(3 * sigma) + 1, side - 1) + 1
    # One axis at a time, since a square kernel of this length would take seconds on a photograph.
    return gaussian_blur(gaussian_blur(pixels, [length, 1], [sigma]), [1, length], [sigma])


def _noisy(pixels: Tensor, sigma: float, rng: np.random.Generator) -> Tensor:
    return pixels + sigma * torch.from_numpy(rng.standard_normal(pixels.shape, np.float32))
