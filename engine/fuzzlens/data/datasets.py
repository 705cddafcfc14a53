"""The folders in which torchvision keeps MNIST, Fashion-MNIST, CIFAR-10 and LSUN."""

import pickle
import re
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fuzzlens.data import arrays, folders
from fuzzlens.data.image_set import ImageSet
from fuzzlens.data.trees import Tree
from fuzzlens.errors import DataError, describe
from fuzzlens.paths import home
from fuzzlens.settings import bundled
from fuzzlens.settings.base import unknown
from fuzzlens.text import join_truncated

DOWNLOADS = {"mnist": "MNIST", "fashion-mnist": "FashionMNIST", "cifar10": "CIFAR10"}
LSUN_PER_CATEGORY = 10_000
_FASHION = ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot")
_LSUN = re.compile(r"(.+)_(train|val)_lmdb")


def download(name: str, split: str | None) -> Path:
    """The folder of one of torchvision's data sets, which it fetches the first time."""
    key = next((each for each in DOWNLOADS if each.replace("-", "") == re.sub("[-_]", "", name.lower())), None)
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
    places = [root, root / "raw", root / "MNIST/raw", root / "FashionMNIST/raw", root / "cifar-10-batches-py"]
    found = [place for place in places if _idx_files(place) or (place / "batches.meta").is_file()]
    if len(found) > 1:
        raise DataError(
            f"{source} holds several data sets ({join_truncated(list(map(str, found)))}). Give one of them."
        )
    if found:
        return (_read_mnist if _idx_files(found[0]) else _read_cifar10)(source, found[0], split or "test")
    databases = [path.parent for path in (*root.glob("data.mdb"), *sorted(root.glob("*_lmdb/data.mdb")))]
    return _read_lsun(source, databases, split) if databases else None


def _idx_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*ubyte*") if arrays.IDX_IMAGES.fullmatch(path.name) and path.is_file())


def _read_mnist(source: str, folder: Path, split: str) -> ImageSet:
    words = ("train",) if split == "train" else ("t10k", "test")
    path = next((path for path in _idx_files(folder) if any(word in path.name for word in words)), None)
    if path is None:
        raise DataError(f"{folder} has no {split} images. Give the file itself, such as {_idx_files(folder)[0]}.")
    fashion = any("fashion" in part.lower() for part in folder.absolute().parts[-2:])
    return replace(arrays.read_idx(source, path), class_names=_FASHION if fashion else ())


class _Inert:
    """Stands in for NumPy's constructors in a pickle, and only keeps what it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.state = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    @property
    def content(self) -> bytes:
        return next(part for part in self.state if isinstance(part, bytes | bytearray))  # type: ignore[return-value]


class _BatchReader(pickle.Unpickler):
    """CIFAR-10's batches are pickles. This reads their bytes and lists, and runs none of the code that they name."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):  # how Python 3 spells bytes in the old protocol
            return lambda text, _: text.encode("latin-1")
        if module.partition(".")[0] != "numpy":
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is no part of CIFAR-10")
        return _Inert


def _read_cifar10(source: str, folder: Path, split: str) -> ImageSet:
    images, labels = [], []
    for path in sorted(folder.glob("data_batch_*")) if split == "train" else [folder / "test_batch"]:
        try:
            with path.open("rb") as file:
                batch = {_text(key): value for key, value in _BatchReader(file, encoding="bytes").load().items()}
            images.append(np.frombuffer(batch["data"].content, np.uint8).reshape(-1, 3, 32, 32))
            labels += batch["labels"]
        except Exception as error:
            raise DataError(f"Cannot read {path} ({describe(error)}). Download CIFAR-10 again.") from None
    data = ImageSet.from_arrays(source, np.concatenate(images) if images else [], labels)
    return replace(data, class_names=bundled.CLASSES["cifar10"])


def _text(key: str | bytes) -> str:
    return key.decode() if isinstance(key, bytes) else key


@cache
def _open_lmdb(folder: Path, changed: int) -> Any:
    """LMDB lets a process open a database only once."""
    import lmdb

    try:
        return lmdb.open(str(folder), readonly=True, lock=False, readahead=False)
    except lmdb.Error as error:
        raise DataError(f"Cannot read the database {folder} ({describe(error)}). Download it again.") from None


def _read_lsun(source: str, databases: list[Path], split: str | None) -> ImageSet:
    """A database per category and split. Keys are hashes, so a category's first images are a fair sample."""
    named = {found[1]: path for path in databases if (found := _LSUN.fullmatch(path.name)) and _is(found[2], split)}
    if not named and len(databases) > 1:
        raise DataError(f"{source} has no {split or 'val'} databases. Add :train or :val to say which to read.")
    chosen = named or {re.sub(r"_(train|val)_lmdb$", "", databases[0].name): databases[0]}
    opened = {name: _open_lmdb(path.resolve(), (path / "data.mdb").stat().st_ino) for name, path in chosen.items()}
    labels: dict[str, str] = {}
    for category, database in opened.items():
        with database.begin() as view:
            keys = islice(view.cursor().iternext(values=False), LSUN_PER_CATEGORY)
            labels |= {f"{category}/{key.decode('latin-1')}": category for key in keys}

    def read(name: str) -> bytes:
        category, _, key = name.partition("/")
        with opened[category].begin() as view:
            return view.get(key.encode("latin-1"))

    data = folders.gather(source, Tree(list(labels), read), list(labels), labels, [])
    sampled = any(database.stat()["entries"] > LSUN_PER_CATEGORY for database in opened.values())
    return replace(data, notes=(f"Only the first {LSUN_PER_CATEGORY:,} images of each category are used.",) * sampled)


def _is(part: str, split: str | None) -> bool:
    return (part == "train") == (split == "train")
