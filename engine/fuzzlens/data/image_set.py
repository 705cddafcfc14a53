"""Images and labels in the one form the engine uses, from the forms people have."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fuzzlens.errors import DataError

_CHANNELS = (1, 3)


@dataclass(frozen=True)
class ImageSet:
    """`images` is uint8 `[N, H, W, C]` with C of 1 or 3; `labels` is int64 `[N]`, or None if unlabelled."""

    name: str
    images: np.ndarray
    labels: np.ndarray | None

    @classmethod
    def from_arrays(cls, name: str, images: Any, labels: Any = None) -> "ImageSet":
        """Accepts arrays or tensors: channels first, last or absent; 8-bit or in [0, 1]; labels plain or one-hot."""
        pixels = _to_bytes(name, _channels_last(name, _to_array(name, images)))
        classes = None if labels is None else _to_classes(name, _to_array(name, labels), len(pixels))
        return cls(name, np.ascontiguousarray(pixels), classes)

    def __len__(self) -> int:
        return len(self.images)

    @property
    def shape(self) -> tuple[int, int, int]:
        """Height, width and channels of one image."""
        return self.images.shape[1:]

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr(self.images.shape).encode())
        digest.update(self.images.data)
        digest.update(b"" if self.labels is None else self.labels.tobytes())
        return digest.hexdigest()


def _to_array(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except (ValueError, TypeError):
        raise DataError(f"{name} is not one array. Give images of one size, stacked as N×H×W×C.") from None
    if array.dtype.kind not in "biuf":
        raise DataError(f"{name} holds {array.dtype} values. Images and labels must be numbers; classes count from 0.")
    return array


def _channels_last(name: str, images: np.ndarray) -> np.ndarray:
    if images.size == 0:
        raise DataError(f"{name} holds no images. Give at least one.")
    if images.ndim == 3:
        return images[..., None]
    if images.ndim == 4 and images.shape[3] in _CHANNELS:
        return images
    if images.ndim == 4 and images.shape[1] in _CHANNELS:
        return images.transpose(0, 2, 3, 1)
    raise DataError(f"The images in {name} have shape {images.shape}. Reshape them to N×H×W×C, with 1 or 3 channels.")


def _to_bytes(name: str, images: np.ndarray) -> np.ndarray:
    if images.dtype == np.uint8:
        return images
    low, high = float(images.min()), float(images.max())
    if not np.isfinite([low, high]).all():
        raise DataError(f"The images in {name} contain NaN or infinity. Remove or repair those images.")
    if images.dtype.kind in "fb" and low >= -1e-6 and high <= 1 + 1e-6:
        return np.rint(images.astype(np.float32) * 255).astype(np.uint8)
    if images.dtype.kind in "iu" and low >= 0 and high <= 255:
        return images.astype(np.uint8)
    advice = (
        "They look normalised: give the plain pixels, and subtract the mean inside the model."
        if low < 0
        else "Convert them to uint8 (0 to 255) or to floats from 0 to 1."
    )
    raise DataError(f"The images in {name} are {images.dtype} from {low:.3g} to {high:.3g}. {advice}")


def _to_classes(name: str, labels: np.ndarray, count: int) -> np.ndarray:
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)
    if labels.shape != (count,):
        raise DataError(f"{name} has {count} images but labels of shape {labels.shape}. Give one class per image.")
    wrong = ~np.isfinite(labels) | (labels < 0) | (labels != np.floor(labels))
    if wrong.any():
        raise DataError(f"{name} has the label {labels[wrong][0]}. Labels must be whole numbers from 0.")
    return labels.astype(np.int64)
