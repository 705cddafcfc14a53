"""A rectangle of an image's pixels."""

from typing import NamedTuple

import numpy as np

_OUTLINES = np.array([(255, 60, 160), (40, 255, 140)])  # the one that stands out more is used


class PixelBox(NamedTuple):
    """Its top left corner, its width and its height, in pixels."""

    x: int
    y: int
    width: int
    height: int

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def rows(self) -> slice:
        return slice(self.y, self.y + self.height)

    @property
    def columns(self) -> slice:
        return slice(self.x, self.x + self.width)

    def at(self, x: int, y: int) -> "PixelBox":
        return PixelBox(int(x), int(y), self.width, self.height)

    def overlap(self, other: "PixelBox") -> int:
        """The area that the two share."""
        across = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        down = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        return max(0, across) * max(0, down)

    def grown(self, margin: int, shape: tuple[int, ...]) -> "PixelBox":
        """The box with a margin on every side, as far as an image of this shape has room."""
        return PixelBox(self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin).within(
            shape
        )

    def within(self, shape: tuple[int, ...]) -> "PixelBox":
        """The part that lies in an image of this shape. Its width or height is 0 if there is none."""
        height, width = shape[:2]
        left, right = np.clip([self.x, self.x + self.width], 0, width).tolist()
        top, bottom = np.clip([self.y, self.y + self.height], 0, height).tolist()
        return PixelBox(left, top, max(0, right - left), max(0, bottom - top))

    def elsewhere(self, shape: tuple[int, ...], rng: np.random.Generator) -> "PixelBox":
        """A box of the same size at a random place, which shares as little with this one as a few tries allow."""
        height, width = shape[:2]
        corners = rng.integers([width - self.width + 1, height - self.height + 1], size=(16, 2))
        return min((self.at(*corner) for corner in corners), key=self.overlap)

    def outlined(self, image: np.ndarray) -> np.ndarray:
        """An RGB copy of a uint8 `[H, W, C]` image with a line around the box. A small image is enlarged first."""
        factor = max(1, 128 // max(image.shape[:2]))
        picture = np.broadcast_to(image, (*image.shape[:2], 3)).repeat(factor, 0).repeat(factor, 1)
        inner = PixelBox(*(factor * value for value in self))
        outer = inner.grown(max(2, max(picture.shape) // 90), picture.shape)
        mean_colour = picture[outer.rows, outer.columns].mean((0, 1))
        framed = picture.copy()
        framed[outer.rows, outer.columns] = _OUTLINES[np.abs(_OUTLINES - mean_colour).sum(1).argmax()]
        framed[inner.rows, inner.columns] = picture[inner.rows, inner.columns]
        return framed
