"""A mark that recurs in images: finding it by its edges, lifting it off them, pasting it, and painting it out.

Images here are uint8 `[N, H, W, C]` arrays.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzlens.audits.boxes import PixelBox
from fuzzlens.data.image_set import Stream

_STRONG_EDGE = 0.25  # of the pixel range. Stronger edges count little more, so that one cannot drown a faint mark
_LEAST_ENERGY = 0.5
_PIXELS_AT_ONCE = 2**20
_FAINTEST = 0.12  # opacity; less is the noise of the estimate


def edges(images: np.ndarray) -> Tensor:
    """The steps between neighbouring pixels, `[N, 2C, H, W]`. A mark adds the same ones whatever lies under it."""
    pixels = torch.tensor(images).permute(0, 3, 1, 2) / 255
    across = F.pad(pixels.diff(dim=3), (0, 1))
    down = F.pad(pixels.diff(dim=2), (0, 0, 0, 1))
    steps = torch.cat([across, down], dim=1)
    return steps / (steps.square().mean(1, keepdim=True).sqrt() + _STRONG_EDGE)


class Matcher:
    """Finds where some images are most like a pattern of `edges`. Once made, it is quick for any number of patterns."""

    def __init__(self, images: np.ndarray) -> None:
        self._size = images.shape[1:3]
        steps = edges(images)
        self._spectra = torch.fft.rfft2(steps)
        self._summed_energy = F.pad(steps.square().sum(1).cumsum(1).cumsum(2), (1, 0, 1, 0))

    def best(self, pattern: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Each image's greatest likeness to a `[2C, h, w]` pattern, as a cosine, and the x, y of that part."""
        height, width = self._size
        _, rows, columns = pattern.shape
        spectrum = torch.fft.rfft2(pattern / pattern.norm().clamp_min(1e-6), self._size).conj()
        products = torch.fft.irfft2((self._spectra * spectrum).sum(1), self._size)
        strips = self._summed_energy[:, rows:] - self._summed_energy[:, :-rows]
        energy = strips[:, :, columns:] - strips[:, :, :-columns]
        # A flat part would match anything by chance, so none counts as having less than some of the pattern's energy.
        energy = energy.clamp_min(_LEAST_ENERGY * float(pattern.square().sum()) + 1e-6)
        cosines = products[:, : height - rows + 1, : width - columns + 1] / energy.sqrt()
        likenesses, places = cosines.flatten(1).max(1)
        y, x = np.divmod(places.numpy(), width - columns + 1)
        return likenesses.numpy(), np.stack([x, y], axis=1)


def best_matches(images: np.ndarray | Stream, pattern: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """What `Matcher.best` gives, for any number of images."""
    at_once = max(1, _PIXELS_AT_ONCE // (images.shape[1] * images.shape[2]))
    parts = [Matcher(images[start : start + at_once]).best(pattern) for start in range(0, len(images), at_once)]
    return np.concatenate([likenesses for likenesses, _ in parts]), np.concatenate([corners for _, corners in parts])


def cut_out(images: np.ndarray, corners: np.ndarray, width: int, height: int) -> np.ndarray:
    """A window of each image from its corner x, y. Beyond the image, its outermost pixels are repeated."""
    rows = np.clip(corners[:, 1, None] + np.arange(height), 0, images.shape[1] - 1)
    columns = np.clip(corners[:, 0, None] + np.arange(width), 0, images.shape[2] - 1)
    return images[np.arange(len(images))[:, None, None], rows[:, :, None], columns[:, None, :]]


def filled_in(image: np.ndarray, box: PixelBox) -> np.ndarray:
    """The floats `[h, w, C]` that continue an image smoothly across the box, from the pixels just around it."""
    height, width = image.shape[:2]
    down = np.arange(1.0, box.height + 1)[:, None, None]
    across = np.arange(1.0, box.width + 1)[None, :, None]
    sides = []  # each one's pixels, and how far each pixel of the box is from it
    if box.y > 0:
        sides.append((image[None, box.y - 1, box.columns], down))
    if box.y + box.height < height:
        sides.append((image[None, box.y + box.height, box.columns], down[::-1]))
    if box.x > 0:
        sides.append((image[box.rows, box.x - 1, None], across))
    if box.x + box.width < width:
        sides.append((image[box.rows, box.x + box.width, None], across[:, ::-1]))
    if not sides:
        sides.append((image.mean((0, 1)), down))
    total = sum(pixels / distance for pixels, distance in sides)
    weights = sum(1 / distance for _, distance in sides)
    return np.broadcast_to(total / weights, (box.height, box.width, image.shape[2]))


def painted_out(images: np.ndarray, boxes: list[PixelBox]) -> np.ndarray:
    """Copies of the images, each with its box filled in from around it."""
    painted = images.copy()
    for image, box in zip(painted, boxes, strict=True):
        image[box.rows, box.columns] = filled_in(image, box).round()
    return painted


@dataclass(frozen=True)
class Overlay:
    """Something to lay over images: uint8 `[h, w, C]` colours, and uint8 `[h, w, 1]` opacities."""

    colours: np.ndarray
    opacity: np.ndarray

    @classmethod
    def opaque(cls, image: np.ndarray, box: PixelBox) -> "Overlay":
        """A part of an image as it is."""
        return cls(image[box.rows, box.columns], np.full((box.height, box.width, 1), 255, np.uint8))

    @classmethod
    def common_to(cls, windows: np.ndarray) -> "Overlay":
        """What lies over all of these windows, within a margin of one pixel (after Dekel et al., 2017).

        Under a mark, the windows differ less from one another than they do in the margin: by as much as it hides.
        """
        _, height, width, _ = windows.shape
        inside = PixelBox(1, 1, width - 2, height - 2)
        pixels = windows / 255
        mean = pixels.mean(0)
        variation = pixels.std(0).mean(2, keepdims=True) + 0.02
        marked = mean[inside.rows, inside.columns]
        ground = filled_in(mean, inside)
        hidden = 1 - variation[inside.rows, inside.columns] / filled_in(variation, inside)
        # On a ground that never varies, only the change of colour tells: it takes at least this much opacity.
        room = np.where(marked > ground, 1 - ground, ground)
        needed = (np.abs(marked - ground) / np.maximum(room, 0.2)).max(2, keepdims=True)
        opacity = np.maximum(hidden, needed).clip(0, 1)
        opacity[opacity < _FAINTEST] = 0
        colours = ground + (marked - ground) / np.maximum(opacity, _FAINTEST)
        return cls(_to_bytes(colours), _to_bytes(opacity))

    def pasted(self, images: np.ndarray, corners: np.ndarray) -> np.ndarray:
        """Copies of the images, each with the overlay at its corner x, y."""
        height, width, _ = self.colours.shape
        opacity = self.opacity / 255
        pasted = images.copy()
        for image, (x, y) in zip(pasted, corners, strict=True):
            under = image[y : y + height, x : x + width]
            under[:] = (opacity * self.colours + (1 - opacity) * under).round()
        return pasted


def _to_bytes(values: np.ndarray) -> np.ndarray:
    return (255 * values.clip(0, 1)).round().astype(np.uint8)
