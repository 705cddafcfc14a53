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


def load_data(source: str) -> ImageSet:
    """Labels that are words, and the size of image files, are settled later, when the model is known."""
    if source in bundled.DATA:
        return _load_bundled(source)
    if entry := library.find("data", source):
        return load_entry(entry)
    require_owner("local data")
    return _load_own(source)


def load_entry(entry: library.Entry) -> ImageSet:
    if not entry.values["data"].startswith(library.UPLOADS):
        require_owner("local data")
    return replace(_load_own(entry.settings["data"]), name=entry.name)


def main_upload(paths: list[str]) -> str:
    """Of the files uploaded together, the one that holds all the images, or else the folder that they are in."""
    whole = [path for path in paths if re.search(r"(?i)\.(zip|npz|npy)$|idx3.ubyte", path)]
    images = [path for path in whole if not re.search(r"(?i)label|(?<![a-z])y(?![a-z])", Path(path).stem)] or whole
    if len(images) == 1 and len(paths) <= 2:
        return images[0]
    return posixpath.commonpath([posixpath.dirname(path) for path in paths])


def _load_own(source: str) -> ImageSet:
    name, split = re.fullmatch(r"(.*?)(?::(train|test|val))?", source, re.DOTALL).groups()  # type: ignore[union-attr]
    if name.startswith("torchvision:"):
        name = str(datasets.download(name.removeprefix("torchvision:"), split))
    if not os.path.exists(name := os.path.expanduser(name)):  # noqa: PTH110, PTH111 (pathlib's raise for odd names)
        if re.search(r"[./\\]", name):
            raise DataError(f"The data {source} does not exist. Check the path.")
        raise DataError(f"{unknown('data', source, bundled.DATA)} Or give {_FORMS}.")
    try:
        return _read_folder(source, Path(name), split) if Path(name).is_dir() else _read_file(source, Path(name), split)
    except DataError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, struct.error, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(
            f"Cannot read {source} as arrays of numbers ({describe(error)}). {arrays.HOW_TO_SAVE}"
        ) from None


def _read_folder(source: str, folder: Path, split: str | None) -> ImageSet:
    if data := datasets.read_dataset(source, folder, split):
        return data
    if split and not (folder / split).is_dir():
        raise DataError(f"{folder} has no folder called {split}. Leave out :{split}.")
    return folders.read_tree(source, trees.folder_tree(folder / (split or "")))


def _read_file(source: str, path: Path, split: str | None) -> ImageSet:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return arrays.read_npz(source, path, split)
    if suffix == ".npy":
        return arrays.read_npy(source, path)
    if arrays.IDX_IMAGES.fullmatch(path.name):
        return arrays.read_idx(source, path)
    if suffix == ".zip":
        return folders.read_tree(source, _under(trees.zip_tree(path), split))
    if suffix in (*folders.TABLES, ".txt"):
        return folders.read_tree(source, trees.folder_tree(path.parent), path.name)
    if suffix in Image.registered_extensions():
        return folders.gather(source, trees.Tree([path.name], lambda _: path.read_bytes()), [path.name], None, [])
    unpack = " Unpack the archive first." if suffix in (".tar", ".gz", ".tgz", ".7z", ".rar") else ""
    raise DataError(f"Cannot read {source} as data. Give {_FORMS}.{unpack}")


def _under(tree: trees.Tree, split: str | None) -> trees.Tree:
    return replace(tree, names=[name for name in tree.names if split in (None, *name.split("/")[:-1])])


@cache
def _load_bundled(source: str) -> ImageSet:
    family, _, split = source.partition(":")
    if family != "cifar10":
        return _read_folder(source, ASSETS / family, split if family == "mnist" else None)
    # One lossless sheet, 100 images to a row, is a third smaller than an npz.
    sheet = np.asarray(Image.open(ASSETS / family / f"{split}.webp").convert("RGB"))
    images = np.ascontiguousarray(sheet.reshape(-1, 32, 100, 32, 3).swapaxes(1, 2).reshape(-1, 32, 32, 3))
    labels = np.loadtxt(ASSETS / family / f"{split}-labels.txt", np.int64).reshape(-1)
    return ImageSet(source, images, labels, class_names=bundled.CLASSES[family])
