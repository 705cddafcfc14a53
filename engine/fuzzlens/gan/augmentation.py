"""Differentiable augmentation (Zhao et al., 2020), which keeps a discriminator from learning its images by heart.

Real and generated images get the same kinds of change, so the generator has no reason to draw them.
"""

import numpy as np
import torch
from torch import Tensor

from fuzzlens.models.transfers import upload
from fuzzlens.mutators.geometric import warp

_MOST_BRIGHTNESS = 0.2
_MOST_CONTRAST = 0.4
_MOST_SATURATION = 0.7
_MOST_SHIFT = 1 / 8  # as a share of the side
_CUT_OUT = 0.4  # likewise
_CUT_OUT_REACH = 1.4  # where its centre may lie, in half sides from the middle: so it often misses the image


def draw_augmentations(rng: np.random.Generator, count: int, device: torch.device) -> Tensor:
    """The amounts that `augment` takes, `[count, 7]` in [−1, 1]."""
    return upload(rng.uniform(-1, 1, (count, 7)), device)


def augment(pixels: Tensor, amounts: Tensor) -> Tensor:
    """The images with their colours changed, moved, and with a square cut out."""
    brightness, contrast, saturation, across, down, cut_across, cut_down = amounts.unbind(1)
    recoloured = _recoloured(pixels, brightness, contrast, saturation)
    return _cut_out(_shifted(recoloured, across, down), cut_across, cut_down)


def _recoloured(pixels: Tensor, brightness: Tensor, contrast: Tensor, saturation: Tensor) -> Tensor:
    grey = pixels.mean(1, keepdim=True)
    mean = grey.mean((2, 3), keepdim=True)
    saturated = pixels.lerp(grey, _MOST_SATURATION * saturation.view(-1, 1, 1, 1))
    contrasted = saturated.lerp(mean, _MOST_CONTRAST * contrast.view(-1, 1, 1, 1))
    return contrasted + _MOST_BRIGHTNESS * brightness.view(-1, 1, 1, 1)


def _shifted(pixels: Tensor, across: Tensor, down: Tensor) -> Tensor:
    """Each image moved by a whole number of pixels, which leaves it as sharp as it was."""
    height, width = pixels.shape[2:]
    matrices = torch.eye(2, 3, device=pixels.device).repeat(len(pixels), 1, 1)
    # A warp's coordinates run from −1 to 1, so a shift by a share of the side counts double.
    matrices[:, 0, 2] = 2 * (_MOST_SHIFT * width * across).round() / width
    matrices[:, 1, 2] = 2 * (_MOST_SHIFT * height * down).round() / height
    return warp(pixels, matrices, "reflect")


def _cut_out(pixels: Tensor, across: Tensor, down: Tensor) -> Tensor:
    def is_near(centres: Tensor, side: int) -> Tensor:
        places = torch.linspace(-1, 1, side, device=pixels.device)
        return (places - _CUT_OUT_REACH * centres[:, None]).abs() < _CUT_OUT

    height, width = pixels.shape[2:]
    is_cut = is_near(down, height)[:, None, :, None] & is_near(across, width)[:, None, None, :]
    return pixels.masked_fill(is_cut, 0.5)
