"""The conditions that change the light or its colour."""

import numpy as np
import torch
from torch import Tensor

from fuzzlens.models.pixels import grey
from fuzzlens.models.transfers import upload
from fuzzlens.mutators.base import Parameters
from fuzzlens.mutators.conditions.base import Condition, per_image
from fuzzlens.mutators.noise import chances, noise
from fuzzlens.settings.condition_tables import (
    ColourCastSettings,
    GlareSettings,
    LowContrastSettings,
    LowLightSettings,
    ShadowSettings,
)

_NEARLY_BLACK = 1e-6
_DARK_CURRENT = 0.1  # the light whose shot noise equals the noise of a sensor in the dark
_PENUMBRA = 0.08  # the width of a shadow's edge, as a share of the side
_SHADOW_RANGE = 0.3  # its edge passes within half of this share of the side from the centre


class Glare(Condition, settings=GlareSettings):
    """`lift` is added to the value of HSV, which keeps the hue and the saturation."""

    def change(self, x: Tensor, parameters: Parameters) -> Tensor:
        visible = x + _NEARLY_BLACK  # so that black turns grey
        value = visible.amax(1, keepdim=True)
        return visible.mul_((value + parameters["lift"]).clamp_max_(1).div_(value))


class LowContrast(Condition, settings=LowContrastSettings):
    """Each channel moves towards its own mean."""

    def change(self, x: Tensor, parameters: Parameters) -> Tensor:
        mean = x.mean(3, keepdim=True).mean(2, keepdim=True)  # by rows, or threads would split the sum by batch size
        return (x - mean).mul_(parameters["contrast"]).add_(mean)


class LowLight(Condition, settings=LowLightSettings):
    """The image dimmed by `gain`, with noise whose variance grows with the light that is left."""

    def change(self, x: Tensor, parameters: Parameters) -> Tensor:
        dimmed = x * parameters["gain"]
        deviation = (dimmed + _DARK_CURRENT).sqrt_().mul_(parameters["grain"])
        return dimmed.addcmul_(deviation, noise("normal", parameters["key"], x.shape[1:]))


class ColourCast(Condition, settings=ColourCastSettings):
    """The image through a filter of a random hue, under a thin veil of the same hue."""

    def change(self, x: Tensor, parameters: Parameters) -> Tensor:
        (hue,) = chances(parameters.host("key"), 1)
        primaries = np.arange(3) / 3
        colours = np.clip(0.5 + np.cos(2 * np.pi * (hue[:, None] - primaries)), 0, 1)
        tint = upload(colours, x.device).view(-1, 3, 1, 1)
        if x.shape[1] == 1:
            tint = grey(tint)
        transmitted = (1 - parameters["filter"] * (1 - tint)) * (1 - parameters["veil"])
        return (x * transmitted).add_(parameters["veil"] * tint)


class Shadow(Condition, settings=ShadowSettings):
    """All on one side of a soft, straight edge is darkened. The edge passes near the centre, in any direction."""

    def change(self, x: Tensor, parameters: Parameters) -> Tensor:
        height, width = x.shape[2:]
        direction, place = chances(parameters.host("key"), 2)
        angle = 2 * np.pi * direction
        down = (torch.arange(height, device=x.device)[:, None] + 0.5) / height - 0.5
        across = (torch.arange(width, device=x.device) + 0.5) / width - 0.5
        edge = per_image(_SHADOW_RANGE * (place - 0.5), x.device)
        past_edge = down * per_image(np.sin(angle), x.device) + (across * per_image(np.cos(angle), x.device) - edge)
        shade = (past_edge / _PENUMBRA + 0.5).clamp_(0, 1)
        return x * (1 - shade.mul_(parameters["depth"]))
