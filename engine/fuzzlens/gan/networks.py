"""FuzzGAN's networks, sized to the data and to the model under test. Pixels are in [0, 1].

The layers' attribute names are the keys of stored weights, so they cannot change. Nor can the order in which the layers
are made, which sets their seeded initial weights and numbers an optimiser's stored state.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from fuzzlens.gan.image_spec import NOISE, ImageSpec
from fuzzlens.gan.photo_networks import PhotoClassifier, PhotoDiscriminator, PhotoEncoder, PhotoReconstructor
from fuzzlens.models.devices import padded_size
from fuzzlens.models.transfers import upload, upload_together
from fuzzlens.mutators.geometric import warp

TRUNCATION = 0.8  # a steered generator narrows its noise, trading the oddest styles for cleaner ones
MAX_SIDE = 64
# Shift across, shift down, angle, slant, and the logarithms of the two stretches: mild enough to look like handwriting.
_POSE_LIMITS = (0.11, 0.11, math.radians(8), 0.08, 0.08, 0.08)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Encoder(nn.Module):
    """The paper's E, which turns noise `[batch, NOISE]` and a class into a latent map."""

    def __init__(self, canvas: ImageSpec) -> None:
        super().__init__()
        self.embedding = nn.Embedding(canvas.classes, 32)
        self.body = nn.Sequential(
            nn.Linear(NOISE + self.embedding.embedding_dim, 128, bias=False),
            nn.BatchNorm1d(128),
            nn.ReLU(),
            nn.Linear(128, canvas.latent_channels * math.prod(canvas.latent), bias=False),
            nn.Unflatten(1, (canvas.latent_channels, *canvas.latent)),
            nn.BatchNorm2d(canvas.latent_channels),
            nn.ReLU(),
        )

    def forward(self, noise: Tensor, labels: Tensor) -> Tensor:
        latent = self.body(torch.cat([noise, self.embedding(labels)], dim=1))
        return latent.contiguous(memory_format=torch.channels_last)


class Transformer(nn.Module):
    """The paper's T, which changes a latent map towards one neuron of one layer. It starts out changing nothing.

    Its `style` head also shifts the noise that the encoder gets, and its `pose` head places the finished image.
    """

    def __init__(self, canvas: ImageSpec, neurons: int) -> None:
        super().__init__()
        channels = 32
        self.neuron = nn.Embedding(neurons, 32)
        self.label = nn.Embedding(canvas.classes, 16)
        inputs = self.neuron.embedding_dim + self.label.embedding_dim + canvas.noise
        self.condition = nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU())
        kernel = 1 if canvas.photo else 3  # a photo generator's latent map is small and deep
        self.squeeze = nn.Conv2d(canvas.latent_channels, channels, kernel, padding=kernel // 2)
        self.modulate = nn.Linear(64, 2 * channels)  # a gain and a shift for each channel
        self.blocks = nn.Sequential()
        if canvas.large:
            for _ in range(2):
                self.blocks.append(Residual(nn.ReLU(), nn.Conv2d(channels, channels, 3, padding=1)))
        self.expand = nn.Conv2d(channels, canvas.latent_channels, 1)
        self.style = nn.Linear(64, canvas.noise)
        self.pose = nn.Linear(64, len(_POSE_LIMITS))
        for head in (self.expand, self.style, self.pose):
            for parameter in head.parameters():
                nn.init.zeros_(parameter)

    def aim(self, noise: Tensor, labels: Tensor, neurons: Tensor) -> Tensor:
        """The vector `[batch, 64]` that tells `forward` and the heads what to aim at. `neurons` count in the layer."""
        return self.condition(torch.cat([self.neuron(neurons), self.label(labels), noise], dim=1))

    def forward(self, latent: Tensor, aim: Tensor) -> Tensor:
        gain, shift = self.modulate(aim)[..., None, None].chunk(2, dim=1)
        modulated = self.squeeze(latent) * (1 + gain) + shift
        return latent + self.expand(self.blocks(modulated).relu())


def place(x: Tensor, pose: Tensor, fill: str = "black") -> Tensor:
    """Shift, turn, slant and stretch each image. `pose` is `[batch, 6]` in [−1, 1], as shares of the limits."""
    limits = upload(np.array(_POSE_LIMITS), pose.device)
    across, down, angle, slant, log_width, log_height = (pose * limits).unbind(1)
    cos = angle.cos()
    sin = angle.sin()
    # The warp's coordinates run from −1 to 1, so a shift by a share of the side counts double.
    top_row = [cos * log_width.exp(), slant - sin, 2 * across]
    bottom_row = [sin, cos * log_height.exp(), 2 * down]
    return warp(x, torch.stack(top_row + bottom_row, dim=1).view(-1, 2, 3), fill)


class Reconstructor(nn.Module):
    """The paper's R, which turns a latent map into an image. The map already holds the class."""

    def __init__(self, canvas: ImageSpec) -> None:
        super().__init__()
        self._height = canvas.height
        self._width = canvas.width
        self.body = nn.Sequential()
        channels = canvas.latent_channels
        for out_channels in (48, 32, 16) if canvas.large else (32, 16):
            if canvas.large:
                convolution = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
                self.body.append(Residual(convolution, nn.BatchNorm2d(channels), nn.ReLU()))
            doubling = nn.ConvTranspose2d(channels, out_channels, 4, stride=2, padding=1, bias=False)
            self.body.extend([doubling, nn.BatchNorm2d(out_channels), nn.ReLU()])
            channels = out_channels
        self.body.append(nn.Conv2d(channels, canvas.channels, 3, padding=1))

    def forward(self, latent: Tensor, labels: Tensor | None = None) -> Tensor:
        # The latent map's size was rounded up, so the image may have rows and columns to spare.
        return self.body(latent)[..., : self._height, : self._width].sigmoid()


class Generator(nn.Module):
    """The generator g(noise, class, neuron) = R(T(E(noise, class), neuron)), with a T for each layer of the model.

    Neurons are numbered across all layers, whose sizes are `widths`. With no layers, it only draws the data.

    Attributes:
        starts: the number of each layer's first neuron, and then the count of all neurons.
        scatter: 1 if the noise also scatters the poses, and 0 if it does not.
    """

    scatter: Tensor

    def __init__(self, canvas: ImageSpec, widths: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.canvas = canvas
        self.widths = widths
        self.starts = np.cumsum([0, *widths])
        # Poses start scattered by the noise, or all would slide into the one corner that fools the model best.
        self.register_buffer("scatter", torch.ones(()), persistent=bool(widths))
        self.encoder = PhotoEncoder(canvas) if canvas.photo else Encoder(canvas)
        self.reconstructor = PhotoReconstructor(canvas) if canvas.photo else Reconstructor(canvas)
        self.transformers = nn.ModuleList(Transformer(canvas, width) for width in widths)

    def layer_of(self, neurons: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, neurons, side="right") - 1

    def forward(self, noise: Tensor, labels: Tensor, neurons: np.ndarray | None = None) -> Tensor:
        """Draw `[batch, C, H, W]` images. `neurons` stays on the host, where it sorts them among the transformers."""
        if neurons is None:
            return self.reconstructor(self.encoder(noise, labels), labels)
        images, poses = self.draw(noise, labels, neurons)
        return place(images, poses, self.canvas.fill)

    def draw(self, noise: Tensor, labels: Tensor, neurons: np.ndarray) -> tuple[Tensor, Tensor]:
        """The images before they are placed, and their poses."""
        pads = noise.device.type != "cpu" and not self.encoder.training  # a repeat would change a batch's statistics
        by_layer, original_order = self._sort_by_layer(neurons, noise.device, pads=pads)
        latents = []
        poses = []
        for layer, rows, targets in by_layer:
            latent, pose = self._steer(layer, noise[rows], labels[rows], targets)
            latents.append(latent)
            poses.append(pose)
        images = self.reconstructor(torch.cat(latents)[original_order], labels)
        bounded_poses = torch.cat(poses)[original_order].atan().sin()  # x / √(1 + x²), which lies within ±1
        return images, bounded_poses

    def aim(self, noise: Tensor, labels: Tensor, neurons: np.ndarray) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """The two halves of `draw`: the noise that the encoder gets, and a function that draws from it, with no pose.

        The function keeps these classes and neurons for any other noise that it is given.
        """
        by_layer, original_order = self._sort_by_layer(neurons, noise.device)
        styled = TRUNCATION * noise
        groups = []
        for layer, rows, targets in by_layer:
            transformer = self.transformers[layer]
            assert isinstance(transformer, Transformer)
            aim = transformer.aim(noise[rows], labels[rows], targets)
            styled = styled.index_add(0, rows, transformer.style(aim))
            groups.append((transformer, rows, aim))

        def render(encoder_noise: Tensor) -> Tensor:
            latent = self.encoder(encoder_noise, labels)
            steered = torch.cat([transformer(latent[rows], aim) for transformer, rows, aim in groups])
            return self.reconstructor(steered[original_order], labels)

        return styled, render

    def _sort_by_layer(
        self, neurons: np.ndarray, device: torch.device, *, pads: bool = False
    ) -> tuple[list[tuple[int, Tensor, Tensor]], Tensor]:
        """Each layer that is aimed at, with its rows and their neurons within it; and the order that undoes this.

        With `pads`, a layer's rows are repeated up to their `padded_size`.
        """
        layers = self.layer_of(neurons)
        aimed_at = np.unique(layers).tolist()
        groups = [np.flatnonzero(layers == layer) for layer in aimed_at]
        if pads:
            groups = [np.resize(rows, padded_size(len(rows))) for rows in groups]
        _, first_places = np.unique(np.concatenate(groups), return_index=True)
        within_layer = neurons - np.asarray(self.starts)[layers]
        tables = [np.stack([rows, within_layer[rows]]) for rows in groups]
        original_order, *device_tables = upload_together([first_places, *tables], device)
        by_layer = [(layer, table[0], table[1]) for layer, table in zip(aimed_at, device_tables, strict=True)]
        return by_layer, original_order

    def _steer(self, layer: int, noise: Tensor, labels: Tensor, neurons: Tensor) -> tuple[Tensor, Tensor]:
        """The latent maps and the unbounded poses of images that aim at `neurons` of one layer."""
        transformer = self.transformers[layer]
        assert isinstance(transformer, Transformer)
        aim = transformer.aim(noise, labels, neurons)
        latent = self.encoder(TRUNCATION * noise + transformer.style(aim), labels)
        steered = transformer(latent, aim)
        pose = transformer.pose(aim) + self.scatter * noise[:, : len(_POSE_LIMITS)]
        return steered, pose


def _centred(x: Tensor) -> Tensor:
    """The pixels moved from [0, 1] to [−2, 2], in the layout that convolves fastest."""
    return (4 * x - 2).contiguous(memory_format=torch.channels_last)


class Discriminator(nn.Module):
    """The paper's D, which tells how real an image of a given class looks, and which class it shows."""

    def __init__(self, canvas: ImageSpec) -> None:
        super().__init__()
        self.body = nn.Sequential()
        height, width, channels = canvas.shape
        for out_channels in (32, 48, 64, 96) if canvas.large else (32, 64, 96):
            halving = spectral_norm(nn.Conv2d(channels, out_channels, 3, stride=2, padding=1))
            self.body.extend([halving, nn.LeakyReLU(0.2)])
            channels = out_channels
            height = math.ceil(height / 2)
            width = math.ceil(width / 2)
            if canvas.large and channels > 32:
                convolution = spectral_norm(nn.Conv2d(channels, channels, 3, padding=1))
                self.body.append(Residual(convolution, nn.LeakyReLU(0.2)))
        dense = spectral_norm(nn.Linear(channels * height * width, 128))
        self.body.extend([nn.Flatten(), dense, nn.LeakyReLU(0.2)])
        self.real = nn.Linear(128, 1)
        self.projection = nn.Linear(128, canvas.classes, bias=False)
        self.classify = nn.Linear(128, canvas.classes)

    def forward(self, x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of being real `[batch]`, and of each class `[batch, classes]`."""
        features = self.body(_centred(x))
        realness = self.real(features) + self.projection(features).gather(1, labels[:, None])
        return realness[:, 0], self.classify(features)


class Recogniser(nn.Module):
    """The encoder of a variational autoencoder: it estimates the noise from which the generator would draw an image."""

    def __init__(self, canvas: ImageSpec) -> None:
        super().__init__()
        self.body = nn.Sequential()
        channels = canvas.channels
        for out_channels in (16, 32, 32) if canvas.large else (16, 32):
            self.body.extend([nn.Conv2d(channels, out_channels, 3, stride=2, padding=1), nn.ReLU()])
            channels = out_channels
        self.body.extend([nn.Flatten(), nn.Linear(channels * math.prod(canvas.latent), 128)])
        self.label = nn.Embedding(canvas.classes, 128)
        self.head = nn.Linear(128, 2 * NOISE)

    def forward(self, x: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        """The mean and the log-variance of the noise, each `[batch, NOISE]`."""
        features = self.body(_centred(x)) + 0.1 * self.label(labels)
        return self.head(features.relu()).chunk(2, dim=1)


class LabelClassifier(nn.Module):
    """The classifier that holds a generated image to its label. It learns from real images alone.

    Stored weights, the attributes that hold one and the objective's setting call it `keeper`: it keeps the label.
    """

    def __init__(self, canvas: ImageSpec) -> None:
        super().__init__()
        if canvas.large:
            channels_and_strides = [(24, 2), (32, 2), (32, 1), (48, 2), (48, 1)]
        else:
            channels_and_strides = [(24, 2), (32, 1), (48, 2), (48, 1)]
        self.body = nn.Sequential()
        channels = canvas.channels
        for out_channels, stride in channels_and_strides:
            convolution = nn.Conv2d(channels, out_channels, 3, stride=stride, padding=1, bias=False)
            self.body.extend([convolution, nn.BatchNorm2d(out_channels), nn.ReLU()])
            channels = out_channels
        self.dense = nn.Linear(channels * math.prod(canvas.latent), 64)
        self.classify = nn.Linear(64, canvas.classes)

    def features(self, x: Tensor) -> Tensor:
        maps = self.body(x.contiguous(memory_format=torch.channels_last))
        return F.relu(self.dense(maps.flatten(1)))

    def forward(self, x: Tensor) -> Tensor:
        return self.classify(self.features(x))


AnyDiscriminator = Discriminator | PhotoDiscriminator
AnyLabelClassifier = LabelClassifier | PhotoClassifier
