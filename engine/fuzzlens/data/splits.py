"""A data set's splits: the names that people give them, and the folders and lists that hold them."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from fuzzlens.errors import DataError
from fuzzlens.messages import Fix
from fuzzlens.settings.data_options import SPLIT_WORDS
from fuzzlens.text import decode, join_truncated

CUB_LISTS = ("images.txt", "train_test_split.txt")
_CUB_SPLITS = {"0": "test", "1": "train"}
_STANDARD = ("test", "val", "train")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


class SplitNeededError(DataError):
    """The data has several splits, and none was chosen."""

    splits: Sequence[str] = ()


def split_needed(source: str, names: Iterable[str]) -> SplitNeededError:
    """The error for a source with the splits `names`. Its advice is for the split that is usually tested on."""
    names = sorted(names)
    best = min(names, key=lambda name: (*_STANDARD, None).index(meaning(name)))
    error = SplitNeededError(f"{source} is split into {join_truncated(names)}.", Fix("choose one", "split", best))
    error.splits = names
    return error


def no_such_split(source: str, split: str, names: list[str]) -> DataError:
    return DataError(f"{source} has no {split} split.", Fix(f"choose one of {join_truncated(names)}", "split"))


def is_plain(name: str) -> bool:
    """Whether a name is a word for a split and nothing more, as `Training` is and `seg_train` is not."""
    return name.lower() in SPLIT_WORDS


def meaning(name: str) -> str | None:
    """The standard split that a name speaks of, as `valid`, `Final_Test` and `trainLabels.csv` do."""
    meanings = {SPLIT_WORDS[word.lower()] for word in _WORD.findall(name) if is_plain(word)}
    return meanings.pop() if len(meanings) == 1 else None


def matching(split: str, names: Collection[str]) -> list[str]:
    """The names that best stand for `split`: itself, or else another word for it, or else a name with such a word."""
    if split in names:
        return [split]
    same_letters = [name for name in names if name.casefold() == split.casefold()]
    if same_letters or not is_plain(split):
        return sorted(same_letters)
    related = sorted(name for name in names if meaning(name) == meaning(split))
    return [name for name in related if is_plain(name)] or related


def are_at_odds(folders: Iterable[str], other_folders: Iterable[str]) -> bool:
    """Whether the folders of two paths are plainly named for different splits."""
    named = {meaning(folder) for folder in folders if is_plain(folder)}
    others = {meaning(folder) for folder in other_folders if is_plain(folder)}
    return bool(named and others and named.isdisjoint(others))


def among(folders: Collection[str]) -> list[str]:
    """The splits among sibling folders. There are none among classes, one of which may be called `train`."""
    named = sorted(name for name in folders if meaning(name))
    are_all_plain = len(folders) > 1 and all(is_plain(name) for name in folders)
    differ = len({meaning(name) for name in named}) > 1
    if are_all_plain or (differ and len(named) >= len(folders) / 2):
        return named
    return []


def folders_of_split(split: str, folders: Collection[str], at_top: bool) -> list[str]:
    """Those of some sibling folders that stand for `split`. At the top of the data, its very name is enough."""
    found = matching(split, folders)
    is_named_exactly = found == [split] and (at_top or not is_plain(split))
    if is_named_exactly or among(folders) or len(found) >= len(folders) / 2:
        return found
    return []


@dataclass(frozen=True)
class SplitFolder:
    """The folder of a split, with the images under it. `depth` counts the folders above it."""

    name: str
    depth: int
    images: list[str]
    siblings: list[str]

    def holds(self, path: str) -> bool:
        return _folder_at(path, self.depth) == self.name


def find_folder(source: str, split: str, images: Sequence[str]) -> SplitFolder | None:
    """The outermost folder that stands for `split`. None if the images are not split by folders."""
    for depth in range(max(image.count("/") for image in images)):
        names = _folders_at(images, depth)
        found = folders_of_split(split, names, at_top=depth == 0)
        if len(found) > 1:
            problem = f"In {source}, the {split} split could be {join_truncated(found)}."
            raise DataError(problem, Fix("name the folder", "split", found[0]))
        # A zip called test.zip often wraps all its splits in a folder called test.
        is_wrapper = len(names) == 1 and split in among(_folders_at(images, depth + 1))
        if found and not is_wrapper:
            inside = [image for image in images if _folder_at(image, depth) == found[0]]
            return SplitFolder(found[0], depth, inside, siblings=sorted(names - set(found)))
        if among(names):
            return None
    return None


def in_folders(images: Sequence[str]) -> list[str]:
    """The names of the split folders, at the first depth where the images' folders part."""
    for depth in range(max(image.count("/") for image in images)):
        names = _folders_at(images, depth)
        if len(names) > 1:
            return among(names)
    return []


def in_cub_lists(files: Sequence[str], read: Callable[[str], bytes], images: Sequence[str]) -> dict[str, list[str]]:
    """The images of each split of CUB-200 and its like. One list numbers the files, and the other marks each number."""
    folder = next((posixpath.dirname(name) for name in files if posixpath.basename(name) == CUB_LISTS[-1]), "")
    lists = [posixpath.join(folder, name) for name in CUB_LISTS]
    if not all(name in files for name in lists):
        return {}
    paths, marks = (dict(re.findall(r"(\d+) (.*\S)", decode(read(name)))) for name in lists)
    mark_of = {posixpath.join(folder, "images", path): marks.get(number) for number, path in paths.items()}
    by_split = {split: [name for name in images if mark_of.get(name) == mark] for mark, split in _CUB_SPLITS.items()}
    return {split: names for split, names in by_split.items() if names}


def _folder_at(path: str, depth: int) -> str | None:
    folders = path.split("/")[:-1]
    return folders[depth] if depth < len(folders) else None


def _folders_at(paths: Sequence[str], depth: int) -> set[str]:
    folders = {_folder_at(path, depth) for path in paths}
    return {folder for folder in folders if folder}
