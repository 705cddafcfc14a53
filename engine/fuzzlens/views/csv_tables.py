"""Rows as a CSV file that a spreadsheet opens rightly and safely."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from fuzzlens.text import printable

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def rows_to_csv(rows: Sequence[dict[str, Any]]) -> bytes:
    """A CSV file whose columns are the first row's keys."""
    columns = list(rows[0]) if rows else []
    return to_csv(columns, rows)


def to_csv(columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns)
    writer.writeheader()
    for row in rows:
        writer.writerow({column: _escape_formula(value) for column, value in row.items()})
    content = printable(text.getvalue())
    if content.isascii():
        return content.encode("ascii")
    return content.encode("utf-8-sig")  # without the byte order mark, Excel garbles accents


def _escape_formula(value: Any) -> Any:
    """A spreadsheet would run a user's text that starts like a formula. After an apostrophe, it stays text."""
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value
