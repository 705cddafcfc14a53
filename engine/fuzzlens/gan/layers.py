"""The layers that several of the generator's networks share. Attribute names are the keys of stored weights."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

_LEAST_SIDE = 16  # which a discriminator's halvings need


def centred_photo(x: Tensor) -> Tensor:
    """The pixels moved to [−2, 2], in the layout that convolves fastest, and padded if the image is tiny."""
    centred = 4 * x - 2
    height, width = x.shape[2:]
    if min(height, width) < _LEAST_SIDE:
        centred = F.pad(centred, (0, max(0, _LEAST_SIDE - width), 0, max(0, _LEAST_SIDE - height)))
    return centred.contiguous(memory_format=torch.channels_last)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class ConditionalBlock(nn.Module):
    """A convolution to so many `channels`, batch normalisation with a gain and a shift for each class, and a ReLU."""

    def __init__(self, convolution: nn.Module, channels: int, classes: int) -> None:
        super().__init__()
        self.convolution = convolution
        self.norm = nn.BatchNorm2d(channels, affine=False)
        self.modulation = nn.Embedding(classes, 2 * channels)
        nn.init.zeros_(self.modulation.weight)

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        normalised = self.norm(self.convolution(x))
        gain, shift = self.modulation(labels).to(normalised.dtype)[..., None, None].chunk(2, dim=1)
        return (normalised * (1 + gain) + shift).relu_()


class ProjectionHead(nn.Module):
    """Scores how real a feature map of a given class looks. Each of `layers` is (out channels, kernel, stride).

    If it `is_residual`, each layer that keeps the map's shape is added to its input.
    """

    def __init__(
        self, channels: int, layers: Sequence[tuple[int, int, int]], classes: int, *, is_residual: bool = False
    ) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for out_channels, kernel, stride in layers:
            convolution = nn.Conv2d(channels, out_channels, kernel, stride, padding=(kernel - 1) // 2)
            layer = [spectral_norm(convolution), nn.LeakyReLU(0.2, inplace=True)]
            keeps_shape = stride == 1 and out_channels == channels
            self.body.extend([Residual(*layer)] if is_residual and keeps_shape else layer)
            channels = out_channels
        self.real = spectral_norm(nn.Linear(channels, 1))
        self.projection = spectral_norm(nn.Linear(channels, classes, bias=False))

    def forward(self, feature_map: Tensor, labels: Tensor) -> Tensor:
        features = self.body(feature_map).sum((2, 3))
        return (self.real(features) + self.projection(features).gather(1, labels[:, None])).float()
