"""The tables that people keep beside their images: a label for each file, and a name for each class."""

import csv
import io
import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from typing import Any

from fuzzlens.errors import DataError
from fuzzlens.paths import require_owner
from fuzzlens.text import decode, join_truncated

MAX_TABLE_BYTES = 64 * 2**20
MAX_NAMES_BYTES = 4 * 2**20
# In order of preference, for a table that has several.
_LABEL_HEADERS = (
    *("label", "labels", "true label", "ground truth", "class", "wnid", "synset", "class name", "label name"),
    *("class index", "class id", "label id", "category", "target", "y"),
)
_NAME_HEADERS = frozenset(("name", "names", "class", "classes", "class name", "class names", "label", "labels"))
Rows = list[list[str]]


def normalise_name(text: str) -> str:
    """What stays of a name when case, accents' encoding and separators are ignored."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", text).casefold()).strip()


def whole_number(text: str) -> int | None:
    """`3`, `003`, and the `3.0` that a spreadsheet makes of it."""
    found = re.fullmatch(r"\+?(\d{1,9})(?:[.,]0{1,2})?", text.strip())
    return int(found[1]) if found else None


def _rows(text: str, delimiter: str) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        return [[cell.strip().strip("\0") for cell in row] for row in reader if any(cell.strip() for cell in row)]
    except csv.Error:
        return []


@dataclass(frozen=True)
class LabelTable:
    labels: dict[str, str]  # by file
    strays: list[str]  # what it names and is not there


class _Files:
    """Finds the file that a cell means: by its path, the end of its path, or either without the extension."""

    def __init__(self, names: Sequence[str]) -> None:
        self._whole = {self._key(name): name for name in names}
        self._endings: dict[str, list[str]] = {}
        for key, name in self._whole.items():
            parts = key.split("/")
            for ending in ("/".join(parts[start:]) for start in range(len(parts))):
                for spelling in {ending, ending.removesuffix(PurePosixPath(ending).suffix)}:
                    self._endings.setdefault(spelling, []).append(name)

    @staticmethod
    def _key(text: str) -> str:
        return unicodedata.normalize("NFC", text).casefold().replace("\\", "/")

    def find(self, cell: str) -> list[str]:
        parts = self._key(cell).split("/")
        for ending in ("/".join(parts[start:]) for start in range(len(parts))):
            if found := [self._whole[ending]] if ending in self._whole else self._endings.get(ending):
                return found
        return []


def read_labels(content: bytes, origin: str, images: Sequence[str]) -> LabelTable | None:
    """None if the table names none of the images. The columns are told by what they hold, not where they stand."""
    if len(content) > MAX_TABLE_BYTES:
        raise DataError(f"{origin} is over the limit of 64 MB for a labels table. Give a sample of it.")
    text, files = decode(content), _Files(images)
    delimiter, column = _file_column(text, files)
    if column is None:
        return None
    rows = [row for row in _rows(text, delimiter) if len(row) > column and row[column]]
    first = next(place for place, row in enumerate(rows) if files.find(row[column]))
    header = next((row for row in rows[first - 1 :: -1] if "." not in row[column]), []) if first else []
    body = [row for row in rows[rows.index(header) + 1 if header else 0 :] if row != header]
    label_column = _label_column(origin, header, [row for row in body if files.find(row[column])], column)
    table = LabelTable({}, [])
    for row in body:
        _enter(table, origin, row[column], files.find(row[column]), "".join(row[label_column : label_column + 1]))
    return table


def _file_column(text: str, files: _Files) -> tuple[str, int | None]:
    """The delimiter and column that name the most files. A whole file name counts for more than a bare number."""
    start, named = "\n".join(text.split("\n", 2000)[:2000]), Counter[tuple[str, int]]()
    for delimiter in ",;\t| ":
        cells = {(column, cell) for row in _rows(start, delimiter) if len(row) > 1 for column, cell in enumerate(row)}
        for column, cell in sorted(cells):
            if cell and files.find(cell):
                named[delimiter, column] += 1 if cell.isdecimal() else 2
    return named.most_common(1)[0][0] if named else (",", None)


def _label_column(origin: str, header: list[str], body: Rows, file_column: int) -> int:
    filled = sorted({column for row in body for column, cell in enumerate(row) if cell and column != file_column})
    titles = {normalise_name(header[column]): column for column in filled if column < len(header)}
    if known := next((title for title in _LABEL_HEADERS if title in titles), None):
        return titles[known]
    if not filled:
        raise DataError(f"{origin} names the images, but has no labels for them. Fill them in, or remove the table.")
    if len(filled) == 1:
        return filled[0]
    columns = (
        f"Of its columns ({join_truncated([each for each in header if each])}), call"
        if header
        else "Add a header that calls"
    )
    raise DataError(f"Cannot tell which column of {origin} holds the labels. {columns} that one 'label'.")


def _enter(table: LabelTable, origin: str, cell: str, files: list[str], label: str) -> None:
    label = label if (number := whole_number(label)) is None else str(number)
    if len(files) > 1:
        raise DataError(
            f"{cell!r} in {origin} could be {join_truncated(files)}. Give each file's path from the table's folder."
        )
    if not files:
        table.strays.append(cell)
    elif label and normalise_name(table.labels.setdefault(files[0], label)) != normalise_name(label):
        raise DataError(f"{origin} calls {cell} both {table.labels[files[0]]!r} and {label!r}. Keep one row for it.")


def read_class_names(source: str) -> tuple[str, ...]:
    """From a file, or from the text itself: `cat,dog`, or a JSON list."""
    if source.startswith("[") or ("," in source and not os.path.isfile(source)):  # noqa: PTH113
        return parse_class_names(source, "The list of classes")
    require_owner("a class-names file")
    try:
        with Path(source).open("rb") as file:
            content = file.read(MAX_NAMES_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise DataError(f"Cannot read the class names in {source}: {reason}. Give a file, or cat,dog.") from None
    if len(content) > MAX_NAMES_BYTES:
        raise DataError(f"{source} is over the limit of 4 MB for class names. Give a file with a name on each line.")
    return parse_class_names(decode(content), source)


def parse_class_names(text: str, origin: str) -> tuple[str, ...]:
    """A name on each line, with or without its number; names on one line; or JSON, as a list or either way round."""
    try:
        names = names_from(json.loads(text) if text.lstrip().startswith(("[", "{")) else _lines(text))
    except (ValueError, RecursionError) as error:
        raise DataError(f"Cannot read the class names in {origin}: {error}. Write one name on each line.") from None
    if not names or "\0" in text:
        raise DataError(f"{origin} holds no class names. Write one name on each line.")
    return names


def names_from(value: Any) -> tuple[str, ...]:
    """From a list, a table from number to name or from name to number, or a `config.json` with such a table."""
    if isinstance(value, dict):
        for key in ("id2label", "label_names", "class_to_idx", "idx_to_class", "class_names", "classes", "labels"):
            if isinstance(value.get(key), dict | list | tuple):
                return names_from(value[key])
        reverse = all(isinstance(each, int) for each in value.values())
        pairs = [(each, key) if reverse else (whole_number(str(key)), each) for key, each in value.items()]
        if {number for number, _ in pairs} != set(range(len(pairs))):
            raise ValueError("they must be numbered from 0, with no gap or repeat")
        value = list(map(dict(pairs).get, range(len(pairs))))
    return tuple((" ".join(map(str, each)) if isinstance(each, list) else str(each)).strip() for each in value)


def _named_column(text: str) -> list[str] | dict[str, str] | None:
    """From a table whose header says which column has the names. Another may number them."""
    for rows in (_rows(text, delimiter) for delimiter in ",;\t"):
        start = next((place for place, row in enumerate(rows[:10]) if len(list(filter(None, row))) > 1), None)
        if start is None or not _NAME_HEADERS & set(titles := list(map(normalise_name, rows[start]))):
            continue
        columns = list(zip_longest(*(row for row in rows[start + 1 :] if row != rows[start]), fillvalue=""))
        numbers = [each for each in columns if None not in map(whole_number, each)]
        names = [
            each for title, each in zip(titles, columns, strict=False) if title in _NAME_HEADERS and each not in numbers
        ]
        if not names or not all(names[0]):
            raise ValueError("its column of names has gaps")
        return (
            dict(zip(numbers[0], names[0], strict=True))
            if numbers and len(set(numbers[0])) == len(names[0])
            else list(names[0])
        )
    return None


def _lines(text: str) -> list[str] | dict[str, str]:
    if table := _named_column(text):
        return table
    lines = [line.strip().rstrip(",;\t") for line in text.split("\n") if line.strip(" ,;\t") and line[0] != "#"]
    if len(lines) == 1:
        return [cell for cell in max((_rows(lines[0], each) or [[]] for each in ",;\t"), key=_width)[0] if cell]
    for pattern, number, name in ((r'"?(\d+)"?(?:\s*[,;:\t]\s*|\s+)(.+)', 1, 2), (r'(.+?)\s*[,;\t]\s*"?(\d+)"?', 2, 1)):
        numbered = [found for line in lines if (found := re.fullmatch(pattern, line))]
        if len(numbered) >= max(2, len(lines) / 2) and min(int(found[number]) for found in numbered) <= 1:
            if len({int(found[number]) for found in numbered}) < len(numbered):
                raise ValueError("a number is given twice")
            return {found[number]: _unquoted(found[name]) for found in numbered}
    names = list(map(_unquoted, lines))
    return names[1:] if names and normalise_name(names[0]) in _NAME_HEADERS else names


def _width(rows: Rows) -> int:
    return len(rows[0])


def _unquoted(text: str) -> str:
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    return text[1:-1].replace('""', '"') if quoted else text
