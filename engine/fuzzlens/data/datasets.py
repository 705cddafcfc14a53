"""The folders in which torchvision keeps MNIST, Fashion-MNIST, CIFAR-10 and LSUN."""

import pickle
import re
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fuzzlens.data import arrays, folders, splits
from fuzzlens.data.image_set import ImageSet
from fuzzlens.data.trees import Tree
from fuzzlens.errors import DataError, describe
from fuzzlens.lfs import refuse_pointer
from fuzzlens.messages import Fix
from fuzzlens.paths import home
from fuzzlens.records import Fact
from fuzzlens.settings import bundled
from fuzzlens.settings.base import unknown
from fuzzlens.text import join_truncated

DOWNLOADS = {"mnist": "MNIST", "fashion-mnist": "FashionMNIST", "cifar10": "CIFAR10"}
LSUN_PER_CATEGORY = 10_000
_FASHION = ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot")
_LSUN_FOLDER = re.compile(r"(?P<category>.+)_(?P<split>train|val)_lmdb")


def download(name: str, split: str | None) -> Path:
    """The folder of one of torchvision's data sets, which it fetches the first time."""
    keys = {key.replace("-", ""): key for key in DOWNLOADS}
    key = keys.get(re.sub("[-_]", "", name.lower()))
    if key is None:
        raise DataError(f"{unknown('torchvision data', name, DOWNLOADS)} For LSUN, give the folder of its databases.")
    from torchvision import datasets

    root = home() / "datasets" / key
    try:
        with redirect_stdout(sys.stderr):
            getattr(datasets, DOWNLOADS[key])(root, train=split == "train", download=True)
    except (OSError, RuntimeError) as error:
        raise DataError(f"Cannot download {key} ({describe(error)}). Give the folder of a copy instead.") from None
    return root


def read_dataset(source: str, root: Path, split: str | None) -> ImageSet | None:
    """The set that `root` holds, by default its test split. None if it is an ordinary folder."""
    if split and splits.is_plain(split):
        split = splits.meaning(split)
    found = _places(root)
    if len(found) > 1:
        folder_names = join_truncated([str(folder) for folder in found])
        raise DataError(f"{source} holds several data sets ({folder_names}). Give one of them.")
    if found:
        read = _read_mnist if _idx_files(found[0]) else _read_cifar10
        data = read(source, found[0], "train" if split == "train" else "test")
        if split in (None, "train", "test"):
            return data
        if split != "val":
            raise splits.no_such_split(source, str(split), ["test", "train"])
        return data.with_account(notes=[f"{source} has no val split, so its test split is read."])
    if databases := _databases(root):
        return _read_lsun(source, databases, split)
    return None


def splits_of(root: Path) -> list[str] | None:
    """The splits of the set that `root` holds. None if it is an ordinary folder."""
    if _places(root):
        return ["test", "train"]
    if databases := _databases(root):
        return sorted({split for split in (splits.meaning(folder.name) for folder in databases) if split})
    return None


def _places(root: Path) -> list[Path]:
    """The folders in which `root` holds MNIST, Fashion-MNIST or CIFAR-10."""
    places = [root, root / "raw", root / "MNIST/raw", root / "FashionMNIST/raw", root / "cifar-10-batches-py"]
    return [place for place in places if _idx_files(place) or (place / "batches.meta").is_file()]


def _databases(root: Path) -> list[Path]:
    return [file.parent for file in (*root.glob("data.mdb"), *sorted(root.glob("*_lmdb/data.mdb")))]


def _idx_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*ubyte*") if arrays.IDX_IMAGES.fullmatch(path.name) and path.is_file())


def _read_mnist(source: str, folder: Path, split: str) -> ImageSet:
    """MNIST or Fashion-MNIST, whose files have the same names, so that only their folders tell them apart."""
    files = _idx_files(folder)
    split_words = "train" if split == "train" else "t10k|test"
    path = next((file for file in files if re.search(split_words, file.name)), None)
    if path is None:
        raise DataError(f"{folder} has no {split} images. Give the file itself, such as {files[0]}.")
    data = replace(arrays.read_idx(source, path), split=f"the file {path.name}")
    folder = folder.absolute()
    if "fashion" in f"{folder.parent.name}/{folder.name}".lower():
        return replace(data, class_names=_FASHION)
    return data


class _ArrayStandIn:
    """Stands in for NumPy's constructors in a pickle, and only keeps what it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.state = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    @property
    def content(self) -> bytes | bytearray:
        return next(part for part in self.state if isinstance(part, bytes | bytearray))


class _BatchUnpickler(pickle.Unpickler):
    """CIFAR-10's batches are pickles. This reads their bytes and lists, and runs none of the code that they name."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):  # how Python 3 spells bytes in the old protocol
            return lambda text, _: text.encode("latin-1")
        if module.partition(".")[0] != "numpy":
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is no part of CIFAR-10")
        return _ArrayStandIn


def _read_cifar10(source: str, folder: Path, split: str) -> ImageSet:
    paths = sorted(folder.glob("data_batch_*")) if split == "train" else [folder / "test_batch"]
    images = []
    labels = []
    for path in paths:
        refuse_pointer(path, DataError)
        try:
            batch = _unpickle_batch(path)
            images.append(np.frombuffer(batch["data"].content, np.uint8).reshape(-1, 3, 32, 32))
            labels += batch["labels"]
        except Exception as error:
            raise DataError(f"Cannot read {path} ({describe(error)}). Download CIFAR-10 again.") from None
    data = ImageSet.from_arrays(source, np.concatenate(images) if images else [], labels)
    data = replace(data, class_names=bundled.CLASSES["cifar10"], split=f"CIFAR-10's {split} batches")
    return data.with_account(Fact("Labels", "The labels are CIFAR-10's own."))


def _unpickle_batch(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        batch = _BatchUnpickler(file, encoding="bytes").load()
    # Python 2 wrote the original files, so their keys arrive as bytes.
    return {key.decode() if isinstance(key, bytes) else key: value for key, value in batch.items()}


def _read_lsun(source: str, database_folders: list[Path], split: str | None) -> ImageSet:
    """LSUN has a database for each category and split. Its keys are hashes, so the first images are a fair sample."""
    if not find_spec("lmdb"):
        raise DataError(f'{source} needs lmdb. Install it with: pip install ".[lsun]"')
    categories = _lsun_categories(source, database_folders, split)
    databases = {
        category: _open_lmdb(folder.resolve(), (folder / "data.mdb").stat().st_ino)
        for category, folder in categories.items()
    }
    labels = {}  # by `category/key`
    for category, database in databases.items():
        with database.begin() as transaction:
            for key in islice(transaction.cursor().iternext(values=False), LSUN_PER_CATEGORY):
                labels[f"{category}/{key.decode('latin-1')}"] = category

    def read(name: str) -> bytes:
        category, _, key = name.partition("/")
        with databases[category].begin() as transaction:
            return transaction.get(key.encode("latin-1"))

    names = list(labels)
    data = folders.gather(source, Tree(names, read), names, labels, skipped=[])
    data = replace(data, split=f"the databases {join_truncated([folder.name for folder in categories.values()])}")
    data = data.with_account(Fact("Labels", "The labels are the categories in the databases' names."))
    if any(database.stat()["entries"] > LSUN_PER_CATEGORY for database in databases.values()):
        return data.with_account(notes=[f"Only the first {LSUN_PER_CATEGORY:,} images of each category are used."])
    return data


def _lsun_categories(source: str, database_folders: list[Path], split: str | None) -> dict[str, Path]:
    """The folder of each category in the split. A database on its own is read whichever split it holds."""
    wanted = "train" if split == "train" else "val"
    categories = {}
    for folder in database_folders:
        parts = _LSUN_FOLDER.fullmatch(folder.name)
        if parts and parts["split"] == wanted:
            categories[parts["category"]] = folder
    if categories:
        return categories
    if len(database_folders) > 1:
        raise DataError(f"{source} has no {split or 'val'} databases.", Fix("choose train or val", "split"))
    folder = database_folders[0]
    return {re.sub(r"_(train|val)_lmdb$", "", folder.name): folder}


@cache
def _open_lmdb(folder: Path, inode: int) -> Any:
    """LMDB lets a process open a database only once. With `inode`, a file that was replaced is opened anew."""
    import lmdb

    refuse_pointer(folder / "data.mdb", DataError)
    try:
        return lmdb.open(str(folder), readonly=True, lock=False, readahead=False)
    except lmdb.Error as error:
        raise DataError(f"Cannot read the database {folder} ({describe(error)}). Download it again.") from None
