"""The conditions that blur."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from fuzzlens.models.transfers import upload
from fuzzlens.mutators.base import Parameters
from fuzzlens.mutators.conditions import textures
from fuzzlens.mutators.conditions.base import Condition, per_image, shape_of, whole_neighbours
from fuzzlens.mutators.conditions.filters import (
    Taps,
    convolve_and_transpose,
    disc_blur,
    gaussian_kernel,
    gaussian_weights,
    mix_rows,
    streak,
    transposed,
)
from fuzzlens.mutators.noise import chances, noise
from fuzzlens.settings.condition_tables import (
    DefocusBlurSettings,
    GlassBlurSettings,
    MotionBlurSettings,
    ZoomBlurSettings,
)


class DefocusBlur(Condition, settings=DefocusBlurSettings):
    """The mean over a disc, whose edge is smoothed by a 3×3 Gaussian."""

    def change(self, x: Tensor, parameters: Parameters) -> Tensor:
        smoothing = gaussian_weights(np.arange(-1, 2), parameters.host("smoothing"))
        smoothing /= smoothing.sum(1, keepdims=True)
        return transposed(convolve_and_transpose(disc_blur(x, parameters.host("radius")), smoothing, "reflect"))


class GlassBlur(Condition, settings=GlassBlurSettings):
    """A Gaussian blur, then each pixel replaced by a nearby one, then the blur again."""

    def change(self, x: Tensor, parameters: Parameters) -> Tensor:
        height, width = x.shape[2:]
        down, across = self._offsets(x, parameters).unbind(1)
        rows = down.add_(torch.arange(height, dtype=down.dtype, device=x.device)[:, None]).clamp_(0, height - 1)
        columns = across.add_(torch.arange(width, dtype=across.dtype, device=x.device)).clamp_(0, width - 1)

        # Between the two blurs the image is transposed, so its pixels are numbered column by column.
        sources = rows.add_(columns, alpha=height).mT.reshape(len(x), 1, -1).long()
        kernel = gaussian_kernel(parameters.host("sigma"))
        blurred = convolve_and_transpose(x, kernel, "edge").flatten(2)
        scattered = blurred.gather(2, sources.expand_as(blurred)).unflatten(2, (width, height))
        return convolve_and_transpose(scattered, kernel, "edge")

    def _offsets(self, x: Tensor, parameters: Parameters) -> Tensor:
        """Where each pixel comes from, `[batch, 2, H, W]`. Between whole severities, it takes after one of the two."""
        height, width = x.shape[2:]
        steps = self.settings.steps(shape_of(x))
        recipes = zip(map(int, steps["reach"]), map(int, steps["rounds"]), steps["spread"], strict=True)
        sheets = textures.glass_offsets(tuple(recipes), height, width, x.device)
        keys = parameters.host("key")
        below, above, share = whole_neighbours(parameters.host("severity"))
        milder = textures.windows(sheets, below, keys, height, width)
        if not share.any():
            return milder
        harsher = textures.windows(sheets, above, keys, height, width)
        is_harsher = noise("uniform", parameters["key"], (1, height, width)) < per_image(share, x.device)
        return torch.where(is_harsher, harsher, milder)


class MotionBlur(Condition, settings=MotionBlurSettings):
    """A smear to one side, within 45° of the horizontal."""

    batch_factor = 0.5

    def change(self, x: Tensor, parameters: Parameters) -> Tensor:
        (direction,) = chances(parameters.host("key"), 1)
        return streak(x, parameters.host("radius"), parameters.host("sigma"), degrees=90 * direction - 45)


class ZoomBlur(Condition, settings=ZoomBlurSettings):
    """The mean of the image and of copies that are zoomed in by even steps. Whole severities fade into each other."""

    batch_factor = 0.25

    def change(self, x: Tensor, parameters: Parameters) -> Tensor:
        steps = self.settings.steps(shape_of(x))
        blurred = torch.zeros_like(x)
        for step, (zoom, copies) in enumerate(zip(steps["zoom"], steps["copies"], strict=True)):
            shares = 1 - np.abs(parameters.host("severity") - step)
            rows = np.flatnonzero(shares > 0)
            if len(rows) == 0:
                continue
            device_rows = upload(rows, x.device)
            mean = _mean_of_zooms(x.index_select(0, device_rows), zoom, round(copies))
            blurred.index_add_(0, device_rows, mean.mul_(per_image(shares[rows], x.device)))
        return blurred


def _mean_of_zooms(x: Tensor, largest: float, copies: int) -> Tensor:
    batch, channels, height, width = x.shape
    across, down = _zoom_taps(largest, copies, height, width)
    widened = mix_rows(transposed(x), across).view(batch, channels, copies, width, height)
    return mix_rows(transposed(widened).flatten(2, 3), down)


@lru_cache(maxsize=32)
def _zoom_taps(largest: float, copies: int, height: int, width: int) -> tuple[Taps, Taps]:
    """A filter that widens every copy, and one that heightens them, stacked one above the other, and averages them."""
    zooms = np.linspace(1, largest, copies)
    columns, column_weights = _enlargement(width, zooms)
    across = Taps(columns.reshape(1, -1, 2), column_weights.reshape(1, -1, 2))

    rows, row_weights = _enlargement(height, zooms)
    rows += height * np.arange(copies)[:, None, None]
    row_weights[0] *= 2  # the first copy stands for the image itself too
    row_weights /= copies + 1
    by_row = (1, height, 2 * copies)
    return across, Taps(rows.swapaxes(0, 1).reshape(by_row), row_weights.swapaxes(0, 1).reshape(by_row))


def _enlargement(size: int, zooms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sources and weights, `[zooms, size, 2]`, that crop an axis to whole pixels and enlarge it linearly."""
    cropped = np.ceil((size / zooms).round(6))  # or 200.00000000000003 would become 201
    start = (size - cropped) // 2
    stride = (cropped - 1) / np.maximum(np.rint(cropped * zooms) - 1, 1)
    below, above, share = whole_neighbours(start[..., None] + stride[..., None] * np.arange(size))
    return np.stack([below, above], axis=-1).clip(max=size - 1), np.stack([1 - share, share], axis=-1)
