"""Finding the image file that a cell of a table means."""

import posixpath
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from fuzzlens.data import splits

_IMAGE_SUFFIX = re.compile(r"\.(jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|p[pgbn]m|avif|jp2|heic|dcm)$", re.IGNORECASE)
_NUMBER = re.compile(r"0*(\d+?)(?:[.,]0{1,2})?")
_OUTER_FOLDERS = 2  # how many folders above the data's own take part in a comparison of paths


class Likeness(IntEnum):
    """How closely a cell spells a file's name."""

    LOOSE = 0  # with another extension, or a number with other zeros
    OTHER_CASE = 1
    EXACT = 2  # with or without its extension


@dataclass(frozen=True)
class Match:
    """The images that fit a cell best. There are several if it is ambiguous.

    Attributes:
        depth: how many parts of the two paths agree, counted from the file's name.
        is_whole: whether one path ends with the other, so that no folder contradicts.
    """

    images: list[str]
    depth: int
    is_whole: bool
    likeness: Likeness


def has_image_suffix(text: str) -> bool:
    return _IMAGE_SUFFIX.search(text) is not None


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def path_parts(path: str) -> list[str]:
    """The folders and the name in a path of any system."""
    parts = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
    return [part for part in parts if part not in ("", ".", "..")]


def splits_in(folders: Sequence[str]) -> set[str | None]:
    """The standard splits that some folders are plainly named for."""
    return {splits.meaning(folder) for folder in folders if splits.is_plain(folder)}


class ImageIndex:
    """Image files by the endings of their paths.

    Args:
        images: paths from the data's folder.
        location: that folder, so that a table can tell `test/1.png` from `train/1.png` when the data is `test` itself.
    """

    def __init__(self, images: Sequence[str], location: Path | None = None) -> None:
        self.images = images
        self._outer = list(location.parts[1:][-_OUTER_FOLDERS:]) if location else []
        self._by_ending: dict[tuple[str, ...], list[str]] = {}
        for image in images:
            *folders, name = (part.casefold() for part in (*self._outer, *path_parts(image)))
            key = (*folders, _loose_stem(name))
            for start in range(len(key)):
                self._by_ending.setdefault(key[start:], []).append(image)

    def find(self, cell: str) -> Match | None:
        """The images whose paths share the longest ending with the path in `cell`."""
        parts = path_parts(cell)
        if not parts:
            return None
        *folders, name = (part.casefold() for part in parts)
        for start in range(len(parts)):
            for stem in (_loose_stem(name), name):  # the second finds `a.jpg.png` for `a.jpg`
                images = self._by_ending.get((*folders[start:], stem))
                if images:
                    return self._match(parts, images, depth=len(parts) - start)
        return None

    def _match(self, parts: list[str], images: list[str], depth: int) -> Match | None:
        if depth < len(parts):
            images = [image for image in images if not self._is_of_other_split(image, parts)]
        if not images:
            return None
        likenesses = [_likeness(parts[-1], image) for image in images]
        best = max(likenesses)
        images = [image for image, likeness in zip(images, likenesses, strict=True) if likeness == best]
        is_whole = depth >= min(len(parts), images[0].count("/") + 1)
        return Match(images, depth, is_whole, best)

    def _is_of_other_split(self, image: str, cell_parts: list[str]) -> bool:
        named = splits_in(cell_parts[:-1])
        own = splits_in([*self._outer[-1:], *image.split("/")[:-1]])
        return bool(named and own and named.isdisjoint(own))


def _loose_stem(name: str) -> str:
    """A file's name without its extension and, if it is a number, without the zeros that spreadsheets add or strip."""
    stem = _IMAGE_SUFFIX.sub("", name)
    number = _NUMBER.fullmatch(stem)
    return number[1] if number else stem


def _likeness(written: str, image: str) -> Likeness:
    name = unicodedata.normalize("NFC", posixpath.basename(image))
    spellings = (name, _IMAGE_SUFFIX.sub("", name))
    if written in spellings:
        return Likeness.EXACT
    if written.casefold() in [spelling.casefold() for spelling in spellings]:
        return Likeness.OTHER_CASE
    return Likeness.LOOSE
