"""Bringing pixels to the size, colours, normalisation and memory layout that a network takes."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzlens.data.decoding import Framing
from fuzzlens.models.network import Network, Origin
from fuzzlens.models.pixels import grey
from fuzzlens.settings.model_options import Crop

# PyTorch resamples in fewer ways than Pillow, so the others get the nearest that it has.
_STAND_INS = {"lanczos": "bicubic", "hamming": "bilinear"}
_TORCH_MODES = {"nearest": "nearest-exact", "box": "area"}
_JUST_OVER_HALF = 0.5001  # so that a value between two levels is rounded up on every device


def is_enlarged_whole(network: Network, height: int, width: int) -> bool:
    """Whether images are as small as CIFAR-10's, and so are enlarged with no crop unless the user chooses a framing."""
    assert network.shape is not None
    is_chosen = network.is_chosen("crop") or network.is_chosen("interpolation")
    return not is_chosen and _has_its_proportions(network, height, width) and height <= network.shape[1] / 2


def _has_its_proportions(network: Network, height: int, width: int) -> bool:
    assert network.shape is not None
    return height * network.shape[2] == width * network.shape[1]


def resizing_of_arrays(network: Network, height: int, width: int) -> tuple[Crop | None, str | None]:
    """The network's own crop and interpolation, each if it applies to images that are resized in the model's pass.

    Otherwise they are stretched, with bilinear interpolation.
    """
    if network.is_beside:  # images of its own proportions were cropped for the model under test already
        is_like_a_file = network.origin("crop") > Origin.ASSUMED and not _has_its_proportions(network, height, width)
    else:
        is_like_a_file = not is_enlarged_whole(network, height, width)
    is_like_a_file &= not network.follows_old_rules
    crop = Crop(network.crop_mode, network.crop)
    interpolation = _STAND_INS.get(network.interpolation, network.interpolation)
    return (
        crop if is_like_a_file or network.is_chosen("crop") else None,
        interpolation if is_like_a_file or network.is_chosen("interpolation") else None,
    )


class Preprocessor:
    """Turns `[batch, C, H, W]` floats in [0, 1] into a network's input. Every step is differentiable."""

    def __init__(self, network: Network, device: torch.device) -> None:
        self.layout = torch.contiguous_format
        self._shape = network.shape
        self._network = network
        self._takes_bgr = network.channel_order == "bgr"
        self._border = torch.tensor(network.border_colour, device=device).float().view(3, 1, 1)
        self._statistics: Tensor | None = None  # the mean and the standard deviation, as [2, 3, 1, 1]
        if network.normalisation is not None:
            per_channel = [np.resize(values, 3).tolist() for values in network.normalisation]
            self._statistics = torch.tensor(per_channel, device=device).float().view(2, 3, 1, 1)

    def __call__(self, pixels: Tensor) -> Tensor:
        pixels = self.resized(pixels)
        if self._takes_bgr:
            pixels = pixels.flip(1)
        return self._normalised(pixels).to(memory_format=self.layout)

    def resized(self, pixels: Tensor) -> Tensor:
        """The pixels in the network's own size and number of colours, which are still in the order RGB."""
        if self._shape is None or pixels.shape[1:] == self._shape:
            return pixels
        channels, height, width = self._shape
        if pixels.shape[1] != channels:
            pixels = grey(pixels).expand(-1, channels, -1, -1)
        crop, interpolation = resizing_of_arrays(self._network, *pixels.shape[2:])
        if crop is None or pixels.shape[2:] == (height, width):
            return _resampled(pixels, height, width, interpolation or "bilinear")
        framing = Framing((height, width, channels), crop.share, mode=crop.mode)
        scaled_width, scaled_height = framing.scaled_size(width=pixels.shape[3], height=pixels.shape[2])
        resample = _resampled if self._network.follows_old_rules else _resampled_in_bytes
        return self._middle(resample(pixels, scaled_height, scaled_width, interpolation or "bilinear"), height, width)

    def _middle(self, pixels: Tensor, height: int, width: int) -> Tensor:
        """The middle `height` × `width` of the pixels. Where they end sooner, the border has the model's mean."""
        own_height, own_width = pixels.shape[2:]
        left = self._margin(width - own_width)
        top = self._margin(height - own_height)
        margins = [left, width - own_width - left, top, height - own_height - top]  # a negative one crops
        border = self._border[: pixels.shape[1]]
        return F.pad(pixels - border, margins) + border

    def _margin(self, spare: int) -> int:
        """The first of two margins, rounded as torchvision's crop and timm's border round it."""
        return spare // 2 if spare > 0 and not self._network.follows_old_rules else round(spare / 2)

    def _normalised(self, pixels: Tensor) -> Tensor:
        if self._statistics is None:
            return pixels
        if pixels.shape[1] == 3:
            mean, std = self._statistics
        else:
            mean, std = self._statistics.mean(1, keepdim=True)
        return (pixels - mean).div_(std)


def _resampled(pixels: Tensor, height: int, width: int, interpolation: str) -> Tensor:
    if interpolation in _TORCH_MODES:
        return F.interpolate(pixels, [height, width], mode=_TORCH_MODES[interpolation])
    resampled = F.interpolate(pixels, [height, width], mode=interpolation, antialias=True)
    return resampled.clamp(0, 1) if interpolation == "bicubic" else resampled


def _resampled_in_bytes(pixels: Tensor, height: int, width: int, interpolation: str) -> Tensor:
    """As Pillow resamples a file: across and then down, with 8 bits after each. The gradient ignores the rounding."""
    for rows in (pixels.shape[2], height):
        pixels = _resampled(pixels, rows, width, interpolation)
        levels = (255 * pixels.detach() + _JUST_OVER_HALF).floor()
        pixels = pixels + (levels / 255 - pixels.detach())
    return pixels
