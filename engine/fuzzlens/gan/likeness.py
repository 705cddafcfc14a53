"""How like real images generated ones are, beyond what their class and variety say."""

import torch
from torch import Tensor

from fuzzlens.gan.centring import Centring
from fuzzlens.models.pixels import to_unit

_LEAST_IMAGES = 10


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
