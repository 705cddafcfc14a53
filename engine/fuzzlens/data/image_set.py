"""Images and labels in the one form the engine uses, from the forms people have."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fuzzlens.data.levels import OVERSHOOT, Levels, to_eight_bits
from fuzzlens.data.unchanged import unchanged_rows
from fuzzlens.errors import DataError
from fuzzlens.messages import Fix
from fuzzlens.records import Fact


@dataclass(frozen=True)
class Stream:
    """Images that are indexed like a uint8 `[N, H, W, C]` array.

    Attributes:
        fetch: gives the images at an array of row numbers.
        fingerprint: stands for the pixels in a hash.
    """

    shape: tuple[int, ...]
    fetch: Callable[[np.ndarray], np.ndarray]
    fingerprint: str

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        if isinstance(rows, slice | int):
            rows = range(len(self))[rows]
        wanted = np.array(rows, np.int64)
        images = self.fetch(wanted.reshape(-1)) if wanted.size else np.empty(0, np.uint8)
        return images.reshape(*wanted.shape, *self.shape[1:])

    def subset(self, rows: np.ndarray) -> "Stream":
        """A stream of the images at these row numbers."""
        return Stream(
            shape=(len(rows), *self.shape[1:]),
            fetch=lambda picks: self.fetch(rows[picks]),
            fingerprint=f"{self.fingerprint} {rows.tolist()}",
        )

    def in_memory(self) -> "Stream":
        """A copy that needs no file, to send to another machine."""
        images = self[:]
        return Stream(self.shape, images.__getitem__, self.fingerprint)


_CHANNELS = (1, 3)
_CHUNK_BYTES = 2**26
_IMAGES_GLANCED_AT = 100


@dataclass(frozen=True)
class ImageSet:
    """Images of one shape, with their labels if they have any.

    Attributes:
        images: uint8 `[N, H, W, C]`, with C of 1 or 3.
        labels: int64 `[N]`, or None if the images are unlabelled.
        names: if there are any, `labels` number these folders or words, and are not yet any model's classes.
        class_names: what the classes are called, where the data knows.
        skipped: a line for each file that was left out, with the reason.
        notes: warnings about how it was read.
        facts: the account of how it was read: where its labels came from, and what went unused.
        split: how its part of the source was found, as in `the folder valid`. None if the source is read whole.
        first_label: the number that its labels give to a model's first class, if the user has said.
        is_matched: whether `labels` are a model's classes already, with the user's mapping applied.
        has_tags: whether so many images were left out for having several labels that those must be independent tags.
        why_black: the reason and the remedy, if the pixels are on a scale that makes nearly every image black.
        files: for image files, each one's path within the data.
        file_sizes: for those, int `[N, 2]`: each one's own height and width.
        columns: the other columns of the table that gave the labels, by title, with a text for each image.
        numbers_its_names: whether `names` are in the order that a training on this data would have given its classes.
    """

    name: str
    images: np.ndarray | Stream
    labels: np.ndarray | None
    names: tuple[str, ...] = ()
    class_names: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    facts: tuple[Fact, ...] = ()
    split: str | None = None
    first_label: int | None = None
    is_matched: bool = False
    numbers_its_names: bool = False
    has_tags: bool = False
    why_black: str = ""
    files: np.ndarray | None = None
    file_sizes: np.ndarray | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_arrays(cls, name: str, images: Any, labels: Any = None) -> "ImageSet":
        """An image set from arrays or tensors. A memory-mapped array stays on disk.

        Images may have their channels first, last or absent, and be 8-bit, 16-bit or in [0, 1]. Labels may be numbers,
        one-hot rows or words.
        """
        array = _channels_last(name, _to_array(name, images))
        levels = _levels(name, array)
        is_on_disk = isinstance(images, np.memmap)
        pixels = _streamed(array, levels, images.filename) if is_on_disk else _converted(array, levels)
        data = _with_pixel_account(cls(name, pixels, None), levels)
        if labels is None:
            return data
        names: tuple[str, ...] = ()
        if _are_words(labels):
            words, labels = np.unique(np.asarray(labels).astype(str), return_inverse=True)
            names = tuple(words.tolist())
        return replace(data, labels=_to_classes(name, _to_array(name, labels), len(pixels)), names=names)

    def with_account(self, *facts: Fact, notes: Sequence[str] = ()) -> "ImageSet":
        """The same set, with these facts and warnings after its own."""
        return replace(self, facts=(*self.facts, *facts), notes=(*self.notes, *notes))

    def __len__(self) -> int:
        return len(self.images)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The height, width and channels of one image."""
        _, height, width, channels = self.images.shape
        return height, width, channels

    def subset(self, rows: np.ndarray) -> "ImageSet":
        """The images at these row numbers, with all that is known of each."""
        images = self.images.subset(rows) if isinstance(self.images, Stream) else self.images[rows]
        labels, files, sizes = (
            None if values is None else values[rows] for values in (self.labels, self.files, self.file_sizes)
        )
        columns = {title: cells[rows] for title, cells in self.columns.items()}
        return replace(self, images=images, labels=labels, files=files, file_sizes=sizes, columns=columns)

    @cached_property
    def digest(self) -> str:
        """A hash of the images and the labels."""
        digest = hashlib.sha256(repr(self.images.shape).encode())
        digest.update(self.images.fingerprint.encode() if isinstance(self.images, Stream) else self.images.data)
        if self.labels is not None:
            digest.update(self.labels.tobytes())
        return digest.hexdigest()


def _streamed(array: np.ndarray, levels: Levels | None, file: str | None) -> Stream:
    """A stream over a memory-mapped array, which is hashed a chunk at a time."""
    fetch = unchanged_rows(array, file)
    digest = hashlib.sha256()
    chunk_rows = max(1, _CHUNK_BYTES // array[0].nbytes)
    for start in range(0, len(array), chunk_rows):
        digest.update(array[start : start + chunk_rows].tobytes())
    if levels and not levels.is_plain:
        digest.update(repr(levels.white).encode())
    return Stream(array.shape, lambda rows: _converted(fetch(rows), levels), digest.hexdigest())


def _is_tensor(values: Any) -> bool:
    return hasattr(values, "detach")  # asking torch would mean importing it


def _are_words(labels: Any) -> bool:
    return not _is_tensor(labels) and np.issubdtype(np.asarray(labels).dtype, np.character)


def _to_array(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values.detach().cpu() if _is_tensor(values) else values)
    except (ValueError, TypeError):
        raise DataError(f"{name} is not one array. Give images of one size, stacked as N×H×W×C.") from None
    if array.dtype.kind not in "biuf":  # booleans, signed and unsigned integers, floats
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


def _converted(images: np.ndarray, levels: Levels | None) -> np.ndarray:
    return np.ascontiguousarray(images if levels is None else to_eight_bits(images, levels.white))


def _with_pixel_account(data: ImageSet, levels: Levels | None) -> ImageSet:
    if levels and not levels.is_plain:
        return data.with_account(notes=[levels.describe(data.name)])
    text = levels.describe(data.name) if levels else "The pixels are 8-bit, and are used as they are."
    if data.images[:_IMAGES_GLANCED_AT].max() == 1:
        data = replace(data, why_black="its pixels are 0 or 1 out of 255. If 1 is white, give them as floats.")
    return data.with_account(Fact("Pixels", text))


def _levels(name: str, images: np.ndarray) -> Levels | None:
    """The range of all the images, which sets one scale for them. None if they are uint8 already."""
    if images.dtype == np.uint8:
        return None
    low = float(images.min())
    high = float(images.max())
    if not np.isfinite([low, high]).all():
        raise DataError(f"The images in {name} contain NaN or infinity. Remove or repair those images.")
    are_integers = np.issubdtype(images.dtype, np.integer)
    if not are_integers and low >= -OVERSHOOT and high <= 1 + OVERSHOOT:
        return Levels("floats", low, high)
    if are_integers and low >= 0 and (high <= 255 or np.issubdtype(images.dtype, np.uint16)):
        return Levels("integers", low, high)
    problem = f"The images in {name} are {images.dtype} from {low:.3g} to {high:.3g}."
    if low < 0:
        fix = Fix("give the plain pixels, and name the normalisation apart", "normalise")
        raise DataError(problem, "They look normalised.", fix)
    raise DataError(problem, "Convert them to uint8 (0 to 255) or to floats from 0 to 1.")


def _to_classes(name: str, labels: np.ndarray, count: int) -> np.ndarray:
    """The int64 `[count]` class numbers in a list, a column or one-hot rows."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif _is_one_hot(labels):
        labels = labels.argmax(1)
    if labels.shape != (count,):
        raise DataError(f"{name} has {count} images but labels of shape {labels.shape}. Give one class per image.")
    wrong = ~np.isfinite(labels) | (labels < 0) | (labels != np.floor(labels))
    if wrong.any():
        raise DataError(f"{name} has the label {labels[wrong][0]}. Labels must be whole numbers from 0.")
    return labels.astype(np.int64)


def _is_one_hot(labels: np.ndarray) -> bool:
    return bool(labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all())
