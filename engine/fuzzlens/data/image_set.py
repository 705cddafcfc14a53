"""Images and labels in the one form the engine uses, from the forms people have."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fuzzlens.data.stream import Stream
from fuzzlens.errors import DataError

_CHANNELS = (1, 3)
_CHUNK_BYTES = 2**26


@dataclass(frozen=True)
class ImageSet:
    """`images` is uint8 `[N, H, W, C]` with C of 1 or 3; `labels` is int64 `[N]`, or None if unlabelled.

    Attributes:
        names: if there are any, `labels` number these folders or words, and are not yet any model's classes.
        class_names: what the classes are called, where the data knows.
        skipped: a line for each file that was left out, with the reason.
        notes: whatever else the user should know about how it was read.
    """

    name: str
    images: np.ndarray | Stream
    labels: np.ndarray | None
    names: tuple[str, ...] = ()
    class_names: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def from_arrays(cls, name: str, images: Any, labels: Any = None) -> "ImageSet":
        """Accepts arrays or tensors: channels first, last or absent; 8-bit or in [0, 1]; labels plain, one-hot or
        words. A memory-mapped array stays on disk."""
        array = _channels_last(name, _to_array(name, images))
        convert = _converter(name, array)
        pixels = _mapped(array, convert) if isinstance(images, np.memmap) else np.ascontiguousarray(convert(array))
        if labels is None:
            return cls(name, pixels, None)
        names: tuple[str, ...] = ()
        if not hasattr(labels, "detach") and (words := np.asarray(labels)).dtype.kind in "SU":
            unique, labels = np.unique(words.astype(str), return_inverse=True)
            names = tuple(unique.tolist())
        return cls(name, pixels, _to_classes(name, _to_array(name, labels), len(pixels)), names)

    def __len__(self) -> int:
        return len(self.images)

    @property
    def shape(self) -> tuple[int, int, int]:
        """Height, width and channels of one image."""
        return self.images.shape[1:]  # type: ignore[return-value]

    def subset(self, rows: np.ndarray) -> "ImageSet":
        images = self.images.subset(rows) if isinstance(self.images, Stream) else self.images[rows]
        return replace(self, images=images, labels=None if self.labels is None else self.labels[rows])

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr(self.images.shape).encode())
        digest.update(self.images.fingerprint.encode() if isinstance(self.images, Stream) else self.images.data)
        digest.update(b"" if self.labels is None else self.labels.tobytes())
        return digest.hexdigest()


def _mapped(array: np.ndarray, convert: Callable[[np.ndarray], np.ndarray]) -> Stream:
    digest, step = hashlib.sha256(), max(1, _CHUNK_BYTES // array[0].nbytes)
    for start in range(0, len(array), step):
        digest.update(array[start : start + step].tobytes())
    return Stream(array.shape, lambda rows: np.ascontiguousarray(convert(array[rows])), digest.hexdigest())


def _to_array(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except (ValueError, TypeError):
        raise DataError(f"{name} is not one array. Give images of one size, stacked as N×H×W×C.") from None
    if array.dtype.kind not in "biuf":
        raise DataError(f"{name} holds {array.dtype} values. Images must be numbers, and labels numbers or words.")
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


def _converter(name: str, images: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """What turns any part of `images` into bytes."""
    if images.dtype == np.uint8:
        return np.asarray
    low, high = float(images.min()), float(images.max())
    if not np.isfinite([low, high]).all():
        raise DataError(f"The images in {name} contain NaN or infinity. Remove or repair those images.")
    if images.dtype.kind in "fb" and low >= -1e-6 and high <= 1 + 1e-6:
        return lambda part: np.rint(part.astype(np.float32) * 255).astype(np.uint8)
    if images.dtype.kind in "iu" and low >= 0 and high <= 255:
        return lambda part: part.astype(np.uint8)
    if images.dtype.kind == "u" and images.dtype.itemsize == 2:
        return lambda part: np.rint(part / np.float32(257)).astype(np.uint8)
    advice = (
        "They look normalised: give the plain pixels, and name the normalisation apart (--normalise)."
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
