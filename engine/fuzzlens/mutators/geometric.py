"""Mutators that move the picture: one bilinear warp about the centre."""

from abc import abstractmethod
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzlens.models.transfers import upload
from fuzzlens.mutators.base import Mutator, Parameters, Target
from fuzzlens.mutators.fill import fill_colour
from fuzzlens.settings.transforms import RotateSettings, ScaleSettings, ShearSettings, TranslateSettings

Entry = np.ndarray | float
_MATRIX_ENTRIES = 6


def warp(x: Tensor, matrices: Tensor, fill: str = "black") -> Tensor:
    """Sample `x` at `matrices @ (u, v, 1)`: `[batch, 2, 3]`, with u and v running from −1 to 1 across the image.

    `fill` is what lies beyond the image: `reflect`, or a colour.
    """
    height, width = x.shape[2:]
    u = _pixel_centres(width, x.device)
    v = _pixel_centres(height, x.device)[:, None]
    columns = matrices[..., None, None].unbind(2)  # each is [batch, 2, 1, 1], to broadcast over the pixels
    u_weight, v_weight, offset = columns
    # Two broadcast terms are several times quicker than `affine_grid`'s matrix product.
    grid = (u_weight * u + (v_weight * v + offset)).permute(0, 2, 3, 1)
    if fill == "reflect":
        return F.grid_sample(x, grid, padding_mode="reflection", align_corners=False)
    if fill == "black":
        return F.grid_sample(x, grid, align_corners=False)
    colour = fill_colour(fill, x)
    return F.grid_sample(x - colour, grid, align_corners=False).add_(colour)


@lru_cache(maxsize=16)
def _pixel_centres(count: int, device: torch.device) -> Tensor:
    """The middles of `count` pixels that reach from −1 to 1."""
    return (torch.arange(count, device=device) * 2 + 1) / count - 1


class Geometric(Mutator):
    """An affine warp. A subclass says where in the old image each point of the new one comes from."""

    def table(self, rows: np.ndarray, images: Tensor) -> np.ndarray:
        """The parameters, and after them the entries of each image's matrix."""
        return np.vstack([rows.T, self._entries(Parameters(self.names, rows, images.device), images)])

    def _entries(self, parameters: Parameters, images: Tensor) -> np.ndarray:
        height, width = images.shape[2:]
        entries = np.empty((_MATRIX_ENTRIES, len(parameters.rows)))
        for place, values in enumerate(self.source(parameters, height / width)):
            entries[place] = values
        return entries

    def apply(self, x: Tensor, parameters: Parameters, target: Target) -> Tensor:
        entries = parameters.derived
        if entries is None:
            entries = upload(self._entries(parameters, x), x.device)
        matrices = entries.T.contiguous().view(-1, 2, 3)
        fill = getattr(self.settings, "fill", "auto")  # a user's warp need not have the setting
        return warp(x, matrices, "black" if fill == "auto" else fill)

    @abstractmethod
    def source(self, parameters: Parameters, aspect: float) -> tuple[Entry, ...]:
        """The six entries of `warp`'s matrix, row by row. `aspect` is height over width."""


class Translate(Geometric, settings=TranslateSettings):
    def source(self, parameters: Parameters, aspect: float) -> tuple[Entry, ...]:
        # The image is 2 wide in the warp's coordinates.
        return 1, 0, -2 * parameters.host("x"), 0, 1, -2 * parameters.host("y")


class Scale(Geometric, settings=ScaleSettings):
    def source(self, parameters: Parameters, aspect: float) -> tuple[Entry, ...]:
        return 1 / parameters.host("x"), 0, 0, 0, 1 / parameters.host("y"), 0


class Shear(Geometric, settings=ShearSettings):
    """One shear after the other, so the area is kept and no pair of values can flatten the image."""

    def source(self, parameters: Parameters, aspect: float) -> tuple[Entry, ...]:
        x = parameters.host("x")
        y = parameters.host("y")
        return 1 + x * y, x * aspect, 0, y / aspect, 1, 0


class Rotate(Geometric, settings=RotateSettings):
    def source(self, parameters: Parameters, aspect: float) -> tuple[Entry, ...]:
        angle = np.radians(parameters.host("angle"))
        return np.cos(angle), -np.sin(angle) * aspect, 0, np.sin(angle) / aspect, np.cos(angle), 0
