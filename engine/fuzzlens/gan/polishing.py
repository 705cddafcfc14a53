"""Polishing a generator of photographs against a second discriminator, which judges a pretrained network's features.

A network that has learnt ImageNet knows windows, edges and foliage, as a classifier of a few classes does not
(Kumari et al.). It must come late: against it, a generator that cannot draw yet collapses.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fuzzlens.errors import ModelError
from fuzzlens.gan.learning import Losses, rate_schedule
from fuzzlens.gan.photo_learning import Adversary, PhotoLearning, gan_adam
from fuzzlens.gan.photo_networks import PatchHead
from fuzzlens.messages import Fix
from fuzzlens.models.hubs import from_timm
from fuzzlens.models.network import Network

PRETRAINED = "timm:resnet18.tv_in1k"
_SIDE = 96  # nearer to the scale that it learnt at; its last feature map is then 3×3
_BATCH = 16
_RATE_SHARE = 0.45  # of the first stage's rates
_WEIGHT = 0.5  # where the first stage's discriminator has 1
_WARM_UP_STEPS = 150  # an untrained discriminator would mislead the generator
_AVERAGING = 0.003
_STANDARD_IMAGES = 256


def open_pretrained() -> Network:
    try:
        return from_timm(PRETRAINED, pretrained=True)
    except ModelError:
        raise ModelError(
            f"Cannot download {PRETRAINED} (47 MB), against which the generator is polished.",
            Fix("check the connection"),
            Fix("train without polishing, for vaguer pictures", "polish_steps", "0"),
        ) from None


class _Features:
    """The feature maps of a frozen ResNet's four stages. Each channel has mean 0 and deviation 1 on `real` pixels."""

    def __init__(self, pretrained: Network, real: Tensor) -> None:
        self._resnet: Any = pretrained.module.to(real.device).to(memory_format=torch.channels_last)
        self._resnet.eval().requires_grad_(False)
        assert pretrained.normalisation is not None
        self._mean, self._std = (real.new_tensor(values).view(1, -1, 1, 1) for values in pretrained.normalisation)
        self._standards = [torch.std_mean(maps, (0, 2, 3), keepdim=True) for maps in self._raw(real)]

    def _raw(self, pixels: Tensor) -> list[Tensor]:
        normalised = (F.interpolate(pixels, (_SIDE, _SIDE), mode="bilinear") - self._mean) / self._std
        packed = normalised.contiguous(memory_format=torch.channels_last)
        return self._resnet.forward_intermediates(packed, indices=4, intermediates_only=True)

    def read(self, pixels: Tensor) -> list[Tensor]:
        return [
            (maps - mean.to(maps.dtype)) / (std + 0.05).to(maps.dtype)  # a channel may be all but dead
            for maps, (std, mean) in zip(self._raw(pixels), self._standards, strict=True)
        ]


class Polishing:
    """Goes on training the first stage's networks, in place. Its attributes are those of `Learning`."""

    def __init__(self, first: PhotoLearning, pretrained: Network) -> None:
        self._first = first
        self.generator = first.generator
        self.keeper = first.keeper
        real, _ = first.real.sample(np.random.default_rng(0), _STANDARD_IMAGES)
        self._features = _Features(pretrained, real)
        classes = first.generator.canvas.classes
        self.networks = nn.ModuleList(
            [
                PatchHead(64, [(64, 4, 2), (128, 4, 2), (128, 3, 2)], classes),
                PatchHead(128, [(128, 4, 2), (128, 3, 2)], classes),
                PatchHead(256, [(128, 1, 1), (128, 3, 2)], classes),
                PatchHead(512, [(256, 1, 1), (128, 1, 1)], classes),
            ]
        ).to(real.device)
        self.optimisers = {"heads": gan_adam(self.networks)}

    def step(self, rng: np.random.Generator, step: int, steps: int) -> Losses:
        """Train on one batch. This is number `step` of the stage's `steps`."""
        weight = _WEIGHT * min(1, step / _WARM_UP_STEPS)
        second = Adversary(self._features.read, self._realness, self.optimisers["heads"], weight)
        losses = self._first.contest(rng, _BATCH, _RATE_SHARE * rate_schedule(step, steps), second)
        self._first.average(_AVERAGING)
        return losses

    def _realness(self, maps: Sequence[Tensor], labels: Tensor) -> Tensor:
        """Each patch's logit of being real, `[batch, 4 × 9]`."""
        return torch.cat([head(each, labels) for head, each in zip(self.networks, maps, strict=True)], dim=1)
