"""Bringing pixels to the size, colours, normalisation and memory layout that a network takes."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzlens.models.network import Network
from fuzzlens.models.pixels import grey


class Preprocessor:
    """Turns `[batch, C, H, W]` floats in [0, 1] into a network's input. Every step is differentiable."""

    def __init__(self, network: Network, device: torch.device) -> None:
        self.layout = torch.contiguous_format
        self._shape = network.shape
        self._statistics: Tensor | None = None  # the mean and the standard deviation, as [2, 3, 1, 1]
        if network.normalisation is not None:
            per_channel = [np.resize(values, 3).tolist() for values in network.normalisation]
            self._statistics = torch.tensor(per_channel, device=device).float().view(2, 3, 1, 1)

    def __call__(self, pixels: Tensor) -> Tensor:
        return self._normalised(self.resized(pixels)).to(memory_format=self.layout)

    def resized(self, pixels: Tensor) -> Tensor:
        """The pixels in the network's own size and colours."""
        if self._shape is None or pixels.shape[1:] == self._shape:
            return pixels
        channels, height, width = self._shape
        if pixels.shape[1] != channels:
            pixels = grey(pixels).expand(-1, channels, -1, -1)
        return F.interpolate(pixels, [height, width], mode="bilinear", antialias=True)

    def _normalised(self, pixels: Tensor) -> Tensor:
        if self._statistics is None:
            return pixels
        if pixels.shape[1] == 3:
            mean, std = self._statistics
        else:
            mean, std = self._statistics.mean(1, keepdim=True)
        return (pixels - mean).div_(std)
