"""The tables among some images: which of them to open, and what each says about those images."""

import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from fuzzlens.data import label_columns, splits, tables
from fuzzlens.data.image_index import ImageIndex, has_image_suffix, is_number, path_parts
from fuzzlens.data.splits import SplitFolder
from fuzzlens.data.tables import MisfitError, NoLabelsError
from fuzzlens.data.trees import Tree
from fuzzlens.errors import DataError
from fuzzlens.lfs import refuse_pointer
from fuzzlens.messages import Fix
from fuzzlens.paths import require_owner
from fuzzlens.settings.data_options import ReadOptions
from fuzzlens.text import join_truncated, normalise_name, plural

_SPREADSHEETS = (".csv", ".tsv")
TABLE_SUFFIXES = (*_SPREADSHEETS, ".txt", ".jsonl", ".json")
_PREDICTIONS = re.compile(r"submission|(?<![a-z])pred(s|ictions?|icted)?(?![a-z])", re.IGNORECASE)
_ABOUT_LABELS = re.compile(r"label|annot|metadata|truth|target|class|list|(?<![a-z])gt(?![a-z])", re.IGNORECASE)
_QUOTED_IMAGE = re.compile(r"\.(jpe?g|png|bmp|gif|tiff?|webp)['\"]", re.IGNORECASE)
_ROWS_LOOKED_AT = 2000
_LONGEST_NAME = 200
_PROSE = re.compile(r"readme|licen[cs]e", re.IGNORECASE)


@dataclass(frozen=True)
class LabelTable:
    """What a table says about a set of image files.

    Attributes:
        images: every image that it names, with a label or without.
        labels: the label of each image that it gives one.
        several: the labels of each image that has more than one.
        columns: those that hold neither the files nor the labels, by title and then by image.
        strays: the files that it names and that are not there.
        splits: the values of its split column, if it has one.
        split: the one of them whose rows were kept.
        names_by_number: whether it names its images by bare numbers.
        problem: why it gives no labels, if it gives none.
        account: a sentence or two on how it was read.
        doubt: a warning about that.
    """

    origin: str
    images: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    several: dict[str, list[str]] = field(default_factory=dict)
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    strays: list[str] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)
    split: str | None = None
    names_by_number: bool = False
    problem: DataError | None = None
    account: str = ""
    doubt: str = ""

    @property
    def question(self) -> DataError | None:
        """Its problem, if that may stand in the way of labels."""
        return None if isinstance(self.problem, NoLabelsError) else self.problem


def is_spreadsheet(name: str) -> bool:
    return name.lower().endswith(_SPREADSHEETS)


def is_named_label(name: str) -> bool:
    return is_spreadsheet(name) and "label" in posixpath.basename(name).lower()


def holds_predictions(name: str) -> bool:
    """Whether a table is named like Kaggle's `sample_submission.csv`, whose labels are all made up."""
    return _PREDICTIONS.search(posixpath.basename(name)) is not None


def tables_beside(location: Path) -> list[Path]:
    """The tables next to the data's folder or zip whose names suggest that they label its images."""
    split = splits.meaning(location.stem)
    found = []
    for path in sorted(location.parent.glob("*.*")):
        own_split = splits.meaning(path.stem)
        is_named_alike = path.stem == location.stem or (split is not None and own_split == split)
        is_for_labels = "label" in path.stem.lower() and (split is None or own_split is None)
        if path.suffix.lower() in TABLE_SUFFIXES and (is_named_alike or is_for_labels):
            found.append(path)
    return [path for path in found if not holds_predictions(path.name)]


def read_chosen(tree: Tree, choice: str) -> tuple[str, bytes]:
    """The name and the content of the table that the user chose, which is in the tree or else on the disk."""
    name = "/".join(path_parts(choice))
    inside = [other for other in tree.names if other == choice]
    is_on_disk = os.path.isfile(choice) or choice.startswith("..")  # noqa: PTH113 (pathlib's raises for a long name)
    is_in_zip = tree.location is not None and tree.location.is_file() and not choice.startswith(("./", "../", "/"))
    if not inside and (is_in_zip or not is_on_disk):
        inside = [other for other in tree.names if f"/{other}".casefold().endswith(f"/{name}".casefold())]
    if len(inside) > 1:
        whole_path = Fix("give its whole path", "labels_table", inside[0])
        raise DataError(f"{choice} could be {join_truncated(inside)}.", whole_path)
    if inside:
        return inside[0], tree.read_table(inside[0])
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
        refuse_pointer(path, DataError)
        with path.open("rb") as file:
            return path, file.read(tables.MAX_TABLE_BYTES + 1)
    except (OSError, RuntimeError) as error:  # the second is for an unknown user's home
        problem = f"Cannot read the labels table {choice}: {getattr(error, 'strerror', error)}."
        raise DataError(problem, Fix("check its path", "labels_table")) from None


class TableSearch:
    """The tables of a tree, read against its images.

    Attributes:
        images: those of the chosen split's folder, or all of them.
        names: the files that may be tables, spreadsheets first. A caption or a list of boxes for one image is none.
    """

    def __init__(self, tree: Tree, images: list[str], folder: SplitFolder | None, options: ReadOptions) -> None:
        self.images = folder.images if folder else images
        self._tree = tree
        self._all_images = images
        self._folder = folder
        self._options = options
        names = [name for name in tree.names if name.lower().endswith(TABLE_SUFFIXES)]
        stems = {Path(image).stem for image in images} if not all(map(is_spreadsheet, names)) else set()
        texts = [name for name in names if not is_spreadsheet(name) and Path(name).stem not in stems]
        self.names = [*filter(is_spreadsheet, names), *(name for name in texts if not _PROSE.match(Path(name).name))]

    @cached_property
    def index(self) -> ImageIndex:
        return ImageIndex(self._all_images, self._tree.location)

    def is_inside(self, name: str) -> bool:
        """Whether a table lies in the chosen split's folder. Without such a folder, every table does."""
        return self._folder is None or self._folder.holds(name)

    def split_named_in(self, name: str) -> str | None:
        """The standard split that a table's name or folder speaks of."""
        return next(filter(None, map(splits.meaning, self._own_parts(name))), None)

    def is_named_for_split(self, name: str) -> bool:
        """Whether a table's name or folder stands for the chosen split."""
        split = self._options.split
        return bool(split and splits.matching(split, self._own_parts(name)))

    def is_named_for_other_split(self, name: str) -> bool:
        return self.split_named_in(name) not in (None, splits.meaning(self._options.split or ""))

    def suggests_labels(self, name: str) -> bool:
        """Whether a table's kind or name suggests labels. A text or JSON file may say anything about the images."""
        is_of_a_split = self.split_named_in(name) or self.is_named_for_split(name)
        return bool(is_spreadsheet(name) or _ABOUT_LABELS.search(name) or is_of_a_split)

    def _own_parts(self, name: str) -> list[str]:
        """The table's name without its extension, then its folders from the innermost, less those of every image."""
        path = Path(name)
        if path.is_absolute():
            return [path.stem]
        # The images are sorted, so the folders that the first and the last share are shared by all.
        shared = posixpath.commonpath([name, *map(posixpath.dirname, (self._all_images[0], self._all_images[-1]))])
        return [path.stem, *reversed(path.parent.parts[len(path_parts(shared)) :])]

    def splits_of(self, table: LabelTable) -> list[str]:
        """The splits that a table gives, by a column or by its own name."""
        named = self.split_named_in(table.origin)
        return table.splits or ([named] if named and table.images else [])

    def read(self, name: str, *, is_chosen: bool = False) -> LabelTable:
        """What a table says about the images of the chosen split. One that the user chose may be outside the tree."""
        try:
            name, content = read_chosen(self._tree, name) if is_chosen else (name, self._tree.read_table(name))
            own_split = self.split_named_in(name)
            if self._folder and (is_chosen or self._folder.holds(name) or self.is_named_for_split(name)):
                own_split = self._folder.name
            table = self._labels_in(tables.read_table(content, name, self.index, self._options), own_split)
        except DataError as problem:
            return LabelTable(name, problem=problem)
        if not is_chosen and self._names_classes(table):
            text = f"{name} seems to name classes and not images."
            choose = Fix("choose it as the table of labels", "labels_table", name)
            return LabelTable(name, problem=NoLabelsError(text, Fix("give it as class names", "classes"), choose))
        return table

    def _labels_in(self, table: tables.TableFile, own_split: str | None) -> LabelTable:
        """`own_split` is the split that the whole table is about, which tells `train/1.png` from `test/1.png`."""
        split = self._options.split
        files_at = tables.find_files(table, self.index, self._options.file_column)
        if files_at is None:
            raise self._misfit(table)
        rows = [row for row in table.rows if row[files_at] and (row[0][:1] != "#" or self.index.find(row[files_at]))]
        row_splits = tables.split_of_rows(replace(table, rows=rows))
        split_names = sorted(set(row_splits) - {""})
        if kept_splits := splits.matching(split, split_names) if split else []:
            rows = [row for row, name in zip(rows, row_splits, strict=True) if name in kept_splits]
            row_splits = [name for name in row_splits if name in kept_splits]
        files = [row[files_at] for row in rows]
        located = self.index.locate(files, [name or own_split for name in row_splits], table.origin)
        strays = [file for number, file in enumerate(files) if number not in located]
        wanted = set(self.images)
        located = {number: image for number, image in located.items() if image in wanted}
        if not located:
            raise self._names_no_image(table.origin)

        images = list(located.values())
        found = LabelTable(
            table.origin,
            images=sorted(set(images)),
            strays=[file for file in strays if not splits.are_at_odds(path_parts(file)[:-1], [split or ""])],
            splits=split_names,
            split=" and ".join(kept_splits) or None,
            names_by_number=all(is_number(files[number]) for number in located),
        )
        table = replace(table, rows=[rows[number] for number in located])
        try:
            column = label_columns.find_labels(table, files_at, self._options.label_column)
        except DataError as problem:
            return replace(found, problem=problem)  # it still says which images a split has
        account = f"The labels come from {column.description} of {table.origin}, and the files from "
        account += f"{table.title(files_at)}."
        if inexact := [number for number in located if not self.index.is_exact(files[number])]:
            example = f"{files[inexact[0]]} is for {located[inexact[0]]}"
            account += f" In {plural(len(inexact), 'row')} the file is spelt otherwise, as {example}."
        several = {images[number]: names for number, names in column.several.items()}
        labels = _label_of_each(table.origin, images, column.labels)
        others = [other for other in table.columns if other not in (files_at, *column.places)]
        columns = {table.choice(other): dict(zip(images, table.cells(other), strict=True)) for other in others}
        return replace(found, labels=labels, several=several, columns=columns, account=account, doubt=column.doubt)

    def _misfit(self, table: tables.TableFile) -> NoLabelsError:
        """Why a table names none of the images, as far as its cells show."""
        cells = [cell for row in table.rows[:_ROWS_LOOKED_AT] for cell in row]
        if any(label_columns.is_nested(cell) and _QUOTED_IMAGE.search(cell) for cell in cells):
            return label_columns.nested_error(table.origin)
        own = next(filter(has_image_suffix, cells), None) or tables.first_file_by_title(table)
        if own is None:
            return self._names_no_image(table.origin)
        alike = [image for image in self.images[:_ROWS_LOOKED_AT] if Path(image).stem in own or Path(own).stem in image]
        example = max(alike, key=len, default=self.images[0])
        return MisfitError(
            f"{table.origin} gives a label for none of the {len(self.images):,} images: it has names such as "
            f"{own[:_LONGEST_NAME]!r}, and the files have names such as {example!r}.",
            Fix("write the files' own names in the table"),
            Fix("if it is about other images, give their folder as the data and the table apart", "labels_table"),
            tables.WITHOUT_TABLE,
        )

    def _names_no_image(self, name: str) -> NoLabelsError:
        return NoLabelsError(
            f"{name} gives a label for none of the {len(self.images):,} images, such as {self.images[0]}. It needs a "
            "column of their file names and a column of labels.",
            Fix("if it is about other images, give their folder as the data and the table apart", "labels_table"),
            tables.WITHOUT_TABLE,
        )

    def _names_classes(self, table: LabelTable) -> bool:
        """Whether a table gives a name to each of some numbers, which only happen to be the names of image files."""
        labels = list(table.labels.values())
        are_distinct_words = len(set(labels)) == len(labels) > 1 and not any(label.isdecimal() for label in labels)
        is_named_so = bool(re.search("class|name|categor", posixpath.basename(table.origin).lower()))
        return table.names_by_number and are_distinct_words and (is_named_so or len(labels) < len(self.images))


def _label_of_each(origin: str, images: Sequence[str], labels: Sequence[str]) -> dict[str, str]:
    """Each image's label. An image whose label is empty stays unlabelled."""
    by_image: dict[str, str] = {}
    for image, label in zip(images, labels, strict=True):
        if not label:
            continue
        earlier = by_image.setdefault(image, label)
        if earlier != label and normalise_name(earlier) != normalise_name(label):
            raise DataError(f"{origin} calls {image} both {earlier!r} and {label!r}. Keep one row for it.")
    return by_image
