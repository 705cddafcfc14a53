"""Looking through the tables beside some images for those that label them, and saying why each other one does not."""

import os
import posixpath
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from fuzzlens.data import splits, tables
from fuzzlens.data.decoding import UnreadableError
from fuzzlens.data.image_index import ImageIndex, path_parts
from fuzzlens.data.splits import SplitFolder
from fuzzlens.data.tables import LabelTable
from fuzzlens.data.trees import Tree
from fuzzlens.errors import DataError
from fuzzlens.paths import require_owner
from fuzzlens.settings.data_options import ReadOptions
from fuzzlens.text import join_truncated, shell_word

SPREADSHEETS = (".csv", ".tsv")
TABLE_SUFFIXES = (*SPREADSHEETS, ".txt", ".jsonl", ".json")
MAX_TABLES = 40  # how many files are opened in search of the labels

_PREDICTIONS = re.compile(r"submission|(?<![a-z])pred(s|ictions?|icted)?(?![a-z])", re.IGNORECASE)
_ABOUT_LABELS = re.compile(r"label|annot|metadata|truth|target|class|list|(?<![a-z])gt(?![a-z])", re.IGNORECASE)


def is_spreadsheet(name: str) -> bool:
    return name.lower().endswith(SPREADSHEETS)


def holds_predictions(name: str) -> bool:
    """Whether a table is named like Kaggle's `sample_submission.csv`, whose labels are all made up."""
    return _PREDICTIONS.search(posixpath.basename(name)) is not None


def table_flag(name: str | Path) -> str:
    return f"--labels-table {shell_word(str(name))}"


def table_names(tree: Tree, images: Sequence[str]) -> list[str]:
    """The files that may be tables, the outermost first. A caption or a list of boxes for one image is none."""
    stems = {Path(image).stem for image in images}
    names = [name for name in tree.names if name.lower().endswith(TABLE_SUFFIXES)]
    names = [name for name in names if is_spreadsheet(name) or Path(name).stem not in stems]
    return sorted(names, key=lambda name: (not is_spreadsheet(name), name.count("/")))


def read_chosen(tree: Tree, choice: str) -> tuple[str, bytes]:
    """The name and the content of the table that the user chose, which is in the tree or else on the disk."""
    name = "/".join(path_parts(choice))
    inside = [other for other in tree.names if other == choice]
    is_on_disk = os.path.isfile(choice) or choice.startswith("..")  # noqa: PTH113 (pathlib's raises for a long name)
    is_in_zip = tree.location is not None and tree.location.is_file() and not choice.startswith(("./", "../", "/"))
    if not inside and (is_in_zip or not is_on_disk):
        inside = [other for other in tree.names if f"/{other}".casefold().endswith(f"/{name}".casefold())]
    if len(inside) > 1:
        raise DataError(
            f"{choice} could be {join_truncated(inside)}. Give its whole path, as in {table_flag(inside[0])}."
        )
    if inside:
        return inside[0], _read(tree, inside[0])
    path, content = read_outside(choice, tree.location or Path())
    if tree.location and path.is_relative_to(tree.location):
        return path.relative_to(tree.location).as_posix(), content
    return str(path), content


def read_outside(choice: str, data: Path) -> tuple[Path, bytes]:
    """The path and the content of a table on the disk. A relative path starts here, or else beside the data."""
    folder = data if data.is_dir() else data.parent
    try:
        paths = [Path(choice).expanduser().absolute(), folder / choice]
        path = next((path for path in paths if path.is_file()), paths[-1])
        if not path.resolve().is_relative_to(folder.resolve()):
            require_owner("a table outside the data")
        with path.open("rb") as file:
            return path, file.read(tables.MAX_TABLE_BYTES + 1)
    except (OSError, RuntimeError) as error:  # the second is for an unknown user's home
        reason = getattr(error, "strerror", error)
        raise DataError(f"Cannot read the labels table {choice}: {reason}. Check its path.") from None


def _read(tree: Tree, name: str) -> bytes:
    try:
        return tree.read(name)
    except UnreadableError as error:
        raise DataError(f"Cannot read {name} ({error}). Save the table again.") from None


class TableSearch:
    """The tables of a tree, read against its images.

    Attributes:
        images: those of the chosen split's folder, or all of them.
        reasons: why a table gives no labels, for each that was tried or passed over. Each ends a sentence about it.
        errors: the error that reading a table raised.
    """

    def __init__(self, tree: Tree, images: list[str], folder: SplitFolder | None, options: ReadOptions) -> None:
        self.tree = tree
        self.images = folder.images if folder else images
        self.names = table_names(tree, images)
        self.reasons: dict[str, str] = {}
        self.errors: dict[str, DataError] = {}
        self._all_images = images
        self._folder = folder
        self._options = options
        self._wrapper = posixpath.commonpath([posixpath.dirname(image) for image in images])

    @cached_property
    def _index(self) -> ImageIndex:
        return ImageIndex(self._all_images, self.tree.location)

    def is_inside(self, name: str) -> bool:
        """Whether a table lies in the chosen split's folder. Without such a folder, every table does."""
        return self._folder is None or self._folder.holds(name)

    def is_usual(self, name: str) -> bool:
        """Whether a table is where and what most are: a CSV file among the images."""
        return is_spreadsheet(name) and self.is_inside(name)

    def is_declared(self, name: str) -> bool:
        """Whether a table's name says that it has the labels of these images, so that it outranks their folders."""
        return self.is_usual(name) and "label" in posixpath.basename(name).lower()

    def is_meant_as_labels(self, name: str) -> bool:
        """Whether a table's kind or name suggests labels. A text or JSON file may say anything about the images."""
        if is_spreadsheet(name):
            return True
        return bool(_ABOUT_LABELS.search(name) or self.split_named_in(name) or self.is_named_for_split(name))

    def _own_parts(self, name: str) -> list[str]:
        """The table's name without its extension, then its folders from the innermost, less those of every image."""
        *folders, _ = name.split("/")
        shared = posixpath.commonpath([self._wrapper, "/".join(folders)]) if name in self.tree.names else None
        own_folders = [] if shared is None else folders[len(path_parts(shared)) :]
        return [Path(name).stem, *reversed(own_folders)]

    def split_named_in(self, name: str) -> str | None:
        """The standard split that a table's name or folder speaks of."""
        return next(filter(None, map(splits.meaning, self._own_parts(name))), None)

    def is_named_for_split(self, name: str) -> bool:
        """Whether a table's name or folder stands for the chosen split."""
        split = self._options.split
        return bool(split and splits.matching(split, self._own_parts(name)))

    def _is_of_other_split(self, name: str) -> bool:
        if self._folder is None or self._folder.holds(name):
            return False
        return self.split_named_in(name) not in (None, splits.meaning(self._folder.name))

    def chosen(self, choice: str) -> LabelTable:
        """The table that the user chose."""
        name, content = read_chosen(self.tree, choice)
        table = self._read(name, content, is_chosen=True)
        if table is None:
            raise self.names_no_image(name)
        self.reasons = {other: "another table was chosen" for other in self.names if other != name}
        return table

    def names_no_image(self, name: str) -> DataError:
        return DataError(
            f"{name} gives a label for none of the {len(self.images):,} images, such as {self.images[0]}. It needs a "
            "column of their file names and a column of labels. If it is about other images, give their folder as the "
            f"data and the table apart (--labels-table); to read these without it, add {table_flag('none')}."
        )

    def search(self, names: Sequence[str]) -> list[LabelTable]:
        """Those of these tables that name any of the images. `reasons` and `errors` account for the rest."""
        found = []
        opened = 0
        for name in names:
            if holds_predictions(name):
                self.reasons[name] = "its name says that it holds predictions, not labels"
            elif self._is_of_other_split(name):
                self.reasons[name] = "it belongs to another split"
            elif opened == MAX_TABLES:
                self.reasons[name] = f"only the first {MAX_TABLES} tables are opened"
            else:
                opened += 1
                if table := self._try(name):
                    found.append(table)
        return found

    def _try(self, name: str) -> LabelTable | None:
        try:
            table = self._read(name, _read(self.tree, name), is_chosen=False)
        except DataError as error:
            self.errors[name] = error
            return None
        if table is None:
            self.reasons[name] = "it names none of the images"
        elif self._names_classes(table):
            self.reasons[name] = "it seems to name classes and not images; such a file is given with --classes"
            return None
        return table

    def _read(self, name: str, content: bytes, is_chosen: bool) -> LabelTable | None:
        own_split = self.split_named_in(name)
        if self._folder and (is_chosen or self._folder.holds(name) or self.is_named_for_split(name)):
            own_split = self._folder.name
        rows = tables.open_table(content, name, self._index, self._options)
        if rows is None:
            return None
        wanted = self._folder.images if self._folder else None
        return tables.read_table(rows, self._index, self._options, wanted=wanted, own_split=own_split)

    def _names_classes(self, table: LabelTable) -> bool:
        """Whether a table gives a name to each of some numbers, which only happen to be the names of image files."""
        labels = list(table.labels.values())
        are_distinct_words = len(set(labels)) == len(labels) > 1 and not any(label.isdecimal() for label in labels)
        if not table.names_by_number or not are_distinct_words:
            return False
        is_named_for_classes = re.search("class|name|categor", posixpath.basename(table.origin).lower())
        return len(labels) < len(self.images) or is_named_for_classes is not None
