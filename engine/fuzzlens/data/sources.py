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
from fuzzlens.data import arrays, datasets, folders, splits, trees
from fuzzlens.data.image_set import ImageSet
from fuzzlens.data.marked import with_marked_horses
from fuzzlens.data.table_search import TABLE_SUFFIXES
from fuzzlens.errors import DataError, FuzzLensError, describe
from fuzzlens.lfs import refuse_pointer
from fuzzlens.messages import Fix, Message
from fuzzlens.paths import ASSETS, require_owner
from fuzzlens.records import Fact
from fuzzlens.settings import bundled
from fuzzlens.settings.base import unknown
from fuzzlens.settings.data_options import NO_OPTIONS, READ_OPTIONS, DataOptions, Purpose, ReadOptions
from fuzzlens.text import plural, printable

_FORMS = "a folder, or a zip, CSV, npz, npy or idx file"
_OTHER_ARCHIVES = (".tar", ".gz", ".tgz", ".7z", ".rar")
_HOLDS_A_WHOLE_SET = re.compile(r"\.(zip|npz|npy)$|idx3.ubyte", re.IGNORECASE)
_TABLE_OPTIONS = ("labels_table", "file_column", "label_column")


def load_data(source: str, options: ReadOptions = NO_OPTIONS, purpose: Purpose = "test") -> ImageSet:
    """The image set that `source` names: a bundled one, a library entry, or a path with an optional `:split`.

    Labels that are words, and the size of image files, are settled later, when the model is known. Data whose
    `purpose` is training or a profile is its train split, where a split has to be chosen and none is.
    """
    if source in bundled.DATA:
        return _bundled(source, options)
    if entry := library.find("data", source):
        return load_entry(entry, options, purpose)
    require_owner("local data")
    return _with_summary(_load_path(source, options, purpose))


def load_entry(entry: library.Entry, options: ReadOptions = NO_OPTIONS, purpose: Purpose = "test") -> ImageSet:
    """The image set of a library entry, under the entry's name. `options` override those in the entry's values."""
    source, options = resolve_entry(entry, options)
    return _with_summary(replace(_load_path(source, options, purpose), name=entry.name))


def resolve_entry(entry: library.Entry, options: ReadOptions) -> tuple[str, ReadOptions]:
    """The path of a library entry's data, and the options to read it with."""
    if not entry.values["data"].startswith(library.UPLOADS):
        require_owner("local data")
    values = entry.settings
    source, suffix = without_split(values["data"])
    saved = DataOptions.build({key: values[key] for key in READ_OPTIONS if key in values}).read_options
    return source, options.over(saved).over(ReadOptions(split=suffix))


def options_for_relative(source: str, main_source: str, main_options: ReadOptions) -> ReadOptions:
    """The options for profile or training data. Another split of the main data is read with that data's options."""
    path, _ = without_split(source)
    main_path, _ = without_split(main_source)
    if source == main_source:
        return main_options
    if path != main_path:
        return ReadOptions(follows_old_rules=main_options.follows_old_rules)
    table = main_options.labels_table
    is_table_of_one_split = table is not None and _speaks_of_split(Path(table))
    return replace(main_options, split=None, labels_table=None if is_table_of_one_split else table)


def _speaks_of_split(table: Path) -> bool:
    """Whether a table is named for a split, or lies in a split's folder within the data."""
    folders = () if table.is_absolute() else table.parent.parts
    return any(map(splits.meaning, (table.stem, *folders)))


def with_options(data: ImageSet, options: ReadOptions) -> ImageSet:
    """A set that a Python caller gave as arrays, with those of the options that can apply to it."""
    if data.is_matched:
        return data  # it was read and matched with them already
    _refuse(data.name, options, ("split", *_TABLE_OPTIONS))
    return _with_summary(_checked(data, options))


def main_upload(paths: list[str]) -> str:
    """Of the files uploaded together, the one that holds all the images, or else the folder that they are in."""
    sets = [path for path in paths if _HOLDS_A_WHOLE_SET.search(path)]
    image_sets = [path for path in sets if not arrays.NAMED_AS_LABELS.search(Path(path).stem)] or sets
    if len(image_sets) == 1 and len(paths) <= 2:  # the other file holds its labels
        return image_sets[0]
    return posixpath.commonpath([posixpath.dirname(path) for path in paths])


def without_split(source: str) -> tuple[str, str | None]:
    """The name and the split in `pets:train`. The split is None if there is no such ending."""
    name, _, ending = source.rpartition(":")
    if name and splits.is_plain(ending) and not source.startswith(library.PREFIX):
        return name, ending
    return source, None


def existing_path(source: str, name: str) -> Path:
    """The file or folder `name`, which is the path in `source`."""
    name = os.path.expanduser(name)  # noqa: PTH111 (pathlib's raises for an unknown user)
    if os.path.exists(name):  # noqa: PTH110 (pathlib's raises for an over-long name)
        return Path(name)
    looks_like_path = re.search(r"[./\\]", name)
    if looks_like_path:
        raise DataError(f"The data {source} does not exist. Check the path.")
    raise DataError(f"{unknown('data', source, bundled.DATA)} Or give {_FORMS}.")


def _with_summary(data: ImageSet) -> ImageSet:
    """`data` with the first line of its account, and with all of that fit to print."""
    where = f"{data.name} ({data.split})" if data.split else data.name
    facts = [Fact("Images", f"{plural(len(data), 'image')} read from {where}."), *data.facts]
    return replace(
        data,
        facts=tuple(replace(fact, text=_printable(fact.text)) for fact in facts),
        notes=tuple(map(_printable, data.notes)),
    )


def _printable(text: str) -> Message:
    """`text` fit to print, with any fields that it advises."""
    parts: list[str | Fix] = []
    for part in Message(text).parts:
        if isinstance(part, Fix):
            parts.append(Fix(printable(part.action), part.field, printable(part.value)))
        else:
            parts.append(printable(part))
    return Message(*parts)


def _refuse(source: str, options: ReadOptions, names: tuple[str, ...]) -> None:
    """Refuse any of these options that is given, since it would have no effect."""
    for name in names:
        if name in options.given:
            raise DataError(f"A setting does not apply to data like {source}.", Fix("leave it out", name))


def _one_split(source: str, suffix: str | None, option: str | None) -> str | None:
    if suffix and option and splits.meaning(suffix) != splits.meaning(option):
        raise DataError(f"{source} names one split, and {option} is chosen too.", Fix("leave out one of them", "split"))
    return option or suffix


def _load_path(source: str, options: ReadOptions, purpose: Purpose) -> ImageSet:
    name, suffix = without_split(source)
    options = replace(options, split=_one_split(source, suffix, options.split))
    if name.startswith("torchvision:"):
        name = str(datasets.download(name.removeprefix("torchvision:"), splits.meaning(options.split or "")))
    path = existing_path(source, name)
    try:
        data = _read(source, path, options, purpose)
    except splits.SplitNeededError as error:
        if purpose == "test" or "train" not in map(splits.meaning, error.splits):
            raise
        data = _read(source, path, replace(options, split="train"), purpose)
    return _checked(data, options)


def _checked(data: ImageSet, options: ReadOptions) -> ImageSet:
    """`data` with the number of its first label. Raises if no model could see anything in it."""
    if data.why_black and not options.follows_old_rules:
        raise DataError(f"{data.name} would be read as black, since {data.why_black}")
    return replace(data, first_label=options.first_label)


def _read(source: str, path: Path, options: ReadOptions, purpose: Purpose) -> ImageSet:
    read = _read_folder if path.is_dir() else _read_file
    try:
        return read(source, path, options, purpose)
    except FuzzLensError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, struct.error, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(
            f"Cannot read {source} as arrays of numbers ({describe(error)}). {arrays.HOW_TO_SAVE}"
        ) from None


def _read_folder(source: str, folder: Path, options: ReadOptions, purpose: Purpose) -> ImageSet:
    if data := datasets.read_dataset(source, folder, options.split):
        _refuse(source, options, _TABLE_OPTIONS)
        return data
    return folders.read_tree(source, trees.folder_tree(folder, options.one_split), options, purpose)


def _read_file(source: str, path: Path, options: ReadOptions, purpose: Purpose) -> ImageSet:
    refuse_pointer(path, DataError)
    suffix = path.suffix.lower()
    if suffix == ".zip":
        return folders.read_tree(source, trees.zip_tree(path), options, purpose)
    if suffix in TABLE_SUFFIXES:
        _refuse(source, options, ("labels_table",))
        tree = trees.folder_tree(path.parent, options.one_split)
        return folders.read_tree(source, tree, replace(options, labels_table=path.name), purpose)
    _refuse(source, options, ("file_column",))
    if suffix == ".npz":
        return arrays.read_npz(source, path, options.split, options=options)
    if options.labels_table is None:
        _refuse(source, options, ("label_column",))
    data = _read_unsplit_file(source, path, options, purpose)
    if options.split and not splits.matching(options.split, [path.stem.replace("t10k", "test")]):
        return data.with_account(notes=[f"{path.name} has no {options.split} split, so all of it is read."])
    return data


def _read_unsplit_file(source: str, path: Path, options: ReadOptions, purpose: Purpose) -> ImageSet:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return arrays.read_npy(source, path, options=options, purpose=purpose)
    if arrays.IDX_IMAGES.fullmatch(path.name):
        return arrays.read_idx(source, path, options=options)
    if suffix in Image.registered_extensions():
        _refuse(source, options, _TABLE_OPTIONS)
        tree = trees.Tree([path.name], read=lambda name: trees.read_file(path))
        return folders.gather(source, tree, tree.names, labels=None, skipped=[])
    unpack = " Unpack the archive first." if suffix in _OTHER_ARCHIVES else ""
    raise DataError(f"Cannot read {source} as data. Give {_FORMS}.{unpack}")


def _bundled(source: str, options: ReadOptions) -> ImageSet:
    _refuse(source, options, _TABLE_OPTIONS)
    _one_split(source, source.partition(":")[2], options.split)
    data = _load_bundled(source)
    return data if options.first_label is None else replace(data, first_label=options.first_label)


@cache
def _load_bundled(source: str) -> ImageSet:
    family, _, split = source.partition(":")
    if family.startswith("cifar10"):
        return _with_summary(_load_cifar10_sample(source, split))
    options = ReadOptions(split=split if family == "mnist" else None)
    return _with_summary(_read_folder(source, ASSETS / family, options, "test"))


def _load_cifar10_sample(source: str, split: str) -> ImageSet:
    """The sample is kept as one lossless picture, a grid of its images, which is a third smaller than an npz."""
    side = 32
    images_in_a_row = 100
    sheet = np.asarray(Image.open(ASSETS / "cifar10" / f"{split}.webp").convert("RGB"))
    grid = sheet.reshape(-1, side, images_in_a_row, side, 3).swapaxes(1, 2)  # [row, column, H, W, C]
    images = np.ascontiguousarray(grid.reshape(-1, side, side, 3))
    labels = np.loadtxt(ASSETS / "cifar10" / f"{split}-labels.txt", np.int64).reshape(-1)
    if source.startswith(bundled.MARKED):
        images = with_marked_horses(images, labels, split)
    data = replace(ImageSet.from_arrays(source, images, labels), class_names=bundled.CLASSES["cifar10"])
    return replace(data, facts=(Fact("Labels", "The labels are CIFAR-10's own."), *data.facts))
