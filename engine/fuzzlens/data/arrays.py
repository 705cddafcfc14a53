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

IDX_IMAGES = re.compile(r"(.*)images([-._])idx3([-._])ubyte(\.gz)?", re.IGNORECASE)
HOW_TO_SAVE = "Save it with numpy.savez(path, images=..., labels=...)."
_IMAGE_KEYS, _LABEL_KEYS = ("images", "x", "data", "imgs", "arr_0"), ("labels", "y", "targets", "label", "arr_1")


def read_npz(source: str, path: Path, split: str | None) -> ImageSet:
    with zipfile.ZipFile(path) as archive:
        trees.require_unpackable(path, archive)
    with np.load(path, allow_pickle=False) as arrays:
        images, labels = (_key(arrays, names, split) for names in (_IMAGE_KEYS, _LABEL_KEYS))
        # Labels under another key would silently be replaced by the model's own predictions.
        if images is None or (labels is None and len(arrays) > 1):
            wanted = f"{split} images" if split else "images"
            raise DataError(f"{source} holds {', '.join(arrays) or 'nothing'}, not {wanted} and labels. {HOW_TO_SAVE}")
        return ImageSet.from_arrays(source, arrays[images], arrays[labels] if labels else None)


def _key(keys: Collection[str], names: tuple[str, ...], split: str | None) -> str | None:
    """Plain, or with a split as Keras (`x_test`) and MedMNIST (`test_images`) write it."""
    part, lowered = split or "test", {key.lower(): key for key in keys}
    spellings = [*(() if split else names), *(each for name in names for each in (f"{name}_{part}", f"{part}_{name}"))]
    return next((lowered[each] for each in spellings if each in lowered), None)


def read_npy(source: str, path: Path) -> ImageSet:
    """The labels are in a file beside it: `labels.npy` for `images.npy`, `y_test.npy` for `x_test.npy`."""
    swapped = re.sub(r"(?i)images|imgs|data", "labels", path.stem), re.sub(r"(?i)(?<![a-z])x(?![a-z])", "y", path.stem)
    stems = [stem.lower() for stem in (*swapped, f"{path.stem}_labels") if stem != path.stem]
    beside = {each.stem.lower(): each for each in path.parent.glob("*.npy")}
    labels = next((np.load(beside[stem], allow_pickle=False) for stem in stems if stem in beside), None)
    return ImageSet.from_arrays(source, np.load(path, "r", allow_pickle=False), labels)


def read_idx(source: str, path: Path) -> ImageSet:
    """MNIST's format. The labels are in the `labels-idx1` file beside it."""
    start = IDX_IMAGES.fullmatch(path.name)[1].lower()  # type: ignore[index]
    partner = re.compile(rf"{re.escape(start)}labels[-._]idx1[-._]ubyte(\.gz)?")
    labels = next((each for each in sorted(path.parent.iterdir()) if partner.fullmatch(each.name.lower())), None)
    return ImageSet.from_arrays(source, _idx_array(path), _idx_array(labels) if labels else None)


def _idx_array(path: Path) -> np.ndarray:
    with path.open("rb") as plain:
        packed = plain.peek(2)[:2] == b"\x1f\x8b"  # a browser may have unpacked it and kept the name
        file = gzip.GzipFile(fileobj=plain) if packed else plain
        magic, rank = struct.unpack(">3sB", file.read(4))
        if magic != b"\0\0\x08":
            raise ValueError("it is not an idx file of bytes")
        shape = struct.unpack(f">{rank}I", file.read(4 * rank))
        if math.prod(shape) > trees.MAX_UNPACKED_BYTES:
            raise DataError(f"{path} unpacks to more than the limit of 8 GB. Give a sample of it.")
        return np.frombuffer(bytearray(file.read(math.prod(shape))), np.uint8).reshape(shape)
