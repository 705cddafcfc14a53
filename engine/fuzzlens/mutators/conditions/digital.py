"""The conditions that distort, coarsen, compress or hide the picture."""

import io

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from fuzzlens.models.pixels import to_unit
from fuzzlens.models.transfers import upload
from fuzzlens.mutators.base import Parameters
from fuzzlens.mutators.conditions.base import Condition, per_image, round_levels, shape_of, whole_neighbours
from fuzzlens.mutators.conditions.filters import Taps, convolve_and_transpose, gaussian_kernel, mix_rows, transposed
from fuzzlens.mutators.noise import chances, noise
from fuzzlens.settings.condition_tables import (
    UNCOMPRESSED,
    CutoutSettings,
    ElasticTransformSettings,
    JpegCompressionSettings,
    PixelateSettings,
)
from fuzzlens.settings.ladders import WHOLE_SEVERITIES, between_steps

_CUTOUT_GREY = 128 / 255
_OFF_THE_EDGE = 1e-6


class ElasticTransform(Condition, settings=ElasticTransformSettings):
    """Each pixel is read from a little way off, by smoothed noise and, in small images, a random affine warp."""

    def change(self, x: Tensor, parameters: Parameters) -> Tensor:
        height, width = x.shape[2:]
        kernel = gaussian_kernel(parameters.host("smoothness"))
        kernel /= np.linalg.norm(kernel, axis=1, keepdims=True)  # so that the noise keeps its variance
        ripples = convolve_and_transpose(noise("normal", parameters["key"], (2, width, height)), kernel, "wrap")

        # Positions are in pixels from the centre, across and then down.
        across = torch.arange(width, device=x.device) - (width - 1) / 2
        down = torch.arange(height, device=x.device)[:, None] - (height - 1) / 2
        matrices = _skews(parameters.host("key"), parameters.host("skew"), min(height, width))
        columns = upload(matrices, x.device)[..., None, None].unbind(2)  # each is [batch, 2, 1, 1]
        across_weight, down_weight, offset = columns
        positions = ripples.mul_(parameters["shift"]).add_(across_weight * across).add_(down_weight * down + offset)
        grid = positions.mul_(upload(2 / np.array([width, height]), x.device).view(2, 1, 1))
        return F.grid_sample(x, grid.permute(0, 2, 3, 1), padding_mode="reflection", align_corners=False)


def _skews(keys: np.ndarray, skew: np.ndarray, side: int) -> np.ndarray:
    """Affine maps, `[batch, 2, 3]`, that move three corners of a central square by up to `skew` pixels on each axis."""
    moves = (2 * chances(keys, 6) - 1) * skew
    bottom_right, top_right, top_left = moves.reshape(3, 2, -1)
    square_side = 2 * side / 3
    by_across = (top_right - top_left) / square_side
    by_down = (bottom_right - top_right) / square_side
    at_centre = (bottom_right + top_left) / 2
    return np.eye(2, 3) + np.stack([by_across, by_down, at_centre]).T


class Pixelate(Condition, settings=PixelateSettings):
    """Each block of pixels gets its mean. Between whole numbers of blocks, the two nearest grids are mixed."""

    settings: PixelateSettings

    def change(self, x: Tensor, parameters: Parameters) -> Tensor:
        height, width = x.shape[2:]
        resolutions = self.settings.steps(shape_of(x))["resolution"]
        rises = self.settings.rises_at(shape_of(x))

        def taps(size: int) -> Taps:
            blocks_by_step = np.floor(size * resolutions)
            if rises:  # each severity has fewer blocks than the one before
                blocks_by_step = np.minimum.accumulate(blocks_by_step + WHOLE_SEVERITIES) - WHOLE_SEVERITIES
            fewer, more, share = whole_neighbours(
                between_steps(blocks_by_step.clip(min=1), parameters.host("severity"))
            )
            coarse = _block_means(size, fewer, weight=1 - share, like_pillow=not rises)
            if not share.any():
                return coarse
            fine = _block_means(size, more, weight=share, like_pillow=not rises)
            return Taps(np.dstack([coarse.sources, fine.sources]), np.dstack([coarse.weights, fine.weights]))

        return transposed(mix_rows(transposed(mix_rows(x, taps(height))), taps(width)))


def _block_means(size: int, blocks: np.ndarray, weight: np.ndarray, *, like_pillow: bool) -> Taps:
    """The filter that gives each line the mean of a block, times `weight`. A line is in the block of its centre.

    Pillow gives a line whose centre is on an edge the mean of a block that leaves it out, which is a harsher change.
    """
    block_size = (size / blocks)[:, None]
    nudge = 0 if like_pillow else _OFF_THE_EDGE
    block = np.floor((np.arange(size) + 0.5 - nudge) / block_size)
    first = np.floor(block * block_size + 0.5 + nudge).astype(np.int64)
    count = np.floor((block + 1) * block_size + 0.5 + nudge).astype(np.int64) - first
    members = np.arange(count.max())
    weights = np.where(members < count[..., None], (weight[:, None] / count)[..., None], 0)
    return Taps((first[..., None] + members).clip(max=size - 1), weights)


class JpegCompression(Condition, settings=JpegCompressionSettings):
    """Pillow's JPEG codec, on the host. Between whole qualities, the two nearest are mixed."""

    def change(self, x: Tensor, parameters: Parameters) -> Tensor:
        images = round_levels(x.clone()).byte().cpu().numpy()
        worse, better, share = whole_neighbours(parameters.host("quality"))

        def compressed(qualities: np.ndarray) -> Tensor:
            results = [_through_jpeg(image, quality) for image, quality in zip(images, qualities.tolist(), strict=True)]
            return to_unit(upload(np.stack(results), x.device))

        result = compressed(worse)
        if not share.any():
            return result
        return compressed(better).sub_(result).mul_(per_image(share, x.device)).add_(result)


def _through_jpeg(image: np.ndarray, quality: int) -> np.ndarray:
    """A uint8 `[C, H, W]` image, compressed and read again."""
    if quality == UNCOMPRESSED:
        return image
    mode = "L" if len(image) == 1 else "RGB"
    file = io.BytesIO()
    Image.merge(mode, [Image.fromarray(channel) for channel in image]).save(file, "JPEG", quality=quality)
    return np.stack([np.asarray(channel) for channel in Image.open(file, formats=["JPEG"]).split()])


class Cutout(Condition, settings=CutoutSettings):
    """A grey square, anywhere within the image. Pixels on its edge are covered in part."""

    def change(self, x: Tensor, parameters: Parameters) -> Tensor:
        height, width = x.shape[2:]
        side = parameters.host("side")[:, None] * min(height, width)

        def covered(size: int, place: np.ndarray) -> Tensor:
            start = place[:, None] * (size - side)
            lines = np.arange(size)
            overlap = np.minimum(lines + 1, start + side) - np.maximum(lines, start)
            return upload(overlap.clip(min=0), x.device)

        down, across = chances(parameters.host("key"), 2)
        cover = covered(height, down).view(-1, 1, height, 1) * covered(width, across).view(-1, 1, 1, width)
        return (_CUTOUT_GREY - x).mul_(cover).add_(x)
