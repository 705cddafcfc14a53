"""Where an image's content lies, for data with a plain background."""

import torch
from torch import Tensor

from fuzzlens.mutators.fill import fill_colour


def centres_of_mass(pixels: Tensor, background: str) -> Tensor:
    """The centre of all that differs from the background colour, in `[batch, C, H, W]` floats in [0, 1].

    The result is `[batch, 2]`: the row and the column, in pixels.
    """
    mass = (pixels - fill_colour(background, pixels)).abs().mean(1)
    _, height, width = mass.shape
    row = mass.sum(2) @ torch.arange(height, device=mass.device, dtype=mass.dtype)
    column = mass.sum(1) @ torch.arange(width, device=mass.device, dtype=mass.dtype)
    total = mass.sum((1, 2)).clamp_min(1e-6)
    return torch.stack([row, column], dim=1) / total[:, None]


class Centring:
    """How far images lie from where ordinary ones do. `ordinary` is a sample of those, as floats in [0, 1]."""

    def __init__(self, ordinary: Tensor, background: str) -> None:
        self._background = background
        self._centre = centres_of_mass(ordinary, background).mean(0)
        self._usual_distance = self.distance(ordinary).mean()

    def distance(self, pixels: Tensor) -> Tensor:
        """Each image's distance off centre, in pixels, `[batch]`."""
        return (centres_of_mass(pixels, self._background) - self._centre).norm(dim=1)

    def excess(self, pixels: Tensor) -> Tensor:
        """How much further off centre each image lies than ordinary ones do on average; otherwise 0."""
        return (self.distance(pixels) - self._usual_distance).relu()
