"""Files of arrays: npz, npy and idx."""

import gzip
import math
import re
import struct
import zipfile
from collections.abc import Collection
from pathlib import Path

import numpy as np

from fuzzlens.data import trees
from fuzzlens.data.image_set import ImageSet
from fuzzlens.errors import DataError

IDX_IMAGES = re.compile(r"(?P<prefix>.*)images([-._])idx3([-._])ubyte(\.gz)?", re.IGNORECASE)
HOW_TO_SAVE = "Save it with numpy.savez(path, images=..., labels=...)."
_IMAGE_KEYS = ("images", "x", "data", "imgs", "arr_0")
_LABEL_KEYS = ("labels", "y", "targets", "label", "arr_1")
_GZIP_MAGIC = b"\x1f\x8b"
_IDX_OF_BYTES_MAGIC = b"\0\0\x08"


def read_npz(source: str, path: Path, split: str | None) -> ImageSet:
    """The images and labels in an npz file. If it holds several splits, the default is the test split."""
    with zipfile.ZipFile(path) as archive:
        trees.require_unpackable(path, archive)
    with np.load(path, allow_pickle=False) as arrays:
        images_key = _find_key(arrays, _IMAGE_KEYS, split)
        labels_key = _find_key(arrays, _LABEL_KEYS, split)
        # Labels under another key would silently be replaced by the model's own predictions.
        if images_key is None or (labels_key is None and len(arrays) > 1):
            wanted = f"{split} images" if split else "images"
            raise DataError(f"{source} holds {', '.join(arrays) or 'nothing'}, not {wanted} and labels. {HOW_TO_SAVE}")
        labels = arrays[labels_key] if labels_key else None
        return ImageSet.from_arrays(source, arrays[images_key], labels)


def _find_key(keys: Collection[str], names: tuple[str, ...], split: str | None) -> str | None:
    """The key that is one of `names`: plain, or with a split as Keras (`x_test`) and MedMNIST (`test_images`) do."""
    spellings = [] if split else list(names)
    split = split or "test"
    for name in names:
        spellings += [f"{name}_{split}", f"{split}_{name}"]
    by_lower_case = {key.lower(): key for key in keys}
    return next((by_lower_case[spelling] for spelling in spellings if spelling in by_lower_case), None)


def read_npy(source: str, path: Path) -> ImageSet:
    """The images in an npy file, which stay on disk, with the labels in the file beside it."""
    labels_path = _npy_labels_beside(path)
    labels = np.load(labels_path, allow_pickle=False) if labels_path else None
    return ImageSet.from_arrays(source, np.load(path, mmap_mode="r", allow_pickle=False), labels)


def _npy_labels_beside(path: Path) -> Path | None:
    """The file `labels.npy` for `images.npy`, `y_test.npy` for `x_test.npy`, or `pets_labels.npy` for `pets.npy`."""
    stems = [
        re.sub(r"(?i)images|imgs|data", "labels", path.stem),
        re.sub(r"(?i)(?<![a-z])x(?![a-z])", "y", path.stem),
        f"{path.stem}_labels",
    ]
    neighbours = {neighbour.stem.lower(): neighbour for neighbour in path.parent.glob("*.npy")}
    for stem in stems:
        if stem != path.stem and stem.lower() in neighbours:
            return neighbours[stem.lower()]
    return None


def read_idx(source: str, path: Path) -> ImageSet:
    """The images in a file of MNIST's format, with the labels in the `labels-idx1` file beside it."""
    images = _idx_array(path)
    labels_path = _idx_labels_beside(path)
    labels = _idx_array(labels_path) if labels_path else None
    return ImageSet.from_arrays(source, images, labels)


def _idx_labels_beside(path: Path) -> Path | None:
    parts = IDX_IMAGES.fullmatch(path.name)
    assert parts is not None
    prefix = re.escape(parts["prefix"].lower())
    for neighbour in sorted(path.parent.iterdir()):
        if re.fullmatch(rf"{prefix}labels[-._]idx1[-._]ubyte(\.gz)?", neighbour.name.lower()):
            return neighbour
    return None


def _idx_array(path: Path) -> np.ndarray:
    """An idx file holds three magic bytes, the number of axes, the length of each, and then the values."""
    with path.open("rb") as raw:
        is_gzip = raw.peek(2).startswith(_GZIP_MAGIC)  # a browser may have unpacked it and kept the name
        file = gzip.GzipFile(fileobj=raw) if is_gzip else raw
        magic, axes = struct.unpack(">3sB", file.read(4))
        if magic != _IDX_OF_BYTES_MAGIC:
            raise ValueError("it is not an idx file of bytes")
        shape = struct.unpack(f">{axes}I", file.read(4 * axes))
        size = math.prod(shape)
        if size > trees.MAX_UNPACKED_BYTES:
            raise DataError(f"{path} unpacks to more than the limit of 8 GB. Give a sample of it.")
        return np.frombuffer(bytearray(file.read(size)), np.uint8).reshape(shape)
