"""Writing and reading a run's findings."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fuzzlens.campaign.selection import EVERYTHING, ORDERS, Selection, mutators_column
from fuzzlens.records import CommitBatch, Finding, Mutation, Top
from fuzzlens.runs.database import transaction

# The fields of a `Finding` that are stored as they are, each in the column of its name.
SCALARS = (
    "id",
    "input",
    "seed_id",
    "label",
    "prediction",
    "confidence",
    "margin",
    "verdict",
    "referee_prediction",
    "referee_confidence",
    "l0",
    "linf",
    "l2",
    "change",
    "cause",
    "x",
    "y",
)
_SELECT_ONE = (
    f"SELECT {', '.join(SCALARS)}, pair, superseded_by, review, repeats, severity, "
    "lineage, needed, peer_predictions, top, image, reference "
    "FROM findings JOIN repeats USING (pair) JOIN pictures USING (id) WHERE id = ?"
)
_NO_LIMIT = -1  # as SQLite spells it
_LARGEST_ID = 2**63 - 1  # SQLite raises for a larger number


class Findings:
    """A run's findings. Every call reads the store afresh."""

    def __init__(self, folder: Path, image_shape: tuple[int, ...]) -> None:
        self._folder = folder
        self.image_shape = image_shape

    def count(self, selection: Selection = EVERYTHING) -> int:
        where, parameters = selection.where()
        with transaction(self._folder) as db:
            return db.execute(f"SELECT count(*) FROM findings WHERE {where}", parameters).fetchone()[0]

    def select(
        self, selection: Selection = EVERYTHING, *, limit: int = _NO_LIMIT, offset: int = 0
    ) -> Iterator[Finding]:
        """The selected findings, streamed from one snapshot so that a running campaign cannot change them halfway."""
        with transaction(self._folder) as db:
            # Sorting the ids first keeps the pictures out of the sort.
            for finding_id in _select_ids(db, selection, limit=limit, offset=offset):
                yield self._from_row(db.execute(_SELECT_ONE, (finding_id,)).fetchone())

    def ids(self, selection: Selection) -> list[int]:
        with transaction(self._folder) as db:
            return _select_ids(db, selection, limit=_NO_LIMIT, offset=0)

    def get(self, finding_id: int) -> Finding | None:
        """The finding with this id, superseded or not."""
        if not 1 <= finding_id <= _LARGEST_ID:
            return None
        with transaction(self._folder) as db:
            row = db.execute(_SELECT_ONE, (finding_id,)).fetchone()
        return self._from_row(row) if row else None

    def totals(self, selection: Selection, *columns: str, limit: int = _NO_LIMIT) -> list[tuple[Any, ...]]:
        """A row for each combination of these columns' values, ending in its count, the largest first."""
        where, parameters = selection.where()
        grouped = ", ".join(columns)
        # The plus keeps SQLite from walking an index and then seeking every row, which is slower than a scan.
        query = (
            f"SELECT {grouped}, count(*) AS total FROM findings WHERE {where} "
            f"GROUP BY +{grouped} ORDER BY total DESC, {grouped} LIMIT ?"
        )
        return self._rows(query, [*parameters, limit])

    def places(self, selection: Selection, limit: int) -> list[tuple[int, float, float, int, int]]:
        """The id, x, y, label and prediction of about `limit` findings, evenly spaced."""
        where, parameters = selection.where()
        spacing = self.count(selection) // limit + 1
        query = f"SELECT id, x, y, label, prediction FROM findings WHERE {where} AND id % ? = 0"
        return self._rows(query, [*parameters, spacing])

    def diversity(self, selection: Selection) -> tuple[int, float | None]:
        """How many (true, predicted) pairs occur, and the mean L2 distance from the seeds."""
        where, parameters = selection.where()
        query = f"SELECT count(DISTINCT label || ' ' || prediction), avg(change) FROM findings WHERE {where}"
        return self._rows(query, parameters)[0]

    def classes(self) -> tuple[list[int], list[int]]:
        """The true and the predicted classes that occur."""
        pairs = self._rows("SELECT DISTINCT label, prediction FROM findings WHERE superseded_by IS NULL")
        labels = {label for label, _ in pairs}
        predictions = {prediction for _, prediction in pairs}
        return sorted(labels), sorted(predictions)

    def _rows(self, query: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with transaction(self._folder) as db:
            return [tuple(row) for row in db.execute(query, parameters)]

    def _from_row(self, row: sqlite3.Row) -> Finding:
        scalars = {name: row[name] for name in SCALARS}
        referee_verdict = scalars.pop("verdict")
        return Finding(
            **scalars,
            verdict=row["review"] or referee_verdict,
            referee_verdict=referee_verdict,
            review=row["review"],
            pair=row["pair"],
            superseded_by=row["superseded_by"],
            repeats=row["repeats"],
            top=read_top(row),
            lineage=[Mutation(**link) for link in json.loads(row["lineage"])],
            severity=row["severity"],
            needed=tuple(json.loads(row["needed"])),
            peer_predictions=json.loads(row["peer_predictions"]),
            image=read_image(row["image"], self.image_shape),
            reference=read_image(row["reference"], self.image_shape) if row["reference"] else None,
        )


def read_image(blob: bytes, shape: tuple[int, ...]) -> np.ndarray:
    """A stored picture, uint8 `[H, W, C]`."""
    return np.frombuffer(blob, np.uint8).reshape(shape)


def read_top(row: sqlite3.Row) -> Top:
    """The likeliest classes with their probabilities, from a row of `seeds` or `pictures`."""
    return [(number, probability) for number, probability in json.loads(row["top"])]


def _select_ids(db: sqlite3.Connection, selection: Selection, *, limit: int, offset: int) -> list[int]:
    where, parameters = selection.where()
    order = ORDERS[selection.order]
    tables = "findings JOIN repeats USING (pair)" if "repeats" in order else "findings"
    query = f"SELECT id FROM {tables} WHERE {where} ORDER BY {order} LIMIT ? OFFSET ?"
    return [row["id"] for row in db.execute(query, [*parameters, limit, offset])]


def insert_findings(db: sqlite3.Connection, batch: CommitBatch) -> None:
    """Add the batch's findings, mark those that they supersede, and update the counts of repeats."""
    _insert(db, "findings", [_finding_row(finding) for finding in batch.findings])
    _insert(db, "pictures", [_picture_row(finding) for finding in batch.findings])
    replacements = [(new_id, old_id) for old_id, new_id in batch.superseded]
    db.executemany("UPDATE findings SET superseded_by = ? WHERE id = ?", replacements)
    db.executemany("REPLACE INTO repeats (pair, repeats) VALUES (?, ?)", batch.repeats)


def _insert(db: sqlite3.Connection, table: str, rows: list[dict[str, Any]]) -> None:
    """Insert rows that all have the same keys, which are the names of the columns."""
    if not rows:
        return
    columns = ", ".join(rows[0])
    placeholders = ", ".join("?" for _ in rows[0])
    db.executemany(f"INSERT INTO {table} ({columns}) VALUES ({placeholders})", (tuple(row.values()) for row in rows))


def _finding_row(finding: Finding) -> dict[str, Any]:
    row = {name: getattr(finding, name) for name in SCALARS}
    row["pair"] = finding.pair
    row["mutators"] = mutators_column([link.mutator for link in finding.lineage])
    row["severity"] = finding.severity
    row["needs"] = mutators_column(finding.needs)
    return row


def _picture_row(finding: Finding) -> dict[str, Any]:
    return {
        "id": finding.id,
        "lineage": json.dumps([vars(link) for link in finding.lineage]),
        "needed": json.dumps(finding.needed),
        "peer_predictions": json.dumps(finding.peer_predictions),
        "top": json.dumps(finding.top),
        "image": finding.image.tobytes(),
        "reference": None if finding.reference is None else finding.reference.tobytes(),
    }
