"""A model's class names, from the lists, tables and JSON in which people keep them."""

import csv
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fuzzlens.data.cells import Rows, filled, normalise_name, read_rows, whole_number
from fuzzlens.errors import DataError
from fuzzlens.paths import require_owner
from fuzzlens.text import decode

MAX_NAMES_BYTES = 4 * 2**20

_DELIMITERS = ",;\t"
_NAME_TITLES = frozenset(("name", "names", "class", "classes", "class name", "class names", "label", "labels"))
_TITLE_ROWS = 10  # how far down a header may be, below a spreadsheet's title and notes
_MAX_COLUMNS = 2000  # beyond this it is a line of names, and no table
_JSON_KEYS = ("id2label", "label_names", "class_to_idx", "idx_to_class", "class_names", "classes", "labels")
_NUMBER_THEN_NAME = re.compile(r'"?(?P<number>\d+)"?(?:\s*[,;:\t]\s*|\s+)(?P<name>.+)')
_NAME_THEN_NUMBER = re.compile(r'(?P<name>.+?)\s*[,;\t]\s*"?(?P<number>\d+)"?')

_Names = list[str] | dict[str, str]  # in order, or by number


def read_class_names(source: str) -> tuple[str, ...]:
    """The names in the file `source`, or in that text itself: `cat,dog`, or a JSON list."""
    is_file = os.path.isfile(source)  # noqa: PTH113 (pathlib's raises for an over-long name)
    if source.startswith("[") or ("," in source and not is_file):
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
    """The names in `text`, which is JSON, a table with a header, one line of names, or a name on each line."""
    is_json = text.lstrip().startswith(("[", "{"))
    try:
        names = names_from(json.loads(text) if is_json else _from_plain_text(text))
    except (ValueError, RecursionError) as error:
        raise DataError(f"Cannot read the class names in {origin}: {error}. Write one name on each line.") from None
    if not names or "\0" in text:
        raise DataError(f"{origin} holds no class names. Write one name on each line.")
    return names


def names_from(value: Any) -> tuple[str, ...]:
    """The names in a list, in a dict from number to name or from name to number, or in a `config.json` with one."""
    if isinstance(value, dict):
        for key in _JSON_KEYS:
            if isinstance(value.get(key), dict | list | tuple):
                return names_from(value[key])
        value = _in_numbered_order(value)
    return tuple(_as_name(entry) for entry in value)


def _in_numbered_order(table: dict[Any, Any]) -> list[Any]:
    by_number: dict[int | None, Any]
    if all(isinstance(value, int) for value in table.values()):
        by_number = {number: name for name, number in table.items()}
    else:
        by_number = {whole_number(str(number)): name for number, name in table.items()}
    numbers = range(len(table))
    if set(by_number) != set(numbers):
        raise ValueError("they must be numbered from 0, with no gap or repeat")
    return [by_number[number] for number in numbers]


def _as_name(entry: Any) -> str:
    if isinstance(entry, list):  # as in Keras's `["n01440764", "tench"]`
        return " ".join(map(str, entry)).strip()
    return str(entry).strip()


def _from_plain_text(text: str) -> _Names:
    return _from_table(text) or _from_lines(text)


def _from_table(text: str) -> _Names | None:
    """The names in a table whose header says which column has them. None if the text is no such table."""
    for delimiter in _DELIMITERS:
        if delimiter not in text:
            continue
        rows = read_rows(text, delimiter, max_columns=_MAX_COLUMNS)
        header = next((row for row in rows[:_TITLE_ROWS] if len(filled(row)) > 1), [])
        if any(normalise_name(title) in _NAME_TITLES for title in header):
            body = [row for row in rows[rows.index(header) :] if row != header]
            return _from_columns(header, body)
    return None


def _from_columns(header: list[str], body: Rows) -> _Names:
    """The first column of names, by the first column of numbers if no number repeats in it."""
    number_columns = []
    name_columns = []
    for title, column in zip(header, zip(*body, strict=True), strict=False):
        if all(whole_number(cell) is not None for cell in column):
            number_columns.append(column)
        elif normalise_name(title) in _NAME_TITLES:
            name_columns.append(column)
    if not name_columns or not all(name_columns[0]):
        raise ValueError("its column of names has gaps")
    names = name_columns[0]
    if number_columns and len(set(number_columns[0])) == len(names):
        return dict(zip(number_columns[0], names, strict=True))
    return list(names)


def _from_lines(text: str) -> _Names:
    """The names on one line, or else one on each line, with or without its number. `#` starts a comment line."""
    lines = [
        line.strip().rstrip(_DELIMITERS)
        for line in text.split("\n")
        if line.strip(f" {_DELIMITERS}") and not line.startswith("#")
    ]
    if len(lines) == 1:
        return _split_line(lines[0])
    for pattern in (_NUMBER_THEN_NAME, _NAME_THEN_NUMBER):
        if numbered := _numbered(lines, pattern):
            return numbered
    names = [_unquoted(line) for line in lines]
    if names and normalise_name(names[0]) in _NAME_TITLES:
        return names[1:]
    return names


def _split_line(line: str) -> list[str]:
    """The line's cells, by the delimiter that gives the most."""
    splits = []
    for delimiter in _DELIMITERS:
        # Not with pandas, which takes seconds over a row of twenty thousand columns.
        with suppress(csv.Error):
            (cells,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
            splits.append(filled([cell.strip() for cell in cells]))
    return max(splits, key=len, default=[])


def _numbered(lines: Sequence[str], pattern: re.Pattern[str]) -> dict[str, str] | None:
    """The names by their numbers, if most lines fit `pattern` and the numbers look like a count of classes."""
    matches = [match for match in map(pattern.fullmatch, lines) if match]
    if len(matches) < max(2, len(lines) / 2):
        return None
    numbers = [int(match["number"]) for match in matches]
    if min(numbers) > 1:
        return None  # then they are part of the names, as in `30 km/h`
    if len(set(numbers)) < len(numbers):
        raise ValueError("a number is given twice")
    return {match["number"]: _unquoted(match["name"]) for match in matches}


def _unquoted(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    return text[1:-1].replace('""', '"') if is_quoted else text
