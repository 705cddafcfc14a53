"""How like real images generated ones are, beyond what their class and variety say."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzlens.gan.centring import Centring
from fuzzlens.models.pixels import to_unit
from fuzzlens.oracle.probe import FOLDS, Probes


def told_apart(these: Tensor, those: Tensor) -> float | None:
    """The accuracy of a linear classifier at telling two sets of `[N, features]` apart, on rows that it never saw.

    It is 0.5 if they cannot be told apart, and None if there are too few rows.
    """
    count = min(len(these), len(those))
    if count < FOLDS:
        return None
    features = torch.cat([these[:count], those[:count]]).cpu()
    features = F.normalize((features - features.mean(0)) / features.std(0).clamp_min(1e-6))
    sets = torch.arange(2).repeat_interleave(count)
    folds = (torch.arange(count) % FOLDS).repeat(2)
    probes = Probes.fit(features, sets, folds, is_reliable=torch.ones_like(sets, dtype=torch.bool))
    return (probes.logits(features, folds).argmax(1) == sets).float().mean().item()


def off_centre(generated: Tensor, real: Tensor, fill: str) -> tuple[float, float] | None:
    """The mean distance in pixels of uint8 generated images, and of real ones, from where real ones are centred.

    It is None if there is no generated image, or no plain background against which to find their centres.
    """
    if fill == "reflect" or len(generated) == 0:
        return None
    centring = Centring(to_unit(real), fill)
    return centring.distance(to_unit(generated)).mean().item(), centring.distance(to_unit(real)).mean().item()
