"""Linear filters whose weights differ from image to image.

Weights are worked out on the host, and each sum is taken in a fixed order. A longer filter elsewhere in the batch only
adds terms of zero, so an image gets the same result, to the last bit, in any batch.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzlens.models.transfers import upload
from fuzzlens.mutators.noise import copy_runs

_GAUSSIAN_REACH = 3  # standard deviations
_SMALLEST_SIGMA = 1e-3


@dataclass(frozen=True)
class Taps:
    """A filter along one axis: each new line is the sum of the lines `sources`, times their `weights`.

    Both broadcast to `[batch, new lines, taps]`.
    """

    sources: np.ndarray
    weights: np.ndarray


def mix_rows(x: Tensor, taps: Taps) -> Tensor:
    """The images filtered down their columns, as `[batch, C, new lines, W]`."""
    batch, channels, height, width = x.shape
    _, lines, count = np.broadcast_shapes(taps.sources.shape, taps.weights.shape)
    shape = (batch, channels, lines, count)
    first_rows = height * np.arange(batch * channels, dtype=np.int32).reshape(batch, channels, 1, 1)
    sources = np.broadcast_to(first_rows + taps.sources[:, None].astype(np.int32), shape)
    weights = np.broadcast_to(taps.weights[:, None].astype(np.float32), shape)
    # A bag of embeddings is a weighted sum of a table's rows, and much the quickest one that torch has.
    mixed = F.embedding_bag(
        upload(sources, x.device).view(-1, count),
        x.contiguous().view(-1, width),
        per_sample_weights=upload(weights, x.device).view(-1, count),
        mode="sum",
    )
    return mixed.view(batch, channels, lines, width)


def transposed(x: Tensor) -> Tensor:
    """`x.mT.contiguous()`, which a CPU does three times quicker as a channel shuffle. Apple's GPU has no such thing."""
    if x.device.type != "cpu":
        return x.mT.contiguous()
    *outer, height, width = x.shape
    as_channels = x.reshape(-1, 1, 1, height * width).permute(0, 3, 1, 2)
    return F.channel_shuffle(as_channels, height).view(*outer, width, height)


def gaussian_weights(distances: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """A Gaussian at these distances for each image's `sigma`, as `[batch, distances]` with a peak of 1."""
    sigma = sigma[:, None]
    within_reach = np.clip(_GAUSSIAN_REACH * sigma + 1 - np.abs(distances), 0, 1)  # the last pixel fades in
    return within_reach * np.exp(-0.5 * (distances / np.maximum(sigma, _SMALLEST_SIGMA)) ** 2)


def gaussian_kernel(sigma: np.ndarray) -> np.ndarray:
    """Each image's centred Gaussian, as `[batch, an odd length]` that sums to 1."""
    reach = math.ceil(_GAUSSIAN_REACH * sigma.max())
    weights = gaussian_weights(np.arange(-reach, reach + 1), sigma)
    return weights / weights.sum(1, keepdims=True)


def convolve_and_transpose(x: Tensor, kernel: np.ndarray, edge: str) -> Tensor:
    """The images under each one's `[batch, odd length]` kernel along both axes, which end up swapped.

    `edge` is a mode of `np.pad`.
    """
    length = kernel.shape[1]

    def taps(size: int) -> Taps:
        return Taps(_neighbours(size, length, edge)[None], kernel[:, None])

    height, width = x.shape[2:]
    return mix_rows(transposed(mix_rows(x, taps(height))), taps(width))


@lru_cache(maxsize=256)
def _neighbours(size: int, length: int, edge: Any) -> np.ndarray:
    """For each line of an axis, the `length` lines that are centred on it."""
    lines = np.pad(np.arange(size), length // 2, edge)
    return np.lib.stride_tricks.sliding_window_view(lines, length)


def disc_blur(x: Tensor, radius: np.ndarray) -> Tensor:
    """The mean over a disc of each image's radius. The image is mirrored at its edges."""
    height, width = x.shape[2:]
    reach = math.ceil(radius.max())
    offsets = np.arange(-reach, reach + 1)
    # A pixel fades in just before the radius reaches it, which leaves the published discs as they are.
    beyond_radius = offsets[:, None] ** 2 + offsets**2 - radius[:, None, None] ** 2
    discs = np.clip(1 - 2 * beyond_radius, 0, 1)
    discs /= discs.sum((1, 2), keepdims=True)
    # Each row of a disc is a centred run of pixels. These are the weights of the runs, by row and half-width.
    run_weights = -np.diff(discs[:, :, reach:], append=0)
    device_weights = upload(run_weights, x.device)[:, None, None, None]

    padded = _mirrored(x, reach)
    run = padded.narrow(3, reach, width).clone()
    blurred = torch.zeros_like(x)
    for half_width in range(reach + 1):
        if half_width > 0:
            run += padded.narrow(3, reach - half_width, width)
            run += padded.narrow(3, reach + half_width, width)
        for row in np.flatnonzero(run_weights[:, :, half_width].any(0)).tolist():
            blurred.addcmul_(run.narrow(2, row, height), device_weights[..., row, half_width])
    return blurred


def _mirrored(x: Tensor, margin: int) -> Tensor:
    """The images with a mirrored margin or, if they are too small for one, with their edges repeated."""
    mode = "reflect" if margin < min(x.shape[2:]) else "replicate"
    return F.pad(x, (margin,) * 4, mode=mode)


def streak(x: Tensor, radius: np.ndarray, sigma: np.ndarray, degrees: np.ndarray) -> Tensor:
    """The images smeared one way, along a line at `degrees` from the horizontal, with their edges repeated.

    The weights are half a Gaussian of width `sigma`, which ends after twice the `radius`.
    """
    batch, _, height, width = x.shape
    distances = np.arange(math.ceil(np.minimum(2 * radius, _GAUSSIAN_REACH * sigma).max()) + 1)
    weights = gaussian_weights(distances, sigma) * np.clip(2 * radius[:, None] + 1 - distances, 0, 1)
    weights /= weights.sum(1, keepdims=True)
    angle = np.radians(degrees)[:, None]
    down = np.rint(distances * np.sin(angle)).astype(np.int64)
    across = np.rint(distances * np.cos(angle)).astype(np.int64)

    top = -int(down.min())
    left = -int(across.min())
    padded = F.pad(x, (left, int(across.max()), top, int(down.max())), mode="replicate")
    # In the flattened batch a shift is one number, and a shifted image is one run of values, with its padding.
    padded_height, padded_width = padded.shape[2:]
    image_length = padded[0].numel()
    run_length = image_length - (padded_height - height) * padded_width - (padded_width - width)
    starts = image_length * np.arange(batch) + ((top + down) * padded_width + left + across).T
    flat = padded.reshape(-1)
    if batch == 1:
        runs: Iterable[Tensor] = (flat.narrow(0, start, run_length) for start in starts[:, 0].tolist())  # not copied
    else:
        runs = (copy_runs(flat, tap_starts, run_length) for tap_starts in upload(starts, x.device))

    blurred = x.new_zeros(batch, image_length)
    total = blurred[:, :run_length]
    for run, weight in zip(runs, upload(weights.T[..., None], x.device), strict=True):
        total.addcmul_(run, weight)
    return blurred.view(padded.shape)[..., :height, :width]
