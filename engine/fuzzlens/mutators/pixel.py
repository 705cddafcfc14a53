"""Mutators that change pixel values and move nothing."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzlens.models.pixels import grey
from fuzzlens.mutators.base import Mutator, Parameters, Target
from fuzzlens.mutators.noise import noise
from fuzzlens.settings.transforms import BlurSettings, BrightnessSettings, ContrastSettings, NoiseSettings


class Contrast(Mutator, settings=ContrastSettings):
    """m + factor·(x − m), where m is the mean luma."""

    def apply(self, x: Tensor, parameters: Parameters, target: Target) -> Tensor:
        mean = grey(x).mean((1, 2, 3), keepdim=True)
        return (x - mean).mul_(parameters["factor"]).add_(mean)


class Brightness(Mutator, settings=BrightnessSettings):
    """factor·x + offset."""

    def apply(self, x: Tensor, parameters: Parameters, target: Target) -> Tensor:
        return (x * parameters["factor"]).add_(parameters["offset"])


class Blur(Mutator, settings=BlurSettings):
    """A separable Gaussian cut off at three standard deviations, with the edge pixels repeated outwards."""

    def apply(self, x: Tensor, parameters: Parameters, target: Target) -> Tensor:
        reach = math.ceil(3 * parameters.host("radius").max())
        sigma = parameters["radius"].clamp_min(1e-3)
        offsets = torch.arange(-reach, reach + 1, device=x.device).view(-1, 1, 1, 1, 1)
        # Each image's kernel ends at its own reach, so its result does not depend on the rest of the batch.
        beyond_reach = offsets.abs() >= 3 * sigma + 1
        weights = (-0.5 * (offsets / sigma) ** 2).exp().masked_fill_(beyond_reach, 0)
        weights /= weights.sum(0)
        blurred = F.pad(x, (reach,) * 4, mode="replicate")
        for axis in (2, 3):
            padded = blurred
            size = x.shape[axis]
            blurred = padded.narrow(axis, 0, size) * weights[0]
            for tap in range(1, len(weights)):
                blurred.addcmul_(padded.narrow(axis, tap, size), weights[tap])
        return blurred


class Noise(Mutator, settings=NoiseSettings):
    """Gaussian noise on every value, then whole pixels set to black or white."""

    def apply(self, x: Tensor, parameters: Parameters, target: Target) -> Tensor:
        noisy = torch.addcmul(x, noise("normal", parameters["key"], x.shape[1:]), parameters["std"])
        if not parameters.host("speckle").any():
            return noisy
        chance = noise("uniform", parameters["key"], (1, *x.shape[2:]))
        share = parameters["speckle"]
        black_or_white = (chance < share / 2).float()
        return torch.where(chance < share, black_or_white, noisy)
