"""A model's class names, from the lists, tables, JSON and YAML in which people keep them."""

import ast
import csv
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fuzzlens.data.cells import Rows, filled, read_rows, title_key, whole_number
from fuzzlens.errors import DataError
from fuzzlens.lfs import refuse_pointer
from fuzzlens.paths import require_owner
from fuzzlens.text import decode, normalise_name

MAX_NAMES_BYTES = 4 * 2**20

_DELIMITERS = ",;\t"
# Titles as `title_key` spells them.
_NAME_TITLES = frozenset(
    ("name", "names", "class", "classes", "classname", "classnames", "label", "labels", "labelname", "categoryname")
)
_NUMBER_TITLES = ("id", "index", "idx", "classid", "classindex", "labelid", "categoryid", "label", "class")
_TITLE_ROWS = 10  # how far down a header may be, below a spreadsheet's title and notes
_MAX_COLUMNS = 2000  # beyond this it is a line of names, and no table
_JSON_KEYS = (
    *("id2label", "label_names", "class_to_idx", "idx_to_class", "class_names", "classes", "labels"),
    *("names", "categories"),
)
_YAML_NAMES = re.compile(r"^names:", re.MULTILINE)  # as in the data.yaml of Roboflow and Ultralytics
_DISTINCT_SHARE = 0.9  # of the names in a numbered list. ImageNet has two cranes, so it is not all of them
_NUMBER_THEN_NAME = re.compile(r'"?(?P<number>\d+)"?(?P<gap>\s*[,;:\t]\s*|\s+)(?P<name>.+)')
_NAME_THEN_NUMBER = re.compile(r'(?P<name>.+?)(?P<gap>\s*[,;\t]\s*)"?(?P<number>\d+)"?')

_Names = list[str] | dict[str, str]  # in order, or by number


class _BelowHeading(tuple[str, ...]):
    """The names below a first line such as `class`, which is taken for a heading but may be a name too."""

    heading: str


def fit_to_count(names: tuple[str, ...], count: int) -> tuple[str, ...]:
    """The names for a model with `count` classes. If they are one short, their seeming heading is the first."""
    if isinstance(names, _BelowHeading) and len(names) == count - 1:
        return (names.heading, *names)
    return names


def read_class_names(source: str) -> tuple[str, ...]:
    """The names in the file `source`, or in that text itself: `cat,dog`, or a JSON list."""
    is_file = os.path.isfile(source)  # noqa: PTH113 (pathlib's raises for an over-long name)
    if source.startswith("[") or ("," in source and not is_file):
        return parse_class_names(source, "The list of classes")
    require_owner("a class-names file")
    refuse_pointer(source, DataError)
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
    """The names in `text`, which is JSON, Python, YAML, a table, one line of names, or a name on each line."""
    try:
        names = _parse(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"Cannot read the class names in {origin}: {error}. Write one name on each line.") from None
    if not names or "\0" in text:
        raise DataError(f"{origin} holds no class names. Write one name on each line.")
    return names


def _parse(text: str) -> tuple[str, ...]:
    if text.lstrip().startswith(("[", "{")):
        return names_from(_json_or_python(text.strip()))
    if _YAML_NAMES.search(text) and (names := _from_yaml(text)):
        return names_from(names)
    if table := _from_table(text):
        return names_from(table)
    return _from_lines(text)


def _json_or_python(text: str) -> Any:
    """The value of JSON, or of a list or dict as Python prints it. No code is run."""
    with suppress(ValueError):
        return json.loads(text)
    try:
        value = ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, MemoryError):
        raise ValueError("it starts with a bracket, but is neither JSON nor a Python list or dict") from None
    if isinstance(value, set):
        raise ValueError("a set has no order")
    return value


def _from_yaml(text: str) -> _Names | None:
    import yaml

    try:
        values = yaml.load(text, yaml.BaseLoader)  # this loader keeps `no` and `007` as text
    except yaml.YAMLError:
        return None
    names = values.get("names") if isinstance(values, dict) else None
    if not isinstance(names, list | dict):
        return None
    entries = names.values() if isinstance(names, dict) else names
    return names if all(isinstance(entry, str) for entry in entries) else None


def names_from(value: Any) -> tuple[str, ...]:
    """The names in a list, in a dict from number to name or from name to number, or in a `config.json` with one."""
    if isinstance(value, dict):
        for key in _JSON_KEYS:
            if isinstance(value.get(key), dict | list | tuple):
                return names_from(value[key])
        value = _in_numbered_order(value)
    elif value and all(isinstance(entry, dict) for entry in value):
        return names_from(_from_records(value))
    return tuple(_as_name(entry) for entry in value)


def _from_records(records: Sequence[dict[Any, Any]]) -> _Names:
    """The names in a list such as `[{"id": 0, "name": "cat"}]`."""
    header = list(records[0])
    body = [[str(record.get(key, "")).strip() for key in header] for record in records]
    return _from_columns([str(key) for key in header], body)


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
    if isinstance(entry, list | tuple):  # as in Keras's `["n01440764", "tench"]`
        return " ".join(map(str, entry)).strip()
    if isinstance(entry, dict):
        (name,) = names_from(_from_records([{key: cell for key, cell in entry.items() if isinstance(cell, str)}]))
        return name
    return str(entry).strip()


def _from_table(text: str) -> _Names | None:
    """The names in a table whose header says which column has them. None if the text is no such table."""
    for delimiter in _DELIMITERS:
        if delimiter not in text:
            continue
        rows = read_rows(text, delimiter, max_columns=_MAX_COLUMNS)
        header = next((row for row in rows[:_TITLE_ROWS] if len(filled(row)) > 1), [])
        if any(title_key(title) in _NAME_TITLES for title in header):
            body = [row for row in rows[rows.index(header) :] if row != header]
            if body:  # on its own, `class,struct,enum` is a line of names
                return _from_columns(header, body)
    return None


def _from_columns(header: list[str], body: Rows) -> _Names:
    """The column of names, in the order of the column of numbers if no number repeats in that."""
    numbers: dict[str, tuple[str, ...]] = {}
    words: dict[str, tuple[str, ...]] = {}
    for title, column in zip(header, zip(*body, strict=True), strict=False):
        is_numeric = all(whole_number(cell) is not None for cell in column)
        (numbers if is_numeric else words).setdefault(title_key(title), column)

    candidates = [column for title, column in words.items() if title in _NAME_TITLES] or list(words.values())
    if len(candidates) != 1 and _NAME_TITLES.isdisjoint(words):
        raise ValueError("no column is called name")
    names = candidates[0]
    if not all(names):
        raise ValueError("its column of names has gaps")
    titled = [numbers[title] for title in _NUMBER_TITLES if title in numbers]
    order = next(iter([*titled, *numbers.values()]), ())
    if len(set(order)) == len(names):
        return dict(zip(order, names, strict=True))
    return list(names)


def _from_lines(text: str) -> tuple[str, ...]:
    """The names on one line, or else one on each line, with or without its number. `#` starts a comment line."""
    lines = [
        line.strip().rstrip(_DELIMITERS)
        for line in text.split("\n")
        if line.strip(f" {_DELIMITERS}") and not line.startswith("#")
    ]
    if len(lines) == 1:
        return names_from(_split_line(lines[0]))
    for pattern in (_NUMBER_THEN_NAME, _NAME_THEN_NUMBER):
        if numbered := _numbered(lines, pattern):
            return names_from(numbered)
    names = names_from([_unquoted(line) for line in lines])
    if not names or title_key(names[0]) not in _NAME_TITLES:
        return names
    below = _BelowHeading(names[1:])
    below.heading = names[0]
    return below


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
    words = {normalise_name(match["name"]).removesuffix("s") for match in matches}
    if len(words) < _DISTINCT_SHARE * len(matches) and all(match["gap"] == " " for match in matches):
        return None  # the words are units, as in `0 days` and `1 day`
    if len(set(numbers)) < len(numbers):
        raise ValueError("a number is given twice")
    return {match["number"]: _unquoted(match["name"]) for match in matches}


def _unquoted(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    return text[1:-1].replace('""', '"') if is_quoted else text


_IMAGENET_CLASSES = 1000
_SAME_NAMES = 0.9  # lists of ImageNet's classes word a few of them differently


def are_same_classes(one: Sequence[str], other: Sequence[str]) -> bool:
    """Whether the short names in two lists stand for the same classes in the same order."""
    if len(one) != len(other):
        return False
    same = sum(normalise_name(first) == normalise_name(second) for first, second in zip(one, other, strict=True))
    if len(one) == _IMAGENET_CLASSES:
        return same >= _SAME_NAMES * len(one)
    return same == len(one)
