"""Finding the image file that a cell of a table means."""

import posixpath
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from fuzzlens.data import splits
from fuzzlens.errors import DataError
from fuzzlens.messages import Fix
from fuzzlens.text import join_truncated

_IMAGE_SUFFIX = re.compile(r"\.(jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|p[pgbn]m|avif|jp2|heic|dcm)$", re.IGNORECASE)
_NUMBER = re.compile(r"0*(\d+?)(?:[.,]0{1,2})?")
_OUTER_FOLDERS = 2  # how many folders above the data's own take part in a comparison of paths


@dataclass(frozen=True)
class PathMatch:
    """The images that fit a cell best. There are several if it is ambiguous.

    Attributes:
        depth: how many parts of the two paths agree, counted from the file's name.
        spare_folders: how many folders the cell has before those.
        is_whole: whether one path ends with the other, so that no folder contradicts.
        is_spelt_alike: false if the cell has another extension, or a number with other zeros.
    """

    images: list[str]
    depth: int
    spare_folders: int
    is_whole: bool
    is_spelt_alike: bool

    @property
    def fit(self) -> tuple[float, bool]:
        """Of the rows that name one image, the greatest fit is that of a path that agrees throughout."""
        return self.depth if self.spare_folders else float("inf"), self.is_spelt_alike


def has_image_suffix(text: str) -> bool:
    return _IMAGE_SUFFIX.search(text) is not None


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def path_parts(path: str) -> list[str]:
    """The folders and the name in a path of any system."""
    parts = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
    return [part for part in parts if part not in ("", ".", "..")]


class ImageIndex:
    """Image files by the endings of their paths.

    Args:
        images: paths from the data's folder.
        location: that folder, so that a table can tell `test/1.png` from `train/1.png` when the data is `test` itself.
    """

    def __init__(self, images: Sequence[str], location: Path | None = None) -> None:
        self.images = images
        self.find = cache(self._find)
        self._outer = list(location.parts[1:][-_OUTER_FOLDERS:]) if location else []
        self._by_ending: dict[tuple[str, ...], list[str]] = {}
        for image in images:
            *folders, name = (part.casefold() for part in (*self._outer, *path_parts(image)))
            key = (*folders, _loose_stem(name))
            for start in range(len(key)):
                self._by_ending.setdefault(key[start:], []).append(image)

    def _find(self, cell: str) -> PathMatch | None:
        """The images whose paths share the longest ending with the path in `cell`."""
        parts = path_parts(cell)
        folded = [part.casefold() for part in parts]
        for start in range(len(parts)):
            for stem in (_loose_stem(folded[-1]), folded[-1]):  # the second finds `a.jpg.png` for `a.jpg`
                if images := self._by_ending.get((*folded[start:-1], stem)):
                    return self._match(parts, images, spare_folders=start)
        return None

    def _match(self, parts: list[str], images: list[str], spare_folders: int) -> PathMatch | None:
        if spare_folders:
            own_folders = {image: [*self._outer[-1:], *image.split("/")[:-1]] for image in images}
            images = [image for image in images if not splits.are_at_odds(parts[:-1], own_folders[image])]
        if not images:
            return None
        name = parts[-1]
        alike = [image for image in images if name.casefold() in map(str.casefold, _spellings(image))]
        if len(alike) > 1:
            alike = [image for image in alike if name in _spellings(image)] or alike
        images = alike or images
        depth = len(parts) - spare_folders
        is_whole = not spare_folders or depth > images[0].count("/")
        return PathMatch(images, depth, spare_folders, is_whole, is_spelt_alike=bool(alike))

    def is_exact(self, cell: str) -> bool:
        match = self.find(cell)
        return match is not None and match.is_whole and match.is_spelt_alike

    def locate(self, files: Sequence[str], row_splits: Sequence[str | None], origin: str) -> dict[int, str]:
        """The image of each row that names one, by the row's index. `origin` is the table's path.

        A row whose folders differ from the image's counts only if no row's folders agree, as when the data was moved.
        """
        matches = {row: match for row, match in enumerate(map(self.find, files)) if match}
        if any(match.is_whole and match.depth > 1 for match in matches.values()):
            matches = {row: match for row, match in matches.items() if match.is_whole}
        images = {row: _one_image(files[row], match.images, row_splits[row], origin) for row, match in matches.items()}
        best_fits = {images[row]: matches[row].fit for row in sorted(matches, key=lambda row: matches[row].fit)}
        return {row: image for row, image in images.items() if matches[row].fit == best_fits[image]}


def _one_image(file: str, images: list[str], split: str | None, origin: str) -> str:
    """Of the images that fit a row, the one in the row's split, or at that very path from the table or from the top."""
    if len(images) > 1 and split:
        images = [image for image in images if splits.matching(split, image.split("/")[:-1])] or images
    if len(images) == 1:
        return images[0]
    for start in (path_parts(posixpath.dirname(origin)), []):
        there = [image for image in images if path_parts(image)[:-1] == [*start, *path_parts(file)[:-1]]]
        if len(there) == 1:
            return there[0]
    raise DataError(
        f"{file!r} in {origin} could be {join_truncated(images)}.",
        Fix("give the images' own folder as the data and the table apart", "labels_table"),
        Fix("write each file's whole path in the table"),
    )


def _loose_stem(name: str) -> str:
    """A file's name without its extension and, if it is a number, without the zeros that spreadsheets add or strip."""
    stem = _IMAGE_SUFFIX.sub("", name)
    number = _NUMBER.fullmatch(stem)
    return number[1] if number else stem


def _spellings(image: str) -> tuple[str, str]:
    """A file's name with its extension and without."""
    name = unicodedata.normalize("NFC", posixpath.basename(image))
    return name, _IMAGE_SUFFIX.sub("", name)
