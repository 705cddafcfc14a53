"""What a generator's networks are sized to."""

import math
from dataclasses import dataclass
from typing import Literal

NOISE = 24  # the length of a small generator's noise vector
_PHOTO_NOISE = 64
SMALL_SIDE = 32  # images with a longer side need networks with an extra stage

Architecture = Literal["small", "photo", "large-photo"]


@dataclass(frozen=True)
class ImageSpec:
    """The images to be drawn, and the networks that draw them. Each network takes one as its `canvas`.

    Attributes:
        architecture: small networks, which suit digits and symbols, or those of `photo_networks`, with or without
            their stage for large images.
        fill: what shows where a pose has moved the image away, as for a warp.
    """

    height: int
    width: int
    channels: int
    classes: int
    architecture: Architecture = "small"
    fill: str = "black"

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    @property
    def photo(self) -> bool:
        """Whether its networks are made for photographs."""
        return self.architecture != "small"

    @property
    def large_photo(self) -> bool:
        return self.architecture == "large-photo"

    @property
    def large(self) -> bool:
        """Whether small networks need an extra stage and residual blocks."""
        return max(self.height, self.width) > SMALL_SIDE

    @property
    def noise(self) -> int:
        """The length of a noise vector."""
        return _PHOTO_NOISE if self.photo else NOISE

    @property
    def doublings(self) -> int:
        """How many times the latent map is doubled in size on its way to an image."""
        if self.large_photo:
            return 4
        return 3 if self.large or self.photo else 2

    @property
    def latent(self) -> tuple[int, int]:
        """The height and width of the latent map."""
        factor = 2**self.doublings
        return math.ceil(self.height / factor), math.ceil(self.width / factor)

    @property
    def latent_channels(self) -> int:
        return 256 if self.photo else 64
