"""The larger networks that draw photographs. Pixels are in [0, 1].

They are a conditional GAN with a projection discriminator (Miyato and Koyama) that also judges the features of a frozen
classifier (Kumari et al.). The layers' attribute names are the keys of stored weights, so they cannot change.

For large images each network has one thin stage more, next to the pixels. The rest then works at half the side, and so
at a quarter of the cost.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from fuzzlens.gan.image_spec import ImageSpec

_LEAST_SIDE = 16  # which the discriminator's halvings need


def _centred(x: Tensor) -> Tensor:
    """The pixels moved to [−2, 2], in the layout that convolves fastest, and padded if the image is tiny."""
    centred = 4 * x - 2
    height, width = x.shape[2:]
    if min(height, width) < _LEAST_SIDE:
        centred = F.pad(centred, (0, max(0, _LEAST_SIDE - width), 0, max(0, _LEAST_SIDE - height)))
    return centred.contiguous(memory_format=torch.channels_last)


class PhotoEncoder(nn.Module):
    """Turns noise into a latent map. The class comes in later: given it here, the generator ignores its noise."""

    def __init__(self, canvas: ImageSpec) -> None:
        super().__init__()
        self._shape = (*canvas.latent, canvas.latent_channels)
        self.dense = nn.Linear(canvas.noise, math.prod(self._shape), bias=False)
        self.norm = nn.BatchNorm2d(canvas.latent_channels)

    def forward(self, noise: Tensor, labels: Tensor) -> Tensor:
        latent = self.dense(noise).view(-1, *self._shape).permute(0, 3, 1, 2)
        return self.norm(latent).relu()


class _ConditionalBlock(nn.Module):
    """A convolution, batch normalisation with a gain and a shift for each class, and a ReLU."""

    def __init__(self, convolution: nn.Conv2d | nn.ConvTranspose2d, classes: int) -> None:
        super().__init__()
        self.convolution = convolution
        self.norm = nn.BatchNorm2d(convolution.out_channels, affine=False)
        self.modulation = nn.Embedding(classes, 2 * convolution.out_channels)
        nn.init.zeros_(self.modulation.weight)

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        normalised = self.norm(self.convolution(x))
        gain, shift = self.modulation(labels).to(normalised.dtype)[..., None, None].chunk(2, dim=1)
        return (normalised * (1 + gain) + shift).relu_()


class PhotoReconstructor(nn.Module):
    """Turns a latent map and a class into an image."""

    def __init__(self, canvas: ImageSpec) -> None:
        super().__init__()
        self._height = canvas.height
        self._width = canvas.width
        self.blocks = nn.ModuleList()
        channels = canvas.latent_channels
        for out_channels in (128, 64):
            doubling = nn.ConvTranspose2d(channels, out_channels, 4, stride=2, padding=1, bias=False)
            convolution = nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False)
            self.blocks.append(_ConditionalBlock(doubling, canvas.classes))
            self.blocks.append(_ConditionalBlock(convolution, canvas.classes))
            channels = out_channels
        if canvas.large_photo:
            doubling = nn.ConvTranspose2d(channels, 32, 4, stride=2, padding=1, bias=False)
            self.blocks.append(_ConditionalBlock(doubling, canvas.classes))
            channels = doubling.out_channels
        # The last doubling writes four pixels at each place, which costs far less than a feature map at full size.
        self.pixels = nn.Conv2d(channels, 4 * canvas.channels, 3, padding=1)

    def forward(self, latent: Tensor, labels: Tensor) -> Tensor:
        for block in self.blocks:
            latent = block(latent, labels)
        image = F.pixel_shuffle(self.pixels(latent), 2)
        return image[..., : self._height, : self._width].float().sigmoid()


class PhotoClassifier(nn.Module):
    """The label classifier for photographs. It learns from real images alone, and is frozen before any is drawn."""

    WIDTHS = (48, 96, 160)

    def __init__(self, canvas: ImageSpec) -> None:
        super().__init__()
        fine, middle, coarse = self.WIDTHS
        if canvas.large_photo:
            stem = [*self._layer(canvas.channels, 16, kernel=4, stride=2), *self._layer(16, 32, kernel=4, stride=2)]
        else:
            stem = self._layer(canvas.channels, 32, kernel=4, stride=2)
        self.stages = nn.ModuleList(
            [
                nn.Sequential(*stem, *self._layer(32, fine)),
                nn.Sequential(*self._layer(fine, middle, stride=2), *self._layer(middle, middle)),
                nn.Sequential(*self._layer(middle, coarse, stride=2), *self._layer(coarse, coarse)),
            ]
        )
        self.classify = nn.Linear(coarse, canvas.classes)

    @staticmethod
    def _layer(channels: int, out_channels: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
        convolution = nn.Conv2d(channels, out_channels, kernel, stride, padding=1, bias=False)
        return [convolution, nn.BatchNorm2d(out_channels), nn.ReLU()]

    def read(self, x: Tensor) -> tuple[list[Tensor], Tensor]:
        """The centred pixels followed by each stage's feature map, and the logits."""
        maps = [_centred(x)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps, self.classify(maps[-1].mean((2, 3)))

    def forward(self, x: Tensor) -> Tensor:
        _, logits = self.read(x)
        return logits


class _ProjectionHead(nn.Module):
    """Scores how real a feature map of a given class looks. Each of `layers` is (out channels, kernel, stride)."""

    def __init__(self, channels: int, layers: Sequence[tuple[int, int, int]], classes: int) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for out_channels, kernel, stride in layers:
            convolution = nn.Conv2d(channels, out_channels, kernel, stride, padding=(kernel - 1) // 2)
            self.body.extend([spectral_norm(convolution), nn.LeakyReLU(0.2, inplace=True)])
            channels = out_channels
        self.real = spectral_norm(nn.Linear(channels, 1))
        self.projection = spectral_norm(nn.Linear(channels, classes, bias=False))

    def forward(self, feature_map: Tensor, labels: Tensor) -> Tensor:
        features = self.body(feature_map).sum((2, 3))
        return (self.real(features) + self.projection(features).gather(1, labels[:, None])).float()


class PatchHead(_ProjectionHead):
    """Scores each patch of the map by itself, `[batch, patches]`."""

    def forward(self, feature_map: Tensor, labels: Tensor) -> Tensor:
        features = self.body(feature_map).flatten(2).transpose(1, 2)
        of_label = self.projection(features).take_along_dim(labels[:, None, None], dim=2)
        return (self.real(features) + of_label)[..., 0].float()


class PhotoDiscriminator(nn.Module):
    """Four discriminators in one: of the pixels, and of each of the label classifier's feature maps."""

    def __init__(self, canvas: ImageSpec, classifier: PhotoClassifier) -> None:
        super().__init__()
        self._read = classifier.read  # a method, so that the classifier is neither trained nor stored as part of this
        fine, middle, coarse = classifier.WIDTHS
        stem = [(16, 4, 2), (32, 4, 2)] if canvas.large_photo else [(32, 4, 2)]
        self.heads = nn.ModuleList(
            [
                _ProjectionHead(canvas.channels, [*stem, (64, 4, 2), (64, 3, 1), (128, 4, 2)], canvas.classes),
                _ProjectionHead(fine, [(64, 4, 2), (96, 4, 2)], canvas.classes),
                _ProjectionHead(middle, [(96, 3, 2), (128, 3, 1)], canvas.classes),
                _ProjectionHead(coarse, [(128, 3, 1), (128, 1, 1)], canvas.classes),
            ]
        )

    def realness(self, maps: Sequence[Tensor], labels: Tensor) -> Tensor:
        """Each head's logit of being real, `[batch, 4]`, for the maps that the classifier read."""
        scores = [head(feature_map, labels) for head, feature_map in zip(self.heads, maps, strict=True)]
        return torch.cat(scores, dim=1)

    def forward(self, x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of being real `[batch, 4]`, and of each class `[batch, classes]`."""
        maps, class_logits = self._read(x)
        return self.realness(maps, labels), class_logits
