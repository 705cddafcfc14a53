"""What the deep architecture has beyond the photo one: a residual generator, and a wide discriminator of pixels."""

from torch import Tensor, nn

from fuzzlens.gan.image_spec import ImageSpec
from fuzzlens.gan.layers import ConditionalBlock, ProjectionHead


class DeepEncoder(nn.Module):
    """Turns noise into a latent map, which the reconstructor's first block normalises."""

    def __init__(self, canvas: ImageSpec) -> None:
        super().__init__()
        height, width = canvas.latent
        self._shape = (height, width, canvas.latent_channels)
        self.dense = nn.Linear(canvas.noise, height * width * canvas.latent_channels, bias=False)

    def forward(self, noise: Tensor, labels: Tensor) -> Tensor:
        return self.dense(noise).view(-1, *self._shape).permute(0, 3, 1, 2)


def _doubled(x: Tensor) -> Tensor:
    """Each pixel repeated two by two. Under CUDA's autocast, `interpolate` would do this in float32."""
    count, channels, height, width = x.shape
    repeated = x.permute(0, 2, 3, 1)[:, :, None, :, None].expand(count, height, 2, width, 2, channels)
    return repeated.reshape(count, 2 * height, 2 * width, channels).permute(0, 3, 1, 2)


class _DoublingBlock(nn.Module):
    """A residual block that doubles its map's size, as in Miyato and Koyama's conditional generator."""

    def __init__(self, channels: int, out_channels: int, classes: int) -> None:
        super().__init__()
        self.activate = ConditionalBlock(nn.Identity(), channels, classes)
        convolution = nn.Conv2d(channels, out_channels, 3, padding=1, bias=False)
        self.first = ConditionalBlock(convolution, out_channels, classes)
        self.second = nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False)
        self.shortcut = nn.Conv2d(channels, out_channels, 1, bias=False)

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        detail = self.first(_doubled(self.activate(x, labels)), labels)
        return _doubled(self.shortcut(x)) + self.second(detail)


class DeepReconstructor(nn.Module):
    """Turns a latent map and a class into an image."""

    def __init__(self, canvas: ImageSpec) -> None:
        super().__init__()
        self._height = canvas.height
        self._width = canvas.width
        self.blocks = nn.ModuleList()
        channels = canvas.latent_channels
        for out_channels in (192, 128, 64, 32) if canvas.large else (192, 128, 48):
            self.blocks.append(_DoublingBlock(channels, out_channels, canvas.classes))
            channels = out_channels
        self.pixels = nn.Sequential(
            nn.BatchNorm2d(channels), nn.ReLU(inplace=True), nn.Conv2d(channels, canvas.channels, 3, padding=1)
        )

    def forward(self, latent: Tensor, labels: Tensor) -> Tensor:
        for block in self.blocks:
            latent = block(latent, labels)
        return self.pixels(latent)[..., : self._height, : self._width].float().sigmoid()


def wide_discriminator(canvas: ImageSpec) -> ProjectionHead:
    """A discriminator of centred pixels that only the first stage uses. It is too large for a generator's file."""
    first_layers = [(32, 3, 1), (64, 4, 2)] if canvas.large else [(64, 3, 1)]
    layers = [*first_layers, (128, 4, 2), (128, 3, 1), (256, 4, 2), (256, 3, 1), (384, 4, 2), (384, 3, 1)]
    return ProjectionHead(canvas.channels, layers, canvas.classes, is_residual=True)
