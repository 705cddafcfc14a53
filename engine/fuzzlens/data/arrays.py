"""Files of arrays: npz, npy and idx."""

import gzip
import io
import math
import re
import struct
import zipfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from fuzzlens.data import splits, trees
from fuzzlens.data.image_set import ImageSet
from fuzzlens.data.label_columns import labels_in_order
from fuzzlens.data.table_search import read_outside
from fuzzlens.errors import DataError
from fuzzlens.lfs import refuse_pointer
from fuzzlens.messages import Fix, Message
from fuzzlens.records import Fact
from fuzzlens.settings.data_options import NO_OPTIONS, NO_TABLE, Purpose, ReadOptions
from fuzzlens.text import join_truncated

IDX_IMAGES = re.compile(r"(?P<prefix>.*)images([-._])idx3([-._])ubyte(\.gz)?", re.IGNORECASE)
NAMED_AS_LABELS = re.compile(r"label|(?<![a-z])y(?![a-z])", re.IGNORECASE)
HOW_TO_SAVE = "Save it with numpy.savez(path, images=..., labels=...)."
_IMAGE_KEYS = ("images", "x", "data", "imgs", "arr_0")
_LABEL_KEYS = ("labels", "y", "targets", "label", "arr_1")
_SEVERITIES = 5
_GZIP_MAGIC = b"\x1f\x8b"
_IDX_OF_BYTES_MAGIC = b"\0\0\x08"


def read_npz(source: str, path: Path, split: str | None, *, options: ReadOptions = NO_OPTIONS) -> ImageSet:
    """The images and labels in an npz file. If it holds several splits, the default is the test split."""
    with zipfile.ZipFile(path) as archive:
        trees.require_unpackable(path, archive)
    with np.load(path, allow_pickle=False) as arrays:
        keys = list(arrays)
        images_key = _find_key(keys, _IMAGE_KEYS, split)
        if images_key is None:
            raise _no_images(source, keys, split)
        if options.labels_table:
            labels_key = None
            data = _with_chosen_labels(source, arrays[images_key], path, options)
        else:
            labels_key = _labels_key(source, keys, split, options.label_column)
            labels = arrays[labels_key] if labels_key else None
            data = _labelled(source, arrays[images_key], labels, f"the array {labels_key}")
    if _split_in(images_key):
        data = replace(data, split=f"the array {images_key}")
    unused = [key for key in keys if key not in (images_key, labels_key)]
    if unused:
        return data.with_account(Fact("Unused", f"Its other arrays are not read: {join_truncated(unused)}."))
    return data


def npz_splits(keys: Collection[str]) -> list[str]:
    """The splits that have images among the keys of an npz file."""
    return sorted({split for split in map(_split_in, keys) if split})


def _split_in(key: str) -> str | None:
    """The split in a key of images as Keras (`x_test`) and MedMNIST (`test_images`) spell it."""
    names = "|".join(_IMAGE_KEYS)
    parts = re.fullmatch(rf"(?:{names})_(.+)|(.+)_(?:{names})", key, re.IGNORECASE)
    return (parts[1] or parts[2]) if parts else None


def _find_key(keys: Collection[str], names: tuple[str, ...], split: str | None) -> str | None:
    """The key that is one of `names`: plain, or with a split before or after it."""
    spellings = [] if split else list(names)
    for word in splits.matching(split or "test", npz_splits(keys)):
        for name in names:
            spellings += [f"{name}_{word}", f"{word}_{name}"]
    by_lower_case = {key.lower(): key for key in keys}
    return next((by_lower_case[key.lower()] for key in spellings if key.lower() in by_lower_case), None)


def _no_images(source: str, keys: list[str], split: str | None) -> DataError:
    known = npz_splits(keys)
    if known and split:
        return splits.no_such_split(source, split, known)
    if known:
        return splits.split_needed(source, known)
    if split and _find_key(keys, _IMAGE_KEYS, None):
        return DataError(f"{source} has no splits.", Fix("leave out the split", "split"))
    return DataError(f"{source} holds {', '.join(keys) or 'nothing'}, not images and labels. {HOW_TO_SAVE}")


def _labels_key(source: str, keys: list[str], split: str | None, choice: str | None) -> str | None:
    if choice:
        key = choice if choice in keys else _find_key(keys, (choice,), split)
        if key is None:
            raise DataError(
                f"{source} has no array called {choice!r}.", Fix(f"choose one of {', '.join(keys)}", "label_column")
            )
        return key
    key = _find_key(keys, _LABEL_KEYS, split)
    # Labels under another key would silently be replaced by the model's own predictions.
    if key is None and len(keys) > 1:
        raise DataError(
            f"{source} holds {', '.join(keys)}, and no array called labels.",
            Fix("name the one that has them", "label_column"),
            Fix("read the images without labels", "labels_table", NO_TABLE),
        )
    return key


def _labelled(source: str, images: np.ndarray, labels: np.ndarray | None, origin: str) -> ImageSet:
    data = ImageSet.from_arrays(source, images, labels)
    if labels is None:
        return data
    return replace(data, facts=(Fact("Labels", f"The labels come from {origin}, in the images' order."), *data.facts))


def _with_chosen_labels(source: str, images: np.ndarray, path: Path, options: ReadOptions) -> ImageSet:
    """The images from `path`, with the labels in the npy file or the table that the user chose."""
    if options.labels_table == NO_TABLE:
        return ImageSet.from_arrays(source, images)
    table, content = read_outside(str(options.labels_table), path)
    if table.suffix.lower() == ".npy":
        return _labelled(source, images, np.load(io.BytesIO(content), allow_pickle=False), table.name)
    column = labels_in_order(content, table.name, options.label_column)
    data = _labelled(source, images, np.array(column.labels), f"{column.description} of {table.name}")
    return data.with_account(notes=[column.doubt]) if column.doubt else data


def read_npy(source: str, path: Path, *, options: ReadOptions = NO_OPTIONS, purpose: Purpose = "test") -> ImageSet:
    """The images in an npy file, which stay on disk, with the labels in the file beside it."""
    images = np.load(path, mmap_mode="r", allow_pickle=False)
    if options.labels_table:
        return _with_chosen_labels(source, images, path, options)
    if labels_path := _npy_labels_beside(path):
        return _labelled(source, images, _npy_labels(labels_path), labels_path.name)
    data = ImageSet.from_arrays(source, images) if purpose == "profile" else _with_shared_labels(source, path, images)
    if data.labels is not None or purpose == "profile":
        return data
    notes = [
        Message(
            f"{other.name} is not used, since its name or its length does not fit {path.name}.",
            Fix("if it labels these images, choose it", "labels_table", str(other)),
        )
        for other in label_files_beside(path)
    ]
    return data.with_account(notes=notes)


def _npy_labels(path: Path) -> np.ndarray:
    refuse_pointer(path, DataError)
    return np.load(path, allow_pickle=False)


def label_files_beside(path: Path) -> list[Path]:
    """The files next to an array of images whose names suggest labels."""
    others = [other for other in sorted(path.parent.glob("*.*")) if other != path]
    readable = [other for other in others if other.suffix.lower() in (".npy", ".csv", ".tsv", ".txt")]
    return [other for other in readable if NAMED_AS_LABELS.search(other.stem)]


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


def _with_shared_labels(source: str, path: Path, images: np.ndarray) -> ImageSet:
    """The images with the `labels.npy` that serves every file in their folder, as in CIFAR-10-C, if it fits them.

    Each file there holds one test set at five severities, and some copies keep the labels only once.
    """
    shared = path.with_name("labels.npy")
    if shared == path or not shared.is_file() or splits.meaning(path.stem):
        return ImageSet.from_arrays(source, images)
    labels = _npy_labels(shared)
    if labels.shape[:1] == images.shape[:1]:
        return _labelled(source, images, labels, f"the folder's {shared.name}")
    if labels.ndim and images.shape[:1] == (_SEVERITIES * len(labels),):
        note = Message(
            f"{path.name} has {_SEVERITIES} times as many images as {shared.name} has labels, so these are repeated, "
            "as for the severities of CIFAR-10-C.",
            Fix("if that is wrong, give a label for each image", "labels_table"),
        )
        repeated = np.concatenate([labels] * _SEVERITIES)
        return _labelled(source, images, repeated, f"the folder's {shared.name}").with_account(notes=[note])
    return ImageSet.from_arrays(source, images)


def read_idx(source: str, path: Path, *, options: ReadOptions = NO_OPTIONS) -> ImageSet:
    """The images in a file of MNIST's format, with the labels in the `labels-idx1` file beside it."""
    images = _idx_array(path)
    if options.labels_table:
        return _with_chosen_labels(source, images, path, options)
    labels_path = _idx_labels_beside(path)
    if labels_path is None:
        return ImageSet.from_arrays(source, images)
    return _labelled(source, images, _idx_array(labels_path), labels_path.name)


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
    refuse_pointer(path, DataError)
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
