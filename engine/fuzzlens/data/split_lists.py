"""Splits that are given by lists of files, and not by folders."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

from fuzzlens.data.decoding import UnreadableError
from fuzzlens.data.table_search import TableSearch
from fuzzlens.data.tables import LabelTable
from fuzzlens.data.trees import Tree
from fuzzlens.errors import DataError
from fuzzlens.text import decode

_CUB_SPLITS = {"0": "test", "1": "train"}


@dataclass(frozen=True)
class SplitList:
    """The images of each split, and the files that say so."""

    files: list[str]
    images: dict[str, list[str]]


def read_cub(tree: Tree, images: Sequence[str]) -> SplitList | None:
    """The splits of CUB-200 and its like: `images.txt` numbers the files, and `train_test_split.txt` marks each."""
    marks_file = next((name for name in tree.names if posixpath.basename(name) == "train_test_split.txt"), None)
    if marks_file is None:
        return None
    folder = posixpath.dirname(marks_file)
    paths_file = posixpath.join(folder, "images.txt")
    if paths_file not in tree.names:
        return None
    marks = _pairs(tree, marks_file)
    present = set(images)
    by_split: dict[str, list[str]] = {}
    for number, path in _pairs(tree, paths_file).items():
        image = posixpath.join(folder, "images", path)
        if image in present and marks.get(number) in _CUB_SPLITS:
            by_split.setdefault(_CUB_SPLITS[marks[number]], []).append(image)
    if not by_split:
        return None
    return SplitList([paths_file, marks_file], {split: sorted(names) for split, names in by_split.items()})


def _pairs(tree: Tree, name: str) -> dict[str, str]:
    try:
        lines = decode(tree.read(name)).split("\n")
    except UnreadableError as error:
        raise DataError(f"Cannot read {name} ({error}). Download it again.") from None
    return {first: rest for first, _, rest in (line.strip().partition(" ") for line in lines)}


def splits_of(tables: Sequence[LabelTable], search: TableSearch, listed: SplitList | None) -> list[str]:
    """The splits that tables give, by a column or by their own names."""
    names = set(listed.images if listed else ())
    for table in tables:
        named = search.split_named_in(table.origin)
        if table.splits:
            names.update(table.splits)
        elif named:
            names.add(named)
    return sorted(names)
