"""Findings as the rows of a table, and rows as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from fuzzlens.presentation.lineages import lineage_text
from fuzzlens.records import Finding
from fuzzlens.runs.findings import SCALARS
from fuzzlens.text import printable

_COPIED_COLUMNS = (*SCALARS, "review", "repeats")
COLUMNS = (*_COPIED_COLUMNS, "lineage", "peer_predictions", "label_name", "prediction_name", "needs", "severity")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def table_row(finding: Finding, names: Sequence[str]) -> dict[str, Any]:
    """A finding's value for each of `COLUMNS`. `names` are the classes' names, or empty if they have only numbers."""
    row = {column: getattr(finding, column) for column in _COPIED_COLUMNS}
    row["lineage"] = lineage_text(finding.lineage)
    row["peer_predictions"] = " ".join(map(str, finding.peer_predictions))
    row["label_name"] = _class_name(finding.label, names)
    row["prediction_name"] = _class_name(finding.prediction, names)
    row["needs"] = " ".join(finding.needs)
    row["severity"] = finding.severity
    return row


def _class_name(number: int, names: Sequence[str]) -> str:
    return names[number] if names else str(number)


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
