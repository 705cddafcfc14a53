"""A proved mark as a thing to take home: a condition that pastes it, and a remedy that makes it mean nothing."""

import base64
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from safetensors.numpy import load

from fuzzlens.audits.boxes import PixelBox
from fuzzlens.audits.marks import Overlay, best_matches, painted_out
from fuzzlens.data.image_set import Stream
from fuzzlens.errors import DataError
from fuzzlens.models.pixels import to_bytes, to_device, to_host, to_unit
from fuzzlens.records import Arrays

_USUAL_SHARE = 0.2  # of the places where it was found
_PASTED_SHARE = 0.4
_PAINTED_SHARE = 0.3


@dataclass(frozen=True)
class Mark:
    """A mark that an audit found in images of `shape`. The file that the audit exports holds one.

    Attributes:
        pattern: its edges.
        thresholds: the likeness to them from which an image has it anywhere, and at a place where it is usual.
        corners: `[N, 2]`, its x, y in some images that have it.
    """

    overlay: Overlay
    pattern: np.ndarray
    thresholds: np.ndarray
    corners: np.ndarray
    shape: tuple[int, ...]

    def arrays(self) -> Arrays:
        arrays = {**vars(self.overlay), **{key: value for key, value in vars(self).items() if key != "overlay"}}
        return {key: np.ascontiguousarray(value) for key, value in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        overlay = Overlay(arrays["colours"], arrays["opacity"])
        shape = tuple(arrays["shape"].tolist())
        return cls(overlay, arrays["pattern"], arrays["thresholds"], arrays["corners"], shape)

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls.from_arrays(load(base64.b64decode(text)))

    def _box_at(self, corner: np.ndarray) -> PixelBox:
        height, width, _ = self.overlay.colours.shape
        return PixelBox(0, 0, width, height).at(*corner)

    def _draw_corners(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.corners[rng.integers(len(self.corners), size=count)]

    def _require_shape(self, images: np.ndarray) -> None:
        if images.shape[1:] != self.shape:
            raise DataError(
                f"The mark was found in images of shape {self.shape}, and these have {images.shape[1:]}. "
                "Bring them to that size first."
            )

    def find(self, images: np.ndarray | Stream) -> tuple[np.ndarray, np.ndarray]:
        """Whether each of some uint8 `[N, H, W, C]` images has it, and its x, y there.

        A faint likeness will do if it is greatest at the very pixel where the mark usually is, which is seldom chance.
        """
        likenesses, corners = best_matches(images, torch.tensor(self.pattern))
        places, counts = np.unique(self.corners, axis=0, return_counts=True)
        usual = places[counts >= max(3, _USUAL_SHARE * len(self.corners))]
        is_at_a_usual_place = (corners[:, None] == usual).all(2).any(1)
        anywhere, at_a_usual_place = self.thresholds
        return likenesses >= np.where(is_at_a_usual_place, at_a_usual_place, anywhere), corners

    def paste(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A uint8 `[H, W, C]` or `[H, W]` image with the mark at one of the places where it was found."""
        images = np.atleast_3d(image)[None]
        self._require_shape(images)
        return self.overlay.pasted(images, self._draw_corners(1, rng)).reshape(image.shape)

    def painted_out_of(self, images: np.ndarray) -> np.ndarray:
        """Copies of uint8 `[N, H, W, C]` images, without the mark."""
        has_mark, corners = self.find(images)
        return self._painted_over(images, has_mark, corners)

    def _painted_over(self, images: np.ndarray, chosen: np.ndarray, corners: np.ndarray) -> np.ndarray:
        copies = images.copy()
        copies[chosen] = painted_out(images[chosen], [self._box_at(corner) for corner in corners[chosen]])
        return copies

    def scatter(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Uint8 `[N, H, W, C]` images from which the mark is painted out, and then pasted on some by lot.

        Some are painted over where there is no mark, or the smudge would become the next shortcut.
        """
        self._require_shape(images)
        has_mark, found = self.find(images)
        corners = np.where(has_mark[:, None], found, self._draw_corners(len(images), rng))
        painted, pasted = rng.random((2, len(images))) < [[_PAINTED_SHARE], [_PASTED_SHARE]]
        scattered = self._painted_over(images, painted | has_mark, corners)
        scattered[pasted] = self.overlay.pasted(scattered[pasted], self._draw_corners(pasted.sum(), rng))
        return scattered

    def remedy(self, images: Any) -> Any:
        """`scatter` as a transform for a training loop, to go after resizing and before any other augmentation.

        It takes a PIL image, or a `[C, H, W]` or `[batch, C, H, W]` tensor of bytes or of floats in [0, 1], and gives
        back the same kind. Its random choices follow `torch.manual_seed`.
        """
        if isinstance(images, Image.Image):
            from torchvision.transforms.functional import pil_to_tensor, to_pil_image  # slow to import

            return to_pil_image(self.remedy(pil_to_tensor(images)))
        if images.ndim == 3:
            return self.remedy(images[None])[0]
        if images.is_floating_point():
            return to_unit(self.remedy(to_bytes(images))).to(images.dtype)
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        return to_device(self.scatter(to_host(images), rng), images.device)
