"""How like real images generated ones are, beyond what their class and variety say."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzlens.models.pixels import to_unit
from fuzzlens.mutators.fill import fill_colour

_LEAST_IMAGES = 10
_LONGEST_STROKE = 0.8  # from the heart of a figure, as a share of the side


def told_apart(these: Tensor, those: Tensor) -> float | None:
    """How often an image's nearest neighbour is of its own set, for two sets of `[N, features]` (Xu et al., 2018).

    That is the accuracy of a nearest-neighbour classifier at telling the sets apart, and 0.5 if it cannot. It is None
    if there are too few images.
    """
    count = min(len(these), len(those))
    if count < _LEAST_IMAGES:
        return None
    features = torch.cat([these[:count], those[:count]]).cpu()
    features = (features - features.mean(0)) / features.std(0).clamp_min(1e-6)
    nearest = torch.cdist(features, features).fill_diagonal_(torch.inf).argmin(1)
    sets = torch.arange(2).repeat_interleave(count)
    return (sets[nearest] == sets).float().mean().item()


def off_centre(generated: Tensor, real: Tensor, fill: str) -> tuple[float, float] | None:
    """The mean distance in pixels of uint8 generated images, and of real ones, from where real ones are centred.

    It is None if there is no generated image, or no plain background against which to find their centres.
    """
    if fill == "reflect" or len(generated) == 0:
        return None
    centring = Centring(to_unit(real), fill)
    return centring.distance(to_unit(generated)).mean().item(), centring.distance(to_unit(real)).mean().item()


def ink_of(pixels: Tensor, background: str) -> Tensor:
    """How far each pixel differs from the background colour, `[batch, 1, H, W]`."""
    return (pixels - fill_colour(background, pixels)).abs().mean(1, keepdim=True)


def loose_ink(ink: Tensor) -> Tensor:
    """For each image, how much darker its loosest ink is than the best stroke that joins it to the rest, `[batch]`.

    It is 0 for a figure in one piece, and near 1 beside a dot. Its gradient both fades the dot and joins it on.
    """
    with torch.no_grad():
        density = F.avg_pool2d(ink, 7, 1, 3) * ink
        is_heart = density == density.amax((2, 3), keepdim=True)
    joined = ink * is_heart
    for _ in range(round(_LONGEST_STROKE * max(ink.shape[2:]))):
        joined = torch.minimum(ink, F.max_pool2d(joined, 3, 1, 1))
    return (ink - joined).flatten(1).amax(1)


def centres_of_mass(pixels: Tensor, background: str) -> Tensor:
    """The centre of all that differs from the background colour, in `[batch, C, H, W]` floats in [0, 1].

    The result is `[batch, 2]`: the row and the column, in pixels.
    """
    mass = ink_of(pixels, background)[:, 0]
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
