"""Giving the same changed image to two models that resize and crop image files in different ways."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from fuzzlens.data import decoding
from fuzzlens.data.decoding import Framing, Shape
from fuzzlens.data.folders import Files
from fuzzlens.errors import DataChangedError, DataError, describe

_LONGEST_SIDE = 2048  # of an image that is changed whole, so that a panorama does not fill the memory


@dataclass(frozen=True)
class TwoFramings:
    """Image files, with the framing of each model. `file_numbers` has the place among the `files` of each row.

    To change each model's own frame would give them different inputs: the same noise is another thing at another size.
    So the whole image is changed once, as a camera would change it, and is framed afterwards.
    """

    files: Files
    file_numbers: np.ndarray
    old: Framing
    new: Framing

    @property
    def usual_shape(self) -> Shape:
        """The shape at which an image of the files' most common size is changed."""
        ((height, width, _), _), *_ = self.files.shapes.most_common(1)
        width, height = self._whole_size(width, height)
        return height, width, self._channels

    @property
    def _channels(self) -> int:
        return max(self.old.shape[2], self.new.shape[2])

    def read(self, row: int) -> Image.Image:
        name = self.files.names[self.file_numbers[row]]
        try:
            return decoding.decode(self.files.tree.read(name), self.files.whites)
        except DataChangedError:
            raise
        except Exception as error:
            raise DataError(f"Cannot read {name} ({describe(error)}). Repair or remove that file.") from error

    def whole(self, image: Image.Image) -> np.ndarray:
        """All of an image as uint8 `[H, W, C]`, shrunk as far as both models would shrink it."""
        image = image.convert("L" if self._channels == 1 else "RGB")
        image = image.resize(self._whole_size(image.width, image.height), Image.Resampling.BICUBIC)
        return np.asarray(image).reshape(image.height, image.width, self._channels)

    def _whole_size(self, width: int, height: int) -> tuple[int, int]:
        zoom = 0.0
        for framing in (self.old, self.new):
            scaled_width, scaled_height = framing.scaled_size(width=width, height=height)
            zoom = max(zoom, scaled_width / width, scaled_height / height)
        zoom = min(zoom, 1, _LONGEST_SIDE / max(width, height))
        return max(1, round(width * zoom)), max(1, round(height * zoom))


def as_picture(image: np.ndarray) -> Image.Image:
    """A uint8 `[H, W, C]` array in the form that a framing takes."""
    return Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
