"""Bringing pixels to the size, colours, normalisation and memory layout that a network takes."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzlens.data.decoding import Framing
from fuzzlens.models.network import Network
from fuzzlens.models.pixels import grey
from fuzzlens.settings.model_options import Crop

# PyTorch resamples in fewer ways than Pillow, so the others get the nearest that it has.
_STAND_INS = {"lanczos": "bicubic", "hamming": "bilinear"}
_TORCH_MODES = {"nearest": "nearest-exact", "box": "area"}


def interpolation_of_arrays(network: Network) -> str:
    """How images are resampled when they are resized in the model's pass, and not as they are read from files."""
    if not network.is_chosen("interpolation"):
        return "bilinear"
    return _STAND_INS.get(network.interpolation, network.interpolation)


class Preprocessor:
    """Turns `[batch, C, H, W]` floats in [0, 1] into a network's input. Every step is differentiable."""

    def __init__(self, network: Network, device: torch.device) -> None:
        self.layout = torch.contiguous_format
        self._shape = network.shape
        self._crop = Crop(network.crop_mode, network.crop) if network.is_chosen("crop") else None
        self._interpolation = interpolation_of_arrays(network)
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
        if self._crop is None or pixels.shape[2:] == (height, width):
            return self._resampled(pixels, height, width)
        framing = Framing((height, width, channels), self._crop.share, mode=self._crop.mode)
        scaled_width, scaled_height = framing.scaled_size(width=pixels.shape[3], height=pixels.shape[2])
        return self._middle(self._resampled(pixels, scaled_height, scaled_width), height, width)

    def _resampled(self, pixels: Tensor, height: int, width: int) -> Tensor:
        if self._interpolation in _TORCH_MODES:
            return F.interpolate(pixels, [height, width], mode=_TORCH_MODES[self._interpolation])
        resampled = F.interpolate(pixels, [height, width], mode=self._interpolation, antialias=True)
        return resampled.clamp(0, 1) if self._interpolation == "bicubic" else resampled

    def _middle(self, pixels: Tensor, height: int, width: int) -> Tensor:
        """The middle `height` × `width` of the pixels. Where they end sooner, the border has the model's mean."""
        own_height, own_width = pixels.shape[2:]
        left = round((width - own_width) / 2)
        top = round((height - own_height) / 2)
        margins = [left, width - own_width - left, top, height - own_height - top]  # a negative one crops
        border = self._border[: pixels.shape[1]]
        return F.pad(pixels - border, margins) + border

    def _normalised(self, pixels: Tensor) -> Tensor:
        if self._statistics is None:
            return pixels
        if pixels.shape[1] == 3:
            mean, std = self._statistics
        else:
            mean, std = self._statistics.mean(1, keepdim=True)
        return (pixels - mean).div_(std)
