"""A table of labels in CSV, text or JSON: its rows, and which of its columns hold the files and the splits."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import Any

from fuzzlens import lfs
from fuzzlens.data import splits
from fuzzlens.data.cells import Rows, delimiter_of, filled, read_rows, title_key, whole_number
from fuzzlens.data.image_index import ImageIndex, has_image_suffix, is_number
from fuzzlens.errors import DataError
from fuzzlens.messages import Fix
from fuzzlens.settings.data_options import NO_TABLE, ReadOptions
from fuzzlens.text import decode, join_truncated

MAX_TABLE_BYTES = 64 * 2**20
WITHOUT_TABLE = Fix("read the images without a table", "labels_table", NO_TABLE)

# Titles as `title_key` spells them. Those of files and of labels are in order of preference.
FILE_TITLES = (
    *("path", "paths", "filepath", "filepaths", "imagepath", "imgpath", "file", "filename", "filenames", "fname"),
    *("image", "imagename", "imagefile", "img", "imgname", "photo", "picture", "imageid", "imgid", "id"),
)
LABEL_TITLES = (
    *("label", "labels", "truelabel", "groundtruth", "class", "wnid", "synset", "classname", "labelname"),
    *("classindex", "classid", "labelid", "classidx", "classlabel", "category", "categoryid", "target", "y"),
)
ROW_NUMBER_TITLES = ("", "no", "no.", "nr", "n", "row", "index", "idx", "unnamed:0")
SPLIT_TITLES = ("split", "subset", "set", "dataset", "partition", "usage", "phase")
# The titles of yes-or-no columns, with the split that no and that yes stand for.
SPLIT_FLAGS = {"isvalid": ("train", "val"), "istrain": ("test", "train"), "istest": ("train", "test")}

_TITLE_ROWS = 20  # how far down a header may be, below a spreadsheet's title and notes
_SAMPLE_ROWS = 2000  # the column of files is looked for in this many rows, before it is in all
_MARKS = {"true": 1, "false": 0, "": 0}  # besides the numbers 1 and 0


class NoLabelsError(DataError):
    """A table was understood, and has no labels for the images."""


class MisfitError(NoLabelsError):
    """A table is plainly meant to label images, and cannot be used for these."""


@dataclass(frozen=True)
class TableFile:
    """A table's rows, all of one length. `header` is empty if there is none. `origin` names the table in messages."""

    origin: str
    header: list[str]
    rows: Rows

    @property
    def keys(self) -> list[str]:
        return [title_key(title) for title in self.header]

    @property
    def columns(self) -> list[int]:
        """The index of each column that has anything in it."""
        return [column for column, cells in enumerate(zip(*self.rows, strict=True)) if any(cells)]

    def cells(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def has_title(self, column: int, titles: Iterable[str]) -> bool:
        return bool(self.header) and title_key(self.header[column]) in titles

    def title(self, column: int) -> str:
        """What to call a column in a sentence."""
        return f"the column {self.header[column]!r}" if self.header and self.header[column] else f"column {column + 1}"

    def choice(self, column: int) -> str:
        """What to call a column in a setting."""
        return self.header[column] if self.header and self.header[column] else str(column + 1)

    def chosen(self, choice: str, setting: str) -> int:
        """The index of the column that the user chose by its title, or by its number from 1."""
        if title_key(choice) in self.keys:
            return self.keys.index(title_key(choice))
        number = whole_number(choice)
        if number and number <= len(self.rows[0]):
            return number - 1
        choices = join_truncated([self.choice(column) for column in self.columns], 12)
        raise DataError(f"{self.origin} has no column called {choice!r}.", Fix(f"choose one of {choices}", setting))

    def which_column(self, columns: list[int], content: str, setting: str, *others: Fix) -> DataError:
        """The question to ask when any of several columns could hold the files, or the labels."""
        choices = [self.choice(column) for column in columns]
        return DataError(
            f"Cannot tell which column of {self.origin} holds the {content}.",
            Fix(f"choose one of {join_truncated(choices, 12)}", setting, choices[0]),
            *others,
        )


def read_table(content: bytes, origin: str, index: ImageIndex, options: ReadOptions) -> TableFile:
    """The header and the rows of a file that is about the images in `index`."""
    if len(content) > MAX_TABLE_BYTES:
        raise DataError(f"{origin} is over the limit of 64 MB for a labels table. Give a sample of it.")
    if lfs.is_pointer(content):
        raise MisfitError(f"{origin} is {lfs.POINTER}. {lfs.FETCH}")
    text = decode(content)
    if origin.lower().endswith((".json", ".jsonl")) or re.match(r'\s*\[?\s*\{\s*"', text):
        return _read_json(text, origin)
    delimiter = delimiter_of(text)
    if delimiter and not _is_file_then_words(text.rstrip().rpartition("\n")[2]):
        return _with_header(origin, read_rows(text, delimiter), index, options)

    text = re.sub(r"(?m)^# .*", "", text)
    if any(" " in image for image in index.images):
        text = "\n".join(_with_file_quoted(line, index) for line in text.split("\n"))
    table = _with_header(origin, read_rows(text, " "), index, options)
    widths = {len(filled(row)) for row in table.rows}
    if len(widths) > 1 and len(filled(table.header)) < 3:  # some labels have several words, as `Boeing 707` does
        return TableFile(origin, table.header[:2], [[file, " ".join(filled(words))] for file, *words in table.rows])
    return table


def _is_file_then_words(line: str) -> bool:
    """Whether a space follows a file's name, so that any comma is the label's own, as in `a.png tench, Tinca tinca`."""
    start = re.match(r"([^\s,;|]+) +\w", line)
    return start is not None and has_image_suffix(start[1])


def _with_file_quoted(line: str, index: ImageIndex) -> str:
    """The line with quotes around its first words, if together they name an image."""
    words = line.split(" ")
    for count in range(len(words), 1, -1):
        if '"' not in line and index.is_exact(file := " ".join(words[:count])):
            return f'"{file}"{line.removeprefix(file)}'
    return line


def _read_json(text: str, origin: str) -> TableFile:
    """The table in JSON records, in JSON Lines, or in an object with a label for each file."""
    try:
        try:
            values = json.loads(text)
        except ValueError:
            values = [json.loads(line) for line in text.split("\n") if line.strip()]
        if isinstance(values, dict):
            is_one_record = any(title_key(key) in FILE_TITLES for key in values)
            values = [values] if is_one_record else [{"file": file, "label": label} for file, label in values.items()]
        records = [record for record in values if isinstance(record, dict)]
    except (ValueError, TypeError, RecursionError):
        raise DataError(
            f"{origin} is not a table in valid JSON or JSON Lines.",
            Fix("remove any comment or trailing comma from it"),
            WITHOUT_TABLE,
        ) from None
    header = list(dict.fromkeys(key for record in records for key in record))
    return TableFile(origin, header, [[_as_cell(record.get(key)) for key in header] for record in records])


def _as_cell(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    return "" if value is None else str(value).strip()


def _with_header(origin: str, rows: Rows, index: ImageIndex, options: ReadOptions) -> TableFile:
    """The rows below their header. That is the widest row above the files, of those with a known title if any has."""

    def is_about_a_file(row: list[str]) -> bool:
        if title_key(row[0]) in FILE_TITLES:  # the titles after it may be classes, such as 0, 1 and 2
            return False
        return any(has_image_suffix(cell) or index.find(cell) for cell in row)

    chosen = [title for title in (options.file_column, options.label_column) if title and not title.isdecimal()]
    known = {*FILE_TITLES, *LABEL_TITLES, *map(title_key, chosen)}
    top = rows[:_TITLE_ROWS]
    above_files = list(takewhile(lambda row: not is_about_a_file(row), top))
    # Further down, one known word may be a label, and it takes two to make a header.
    titled = [row for row in top if len(known & set(map(title_key, row))) >= (1 if row in above_files else 2)]
    candidates = titled or [row for row in above_files if not is_number(row[0])]
    header: list[str] = max(candidates, key=lambda row: len(filled(row)), default=[])
    if not header:
        return TableFile(origin, [], rows)
    body = [row for row in rows[rows.index(header) :] if row != header]
    # R's write.table numbers the rows and gives those numbers no title, so its header is one cell short.
    width = len(filled(header))
    if 1 < width < len(header) and all(header[:width]) and all(row[0].isdecimal() and row[width] for row in body):
        header = ["", *header[:-1]]
    return TableFile(origin, header, body)


def find_files(table: TableFile, index: ImageIndex, choice: str | None) -> int | None:
    """The column of files: the chosen one, one with a file's title, or the one that names the most images.

    None if the table is about none of the images.
    """
    for rows in (table.rows[:_SAMPLE_ROWS], table.rows):
        columns = enumerate(zip(*rows, strict=True))
        found = {column: [cell for cell in set(cells) if cell and index.find(cell)] for column, cells in columns}
        if choice and any(found.values()) and len(table.columns) > 1:  # a split's list has no columns to choose
            return _chosen_files(table, index, choice)
        has_file_title = not set(table.keys).isdisjoint(FILE_TITLES)
        never_files = (*LABEL_TITLES, *ROW_NUMBER_TITLES) if has_file_title else LABEL_TITLES
        found = {column: names for column, names in found.items() if names and not table.has_title(column, never_files)}
        if found:
            return _only_files(table, found)
    return None


def first_file_by_title(table: TableFile) -> str | None:
    """The first name in the column whose title says that it holds files, if the table has labels too."""
    titles = [title for title in FILE_TITLES if title in table.keys and title != "id"]
    if not titles or not table.rows or set(table.keys).isdisjoint(LABEL_TITLES):
        return None
    return table.rows[0][table.keys.index(titles[0])]


def _chosen_files(table: TableFile, index: ImageIndex, choice: str) -> int:
    column = table.chosen(choice, "file_column")
    if not any(map(index.find, table.cells(column))):
        problem = f"The column {choice!r} of {table.origin} names none of the images."
        raise DataError(problem, Fix("choose its column of file names", "file_column"))
    return column


def _only_files(table: TableFile, found: dict[int, list[str]]) -> int:
    """The column of files, given the cells of each column that name images."""
    keys = table.keys
    titled = [keys.index(title) for title in FILE_TITLES if title in keys and keys.index(title) in found]
    if titled and keys[titled[0]] != "id":  # an `id` may be a row's number
        return titled[0]
    # A bare number fits a file called 7.png by chance, so real names come first.
    columns = [column for column, names in found.items() if not all(map(is_number, names))] or list(found)
    most = max(len(found[column]) for column in columns)
    columns = [column for column in columns if len(found[column]) == most]
    if titled and titled[0] in columns:
        return titled[0]
    if len(columns) > 1:
        raise table.which_column(columns, "files", "file_column")
    return columns[0]


def split_of_rows(table: TableFile) -> list[str]:
    """The split of each row, as the table spells it. They are empty if it has no column for that."""
    for column, key in enumerate(table.keys):
        if key == "split" or (key in SPLIT_TITLES and any(map(splits.meaning, set(table.cells(column))))):
            return table.cells(column)
        if key in SPLIT_FLAGS:
            if_no, if_yes = SPLIT_FLAGS[key]
            return [if_yes if yes_or_no(cell) == 1 else if_no for cell in table.cells(column)]
    return [""] * len(table.rows)


@lru_cache
def yes_or_no(cell: str) -> int | None:
    """1 for a cell that says yes, and 0 for one that says no."""
    return _MARKS.get(cell.lower(), whole_number(cell))
