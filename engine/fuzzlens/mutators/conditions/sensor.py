"""The conditions that add a sensor's noise."""

import torch
from torch import Tensor

from fuzzlens.mutators.base import Parameters
from fuzzlens.mutators.conditions.base import Condition
from fuzzlens.mutators.noise import noise
from fuzzlens.settings.condition_tables import GaussianNoiseSettings, ImpulseNoiseSettings, ShotNoiseSettings

_FINEST_GRAIN = 1e-4


class GaussianNoise(Condition, settings=GaussianNoiseSettings):
    def change(self, x: Tensor, parameters: Parameters) -> Tensor:
        return noise("normal", parameters["key"], x.shape[1:]).mul_(parameters["sigma"]).add_(x)


class ShotNoise(Condition, settings=ShotNoiseSettings):
    """Poisson(x·c)/c, where c photons make white."""

    def change(self, x: Tensor, parameters: Parameters) -> Tensor:
        one_photon = parameters["grain"].clamp_min(_FINEST_GRAIN).square()
        counts = poisson_quantile(x / one_photon, noise("normal", parameters["key"], x.shape[1:]))
        return counts.mul_(one_photon)


def poisson_quantile(rate: Tensor, z: Tensor) -> Tensor:
    """The Poisson counts that lie as far along their distributions as `z` does along the standard normal.

    A sampler would need a random generator, and would give unrelated counts at nearby rates. Counts of 0 and 1 are
    exact here, and larger ones come from the Cornish–Fisher expansion.
    """
    deviation = rate.sqrt()
    z_squared = z.square()
    counts = torch.addcmul(rate, deviation, z).add_(z_squared, alpha=1 / 6).sub_(1 / 6)
    counts.addcdiv_(z_squared.add_(2).mul_(z), deviation.clamp_min_(1), value=-1 / 72)
    counts.round_().clamp_min_(2)

    quantile = torch.erf(z * 0.5**0.5).add_(1).mul_(0.5)
    chance_of_none = rate.clamp_max(50).neg_().exp_()  # the limit keeps exp from its slow path for tiny results
    chance_of_at_most_one = torch.addcmul(chance_of_none, chance_of_none, rate)
    counts.sub_(1).mul_(chance_of_at_most_one.lt_(quantile))
    return counts.add_(chance_of_none.lt_(quantile))


class ImpulseNoise(Condition, settings=ImpulseNoiseSettings):
    """Each value, with the chance `share`, turns black or white."""

    def change(self, x: Tensor, parameters: Parameters) -> Tensor:
        chance = noise("uniform", parameters["key"], x.shape[1:])
        half_share = parameters["share"] / 2
        is_white = chance.clone().gt_(1 - half_share)
        is_not_black = chance.ge_(half_share)
        return torch.maximum(is_not_black.mul_(x), is_white)
