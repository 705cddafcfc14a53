"""Snow, frost and fog."""

import math

import numpy as np
import torch
from torch import Tensor

from fuzzlens.models.pixels import grey
from fuzzlens.models.transfers import upload
from fuzzlens.mutators.base import Parameters
from fuzzlens.mutators.conditions import textures
from fuzzlens.mutators.conditions.base import Condition, per_image, shape_of, whole_neighbours
from fuzzlens.mutators.conditions.filters import streak
from fuzzlens.mutators.noise import chances, noise
from fuzzlens.settings.condition_tables import FogSettings, FrostSettings, SnowSettings
from fuzzlens.settings.ladders import LARGE_SIDE

# The mean colour of frost runs from thin ice against a dark sky to a thick white crust.
_THIN_FROST = np.array([0.15, 0.32, 0.38])
_THICK_FROST = np.array([0.88, 0.88, 0.9])
_FROST_CONTRAST = 0.094


class Snow(Condition, settings=SnowSettings):
    """The scene whitened, under two layers of streaked flakes."""

    batch_factor = 2

    def change(self, x: Tensor, parameters: Parameters) -> Tensor:
        *_, direction = chances(parameters.host("key"), 3)  # the first two place the flakes
        flakes = self._flakes(x, parameters)
        falling = streak(flakes, parameters.host("radius"), parameters.host("sigma"), degrees=90 * direction - 135)
        white = torch.maximum(x, grey(x) * 1.5 + 0.5)
        return white.sub_(x).mul_(parameters["whitening"]).add_(x).add_(falling + falling.flip(2, 3))

    def _flakes(self, x: Tensor, parameters: Parameters) -> Tensor:
        """`[batch, 1, H, W]`. Between whole severities, the flakes of the one fade into those of the next."""
        height, width = x.shape[2:]
        steps = self.settings.steps(shape_of(x))
        recipes = zip(steps["mean"], steps["spread"], steps["size"], steps["threshold"], strict=True)
        sheets = textures.snowflakes(tuple(recipes), height, width, x.device)
        keys = parameters.host("key")
        below, above, share = whole_neighbours(parameters.host("severity"))
        lighter = textures.windows(sheets, below, keys, height, width)
        heavier = textures.windows(sheets, above, keys, height, width)
        return heavier.sub_(lighter).mul_(per_image(share, x.device)).add_(lighter)


class Frost(Condition, settings=FrostSettings):
    """A weighted sum of the image and of drawn frost."""

    def change(self, x: Tensor, parameters: Parameters) -> Tensor:
        height, width, channels = shape_of(x)
        keys = parameters.host("key")
        sheet = textures.frost_sheet(min(height, width) / LARGE_SIDE, height, width, x.device)
        pattern = textures.windows(sheet, np.zeros(len(x)), keys, height, width)
        *_, thickness = chances(keys, 3)  # the first two place the pattern
        colours = upload(_THIN_FROST + thickness[:, None] * (_THICK_FROST - _THIN_FROST), x.device).view(-1, 3, 1, 1)
        if channels == 1:
            colours = grey(colours)
        frost = (pattern.mul_(_FROST_CONTRAST) + colours).clamp_(0, 1)
        return frost.mul_(parameters["frost"]).addcmul_(x, parameters["image"])


class Fog(Condition, settings=FogSettings):
    """A plasma fractal is added, and the sum is dimmed so that its brightest value is at most the image's."""

    batch_factor = 2

    def change(self, x: Tensor, parameters: Parameters) -> Tensor:
        height, width = x.shape[2:]
        density = parameters["density"]
        fog = plasma(parameters["key"], parameters["decay"], height, width)
        brightest = x.amax((1, 2, 3), keepdim=True)
        dimming = brightest / (brightest + density).clamp_min(1e-6)
        return torch.addcmul(x, fog, density).mul_(dimming)


def plasma(keys: Tensor, decay: Tensor, height: int, width: int) -> Tensor:
    """A diamond-square fractal in [0, 1] for each key, `[batch, 1, height, width]`.

    A grid is doubled again and again. Each new point is the mean of four neighbours plus noise, which shrinks by the
    square of `decay` at each doubling.
    """
    doublings = max(1, math.ceil(math.log2(min(height, width))))
    cell = 2**doublings
    grid = decay.new_zeros(len(decay), 1, math.ceil(height / cell), math.ceil(width / cell))
    bumps = noise("uniform", keys, (grid[0].numel() * cell**2,)).sub_(0.5)
    amplitude = torch.ones_like(decay)
    for _ in range(doublings):
        batch, _, rows, columns = grid.shape
        points = rows * columns
        new_bumps = bumps[:, points : 4 * points].view(batch, 3, rows, columns) * amplitude
        centre_bumps, top_bumps, left_bumps = new_bumps.split(1, dim=1)

        along_top = grid + grid.roll(-1, 3)
        along_left = grid + grid.roll(-1, 2)
        centres = (along_top + along_top.roll(-1, 2)) / 4 + centre_bumps
        doubled = grid.new_empty(batch, 1, 2 * rows, 2 * columns)
        doubled[..., ::2, ::2] = grid
        doubled[..., 1::2, 1::2] = centres
        doubled[..., ::2, 1::2] = (along_top + centres + centres.roll(1, 2)) / 4 + top_bumps
        doubled[..., 1::2, ::2] = (along_left + centres + centres.roll(1, 3)) / 4 + left_bumps
        grid = doubled
        amplitude = amplitude / decay.square()

    grid -= grid.amin((2, 3), keepdim=True)
    return grid[..., :height, :width] / grid.amax((2, 3), keepdim=True)
