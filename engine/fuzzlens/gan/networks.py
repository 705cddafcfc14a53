"""FuzzGAN's networks, sized to the data and to the model under test. Pixels are in [0, 1]."""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from fuzzlens.mutators.geometric import warp

NOISE = 24
TRUNCATION = 0.8  # a steered generator narrows its noise, trading the oddest styles for cleaner ones
MAX_SIDE = 64
_WIDTH = 64  # channels of the latent map
_POSE_LIMITS = (0.11, 0.11, math.radians(8), 0.08, 0.08, 0.08)  # mild enough to look like handwriting


@dataclass(frozen=True)
class ImageSpec:
    """The images to be drawn. Above 32 pixels a side, the networks gain a stage and residual blocks."""

    height: int
    width: int
    channels: int
    classes: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    @property
    def large(self) -> bool:
        return max(self.height, self.width) > 32

    @property
    def doublings(self) -> int:
        return 3 if self.large else 2

    @property
    def latent(self) -> tuple[int, int]:
        return math.ceil(self.height / 2**self.doublings), math.ceil(self.width / 2**self.doublings)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def _residual_block(width: int) -> nn.Module:
    return Residual(nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU())


class Encoder(nn.Module):
    """E: noise `[batch, NOISE]` and a class, to a latent map."""

    def __init__(self, canvas: ImageSpec) -> None:
        super().__init__()
        self.embedding = nn.Embedding(canvas.classes, 32)
        self.body = nn.Sequential(
            nn.Linear(NOISE + 32, 128, bias=False),
            nn.BatchNorm1d(128),
            nn.ReLU(),
            nn.Linear(128, _WIDTH * math.prod(canvas.latent), bias=False),
            nn.Unflatten(1, (_WIDTH, *canvas.latent)),
            nn.BatchNorm2d(_WIDTH),
            nn.ReLU(),
        )

    def forward(self, noise: Tensor, labels: Tensor) -> Tensor:
        latent = self.body(torch.cat([noise, self.embedding(labels)], 1))
        return latent.contiguous(memory_format=torch.channels_last)


class Transformer(nn.Module):
    """T: changes a latent map towards one neuron of one layer, and chooses a pose for the finished image.

    It starts out changing nothing.
    """

    def __init__(self, canvas: ImageSpec, neurons: int) -> None:
        super().__init__()
        half = _WIDTH // 2
        self.neuron, self.label = nn.Embedding(neurons, 32), nn.Embedding(canvas.classes, 16)
        self.condition = nn.Sequential(nn.Linear(48 + NOISE, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU())
        self.squeeze, self.modulate = nn.Conv2d(_WIDTH, half, 3, padding=1), nn.Linear(64, 2 * half)
        blocks = (Residual(nn.ReLU(), nn.Conv2d(half, half, 3, padding=1)) for _ in range(2 * canvas.large))
        self.blocks, self.expand = nn.Sequential(*blocks), nn.Conv2d(half, _WIDTH, 1)
        self.style, self.pose = nn.Linear(64, NOISE), nn.Linear(64, len(_POSE_LIMITS))
        for head in (self.expand, self.style, self.pose):
            nn.init.zeros_(head.weight)
            nn.init.zeros_(head.bias)  # type: ignore[arg-type]

    def aim(self, noise: Tensor, labels: Tensor, neurons: Tensor) -> Tensor:
        """`[batch, 64]`: what the other methods need to know about the target."""
        return self.condition(torch.cat([self.neuron(neurons), self.label(labels), noise], 1))

    def forward(self, latent: Tensor, aim: Tensor) -> Tensor:
        gain, shift = self.modulate(aim)[..., None, None].chunk(2, 1)
        return latent + self.expand(self.blocks(self.squeeze(latent) * (1 + gain) + shift).relu())


def place(x: Tensor, pose: Tensor) -> Tensor:
    """Shift, turn, slant and stretch each image. `pose` is `[batch, 6]` in [−1, 1], as shares of the limits."""
    across, down, angle, slant, wide, tall = (pose * pose.new_tensor(_POSE_LIMITS)).unbind(1)
    cos, sin = angle.cos(), angle.sin()
    entries = (cos * wide.exp(), slant - sin, 2 * across, sin, cos * tall.exp(), 2 * down)
    return warp(x, torch.stack(entries, 1).view(-1, 2, 3))


class Reconstructor(nn.Module):
    """R: a latent map to an image."""

    def __init__(self, canvas: ImageSpec) -> None:
        super().__init__()
        self._canvas = canvas
        layers: list[nn.Module] = []
        width = _WIDTH
        for narrower in (48, 32, 16)[-canvas.doublings :]:
            layers += [_residual_block(width)] if canvas.large else []
            layers += [nn.ConvTranspose2d(width, narrower, 4, 2, 1, bias=False), nn.BatchNorm2d(narrower), nn.ReLU()]
            width = narrower
        self.body = nn.Sequential(*layers, nn.Conv2d(width, canvas.channels, 3, padding=1))

    def forward(self, latent: Tensor) -> Tensor:
        return self.body(latent)[..., : self._canvas.height, : self._canvas.width].sigmoid()


class Generator(nn.Module):
    """g(noise, class, neuron) = R(T(E(noise, class), neuron)), with one T for each layer of the model under test.

    Neurons are numbered across all layers, whose sizes are `widths`. With no layers, it only draws the data.
    """

    def __init__(self, canvas: ImageSpec, widths: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.canvas, self.widths = canvas, widths
        self.starts = np.cumsum([0, *widths])
        # Poses start scattered by the noise, or all would slide into the one corner that fools the model best.
        self.scatter: Tensor
        self.register_buffer("scatter", torch.ones(()), persistent=bool(widths))
        self.encoder, self.reconstructor = Encoder(canvas), Reconstructor(canvas)
        self.transformers = nn.ModuleList(Transformer(canvas, width) for width in widths)

    def layer_of(self, neurons: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, neurons, side="right") - 1

    def forward(self, noise: Tensor, labels: Tensor, neurons: np.ndarray | None = None) -> Tensor:
        """`neurons` stays on the host, where it sorts the batch among the transformers."""
        if neurons is None:
            return self.reconstructor(self.encoder(noise, labels))
        return place(*self.draw(noise, labels, neurons))

    def draw(self, noise: Tensor, labels: Tensor, neurons: np.ndarray) -> tuple[Tensor, Tensor]:
        """The images before they are placed, and their poses."""
        layers, order = self.layer_of(neurons), self.layer_of(neurons).argsort(kind="stable")
        latents, poses = [], []
        for layer in np.unique(layers).tolist():
            chosen, transformer = np.flatnonzero(layers == layer), self.transformers[layer]
            assert isinstance(transformer, Transformer)
            rows, within = torch.from_numpy(np.stack([chosen, neurons[chosen] - self.starts[layer]])).to(noise.device)
            aim = transformer.aim(noise[rows], labels[rows], within)
            latent = self.encoder(TRUNCATION * noise[rows] + transformer.style(aim), labels[rows])
            latents.append(transformer(latent, aim))
            poses.append(transformer.pose(aim) + self.scatter * noise[rows, : len(_POSE_LIMITS)])
        back = torch.from_numpy(order.argsort()).to(noise.device)
        return self.reconstructor(torch.cat(latents))[back], torch.cat(poses)[back].atan().sin()


class Discriminator(nn.Module):
    """D: how real an image of a given class looks (by projection onto the class), and which class it shows."""

    def __init__(self, canvas: ImageSpec) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        width, height, across = canvas.channels, canvas.height, canvas.width
        for wider in (32, 48, 64, 96) if canvas.large else (32, 64, 96):
            layers += [spectral_norm(nn.Conv2d(width, wider, 3, 2, 1)), nn.LeakyReLU(0.2)]
            if canvas.large and wider > 32:
                layers.append(Residual(spectral_norm(nn.Conv2d(wider, wider, 3, padding=1)), nn.LeakyReLU(0.2)))
            width, height, across = wider, math.ceil(height / 2), math.ceil(across / 2)
        dense = spectral_norm(nn.Linear(width * height * across, 128))
        self.body = nn.Sequential(*layers, nn.Flatten(), dense, nn.LeakyReLU(0.2))
        self.real, self.projection = nn.Linear(128, 1), nn.Linear(128, canvas.classes, bias=False)
        self.classify = nn.Linear(128, canvas.classes)

    def forward(self, x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Logits of being real `[batch]`, and of each class `[batch, classes]`."""
        features = self.body((4 * x - 2).contiguous(memory_format=torch.channels_last))
        real = self.real(features) + self.projection(features).gather(1, labels[:, None])
        return real[:, 0], self.classify(features)


class Recogniser(nn.Module):
    """The noise from which the generator would draw a given image, as a mean and a log-variance."""

    def __init__(self, canvas: ImageSpec) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        width = canvas.channels
        for wider in (16, 32, 32)[: canvas.doublings]:
            layers += [nn.Conv2d(width, wider, 3, 2, 1), nn.ReLU()]
            width = wider
        self.body = nn.Sequential(*layers, nn.Flatten(), nn.Linear(width * math.prod(canvas.latent), 128))
        self.label, self.head = nn.Embedding(canvas.classes, 128), nn.Linear(128, 2 * NOISE)

    def forward(self, x: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        features = self.body((4 * x - 2).contiguous(memory_format=torch.channels_last)) + 0.1 * self.label(labels)
        return self.head(features.relu()).chunk(2, 1)


class LabelClassifier(nn.Module):
    """The classifier that holds a generated image to its label. It learns from real images alone."""

    def __init__(self, canvas: ImageSpec) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        width = canvas.channels
        for wider, stride in ((24, 2), *[(32, 2)] * canvas.large, (32, 1), (48, 2), (48, 1)):
            layers += [nn.Conv2d(width, wider, 3, stride, 1, bias=False), nn.BatchNorm2d(wider), nn.ReLU()]
            width = wider
        self.body = nn.Sequential(*layers)
        self.dense, self.classify = nn.Linear(width * math.prod(canvas.latent), 64), nn.Linear(64, canvas.classes)

    def features(self, x: Tensor) -> Tensor:
        return F.relu(self.dense(self.body(x.contiguous(memory_format=torch.channels_last)).flatten(1)))

    def forward(self, x: Tensor) -> Tensor:
        return self.classify(self.features(x))
