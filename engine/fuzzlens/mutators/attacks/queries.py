"""Attacks that need no gradient, and so work on any model: they only try images."""

import math
from bisect import bisect_left
from collections.abc import Iterator

import torch
from torch import Tensor

from fuzzlens.mutators.attacks.search import Attempts, Box, SearchingAttack, per_image
from fuzzlens.mutators.base import Parameters
from fuzzlens.mutators.noise import KEYS, noise
from fuzzlens.settings.attacks import OnePixelSettings, SquareSettings

_FIRST_SHARE = 0.8  # of the image that a square covers
_HALVINGS = (10, 50, 200, 500, 1000, 2000, 4000, 6000, 8000)  # the queries after which that share is halved
_DIFFERENTIAL_WEIGHT = 0.5


def _chances(keys: Tensor, draw: int, shape: tuple[int, ...]) -> Tensor:
    """`[batch, *shape]` values, uniform on [0, 1), which each image's key gives anew for each number of a `draw`."""
    starts = (keys.long() + draw * math.prod(shape)) % KEYS
    return noise("uniform", starts, shape).clamp_max(1 - 1e-6)


class Square(SearchingAttack[SquareSettings], settings=SquareSettings):
    """The Square attack under the L∞ norm (Andriushchenko et al., 2020), which starts from upright stripes."""

    @property
    def cost(self) -> int:
        return self.settings.queries

    def search(self, attempts: Attempts, parameters: Parameters) -> Iterator[None]:
        box = Box(attempts.originals, parameters["eps"])
        keys = parameters["key"]
        _, channels, height, width = attempts.originals.shape
        rows = torch.arange(height, device=keys.device)[:, None]
        columns = torch.arange(width, device=keys.device)

        stripes = torch.where(noise("normal", keys, (channels, 1, width)) > 0, box.high, box.low)
        attempts.offer(stripes, attempts.read(stripes))
        for query in range(1, self.settings.queries):
            share = _FIRST_SHARE / 2 ** bisect_left(_HALVINGS, query)
            side = min(max(1, round(math.sqrt(share * height * width))), height, width)
            chances = _chances(keys, query, (2 + channels, 1, 1))
            top = (chances[:, :1] * (height - side + 1)).floor()
            left = (chances[:, 1:2] * (width - side + 1)).floor()
            is_inside = (rows >= top) & (rows < top + side) & (columns >= left) & (columns < left + side)
            patch = torch.where(chances[:, 2:] < 0.5, box.high, box.low)
            candidate = torch.where(is_inside, patch, attempts.best)
            attempts.offer(candidate, attempts.read(candidate))
            yield


class OnePixel(SearchingAttack[OnePixelSettings], settings=OnePixelSettings):
    """The one-pixel attack (Su et al., 2019), by differential evolution.

    A candidate is `[pixels, 2 + C]` values in [0, 1]: each pixel's row, column and colour.
    """

    @property
    def cost(self) -> int:
        return self.settings.population * self.settings.generations

    def search(self, attempts: Attempts, parameters: Parameters) -> Iterator[None]:
        keys = parameters["key"]
        size = self.settings.population
        channels = attempts.originals.shape[1]
        population = noise("uniform", keys, (size, self.settings.pixels, 2 + channels))
        margins = torch.full_like(population[:, :, 0, 0], torch.inf)
        for generation in range(self.settings.generations):
            children = population if generation == 0 else _children(population, keys, generation)
            child_margins = []
            for child in children.unbind(1):
                painted = _painted(attempts.originals, child, parameters["strength"])
                logits = attempts.read(painted)
                attempts.offer(painted, logits)
                child_margins.append(attempts.margin(logits))
                yield
            new_margins = torch.stack(child_margins, dim=1)
            is_fitter = new_margins < margins
            population = torch.where(is_fitter[:, :, None, None], children, population)
            margins = torch.where(is_fitter, new_margins, margins)


def _children(population: Tensor, keys: Tensor, generation: int) -> Tensor:
    """For each candidate, a random one plus half the difference between two more."""
    size = population.shape[1]
    # The first draws of a key made the first generation, so these count back from it.
    parents = (_chances(keys, -generation, (3, size, 1, 1)) * size).long()
    base, plus, minus = (population.take_along_dim(chosen, dim=1) for chosen in parents.unbind(1))
    return (base + _DIFFERENTIAL_WEIGHT * (plus - minus)).clamp(0, 1)


def _painted(originals: Tensor, candidates: Tensor, strength: Tensor) -> Tensor:
    """Each image with the pixels of its candidate, `[batch, pixels, 2 + C]`."""
    _, _, height, width = originals.shape
    places = torch.arange(height * width, device=originals.device).view(height, width)
    painted = originals
    for pixel in candidates.unbind(1):
        row = (pixel[:, 0] * height).long().clamp_max(height - 1)
        column = (pixel[:, 1] * width).long().clamp_max(width - 1)
        painted = torch.where(places == per_image(row * width + column), pixel[:, 2:, None, None], painted)
    return torch.lerp(originals, painted, strength)
