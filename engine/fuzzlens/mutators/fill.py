"""What a warp shows where the image has moved away."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import ImageColor
from torch import Tensor

from fuzzlens.models.transfers import upload
from fuzzlens.settings.transforms import FILL_COLOURS

_SAMPLE = 256  # images
_TOLERANCE = 12  # grey levels, for the grain of a scan or a JPEG
_PLAIN_SHARE = 0.6  # well under all, because objects often touch the edge


def choose_fill(images: np.ndarray | Sequence[np.ndarray]) -> str:
    """The fill that suits uint8 `[N, H, W, C]` images: their background if it is plain, and otherwise `reflect`.

    A background is plain if most pixels on the images' edges have nearly the same colour.
    """
    if len(images) == 0:
        return "black"
    sample = np.asarray(images[:: math.ceil(len(images) / _SAMPLE)])
    channels = sample.shape[3]
    top_and_bottom = sample[:, [0, -1]].reshape(-1, channels)
    left_and_right = sample[:, :, [0, -1]].reshape(-1, channels)
    edges = np.concatenate([top_and_bottom, left_and_right])
    background = np.median(edges, axis=0).round()
    is_background = np.abs(edges - background).max(1) <= _TOLERANCE
    if is_background.mean() < _PLAIN_SHARE:
        return "reflect"
    colour = "#" + np.resize(background, 3).astype(np.uint8).tobytes().hex()
    names = {code: name for name, code in FILL_COLOURS.items()}
    return names.get(colour, colour)


def fill_colour(fill: str, x: Tensor) -> Tensor:
    """A colour as `[1, C, 1, 1]` in [0, 1], for images `x`, whose channels may be those of several grey or RGB ones."""
    channels = x.shape[1]
    levels = ImageColor.getcolor(fill, "RGB" if channels % 3 == 0 else "L")
    return upload(np.resize(levels, channels) / 255, x.device).view(1, -1, 1, 1)
