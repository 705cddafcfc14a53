"""Opening data by its name or its path."""

import os
import posixpath
import re
import struct
import zipfile
import zlib
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from fuzzlens import library
from fuzzlens.data import arrays, datasets, folders, trees
from fuzzlens.data.image_set import ImageSet
from fuzzlens.errors import DataError, describe
from fuzzlens.paths import ASSETS, require_owner
from fuzzlens.settings import bundled
from fuzzlens.settings.base import unknown

_FORMS = "a folder, or a zip, CSV, npz, npy or idx file"
_SPLITS = ("train", "test", "val")
_OTHER_ARCHIVES = (".tar", ".gz", ".tgz", ".7z", ".rar")
_HOLDS_A_WHOLE_SET = re.compile(r"\.(zip|npz|npy)$|idx3.ubyte", re.IGNORECASE)
_NAMED_AS_LABELS = re.compile(r"label|(?<![a-z])y(?![a-z])", re.IGNORECASE)


def load_data(source: str) -> ImageSet:
    """The image set that `source` names: a bundled one, a library entry, or a path with an optional `:split`.

    Labels that are words, and the size of image files, are settled later, when the model is known.
    """
    if source in bundled.DATA:
        return _load_bundled(source)
    if entry := library.find("data", source):
        return load_entry(entry)
    require_owner("local data")
    return _load_path(source)


def load_entry(entry: library.Entry) -> ImageSet:
    """The image set of a library entry, under the entry's name."""
    if not entry.values["data"].startswith(library.UPLOADS):
        require_owner("local data")
    return replace(_load_path(entry.settings["data"]), name=entry.name)


def main_upload(paths: list[str]) -> str:
    """Of the files uploaded together, the one that holds all the images, or else the folder that they are in."""
    sets = [path for path in paths if _HOLDS_A_WHOLE_SET.search(path)]
    image_sets = [path for path in sets if not _NAMED_AS_LABELS.search(Path(path).stem)] or sets
    if len(image_sets) == 1 and len(paths) <= 2:  # the other file holds its labels
        return image_sets[0]
    return posixpath.commonpath([posixpath.dirname(path) for path in paths])


def _load_path(source: str) -> ImageSet:
    name, split = _without_split(source)
    if name.startswith("torchvision:"):
        name = str(datasets.download(name.removeprefix("torchvision:"), split))
    name = os.path.expanduser(name)  # noqa: PTH111 (pathlib's raises for an unknown user)
    if not os.path.exists(name):  # noqa: PTH110 (pathlib's raises for an over-long name)
        looks_like_path = re.search(r"[./\\]", name)
        if looks_like_path:
            raise DataError(f"The data {source} does not exist. Check the path.")
        raise DataError(f"{unknown('data', source, bundled.DATA)} Or give {_FORMS}.")
    path = Path(name)
    try:
        return _read_folder(source, path, split) if path.is_dir() else _read_file(source, path, split)
    except DataError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, struct.error, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(
            f"Cannot read {source} as arrays of numbers ({describe(error)}). {arrays.HOW_TO_SAVE}"
        ) from None


def _without_split(source: str) -> tuple[str, str | None]:
    """The name and the split in `pets:train`. The split is None if there is no such ending."""
    for split in _SPLITS:
        if source.endswith(f":{split}"):
            return source.removesuffix(f":{split}"), split
    return source, None


def _read_folder(source: str, folder: Path, split: str | None) -> ImageSet:
    if data := datasets.read_dataset(source, folder, split):
        return data
    if split:
        if not (folder / split).is_dir():
            raise DataError(f"{folder} has no folder called {split}. Leave out :{split}.")
        folder = folder / split
    return folders.read_tree(source, trees.folder_tree(folder))


def _read_file(source: str, path: Path, split: str | None) -> ImageSet:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return arrays.read_npz(source, path, split)
    if suffix == ".npy":
        return arrays.read_npy(source, path)
    if arrays.IDX_IMAGES.fullmatch(path.name):
        return arrays.read_idx(source, path)
    if suffix == ".zip":
        return folders.read_tree(source, _only_split(trees.zip_tree(path), split))
    if suffix in (*folders.TABLES, ".txt"):
        return folders.read_tree(source, trees.folder_tree(path.parent), table=path.name)
    if suffix in Image.registered_extensions():
        tree = trees.Tree([path.name], read=lambda name: path.read_bytes())
        return folders.gather(source, tree, tree.names, labels=None, skipped=[])
    unpack = " Unpack the archive first." if suffix in _OTHER_ARCHIVES else ""
    raise DataError(f"Cannot read {source} as data. Give {_FORMS}.{unpack}")


def _only_split(tree: trees.Tree, split: str | None) -> trees.Tree:
    """The files that lie under a folder called `split`, at any depth."""
    if split is None:
        return tree
    return replace(tree, names=[name for name in tree.names if split in name.split("/")[:-1]])


@cache
def _load_bundled(source: str) -> ImageSet:
    family, _, split = source.partition(":")
    if family == "cifar10":
        return _load_cifar10_sample(source, split)
    return _read_folder(source, ASSETS / family, split if family == "mnist" else None)


def _load_cifar10_sample(source: str, split: str) -> ImageSet:
    """The sample is kept as one lossless picture, a grid of its images, which is a third smaller than an npz."""
    side = 32
    images_in_a_row = 100
    sheet = np.asarray(Image.open(ASSETS / "cifar10" / f"{split}.webp").convert("RGB"))
    grid = sheet.reshape(-1, side, images_in_a_row, side, 3).swapaxes(1, 2)  # [row, column, H, W, C]
    images = np.ascontiguousarray(grid.reshape(-1, side, side, 3))
    labels = np.loadtxt(ASSETS / "cifar10" / f"{split}-labels.txt", np.int64).reshape(-1)
    return ImageSet(source, images, labels, class_names=bundled.CLASSES["cifar10"])
