"""Writing, filtering and reading a run's findings."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fuzzlens.records import CommitBatch, Finding, Mutation, Top
from fuzzlens.runs.database import transaction

ORDERS = {
    "oldest": "id",
    "newest": "id DESC",
    "closest": "change, id",
    "most confident": "confidence DESC, id",
    "most repeated": "repeats DESC, id",
    "class": "label, prediction, id",
    "seed": "seed_id, id",
}
SCALARS = (
    *("id", "input", "seed_id", "label", "prediction", "confidence", "margin", "verdict"),
    *("referee_prediction", "referee_confidence", "l0", "linf", "l2", "change", "cause", "x", "y"),
)
VERDICT = "coalesce(review, verdict)"
_COUNTED = "findings JOIN repeats USING (pair)"


@dataclass(frozen=True)
class Selection:
    """Current findings that match every filter; an empty filter matches all. A mutator may be anywhere in a lineage."""

    labels: Sequence[int] = ()
    predictions: Sequence[int] = ()
    verdicts: Sequence[str] = ()
    mutators: Sequence[str] = ()
    order: str = "oldest"
    seeds: Sequence[int] = ()
    causes: Sequence[str] = ()
    region: Sequence[float] = ()  # on the map: left, right, bottom, top
    reviewed: bool | None = None

    def where(self) -> tuple[str, list[Any]]:
        clauses: list[str] = ["superseded_by IS NULL"]
        parameters: list[Any] = []
        columns = {"label": self.labels, "prediction": self.predictions, "seed_id": self.seeds, "cause": self.causes}
        for column, wanted in {**columns, VERDICT: self.verdicts}.items():
            if wanted:
                clauses.append(f"{column} IN ({', '.join('?' * len(wanted))})")
                parameters += wanted
        if self.region:
            clauses.append("x BETWEEN ? AND ? AND y BETWEEN ? AND ?")
            parameters += self.region
        if self.reviewed is not None:
            clauses.append(f"review IS {'NOT ' * self.reviewed}NULL")
        if self.mutators:
            clauses.append(f"({' OR '.join(['instr(mutators, ?)'] * len(self.mutators))})")
            parameters += [f",{name}," for name in self.mutators]
        return " AND ".join(clauses), parameters


EVERYTHING = Selection()


class Findings:
    def __init__(self, folder: Path, image_shape: tuple[int, ...]) -> None:
        self._folder, self.image_shape = folder, image_shape

    def count(self, selection: Selection = EVERYTHING) -> int:
        where, parameters = selection.where()
        with transaction(self._folder) as db:
            return db.execute(f"SELECT count(*) FROM findings WHERE {where}", parameters).fetchone()[0]

    def select(self, selection: Selection = EVERYTHING, *, limit: int = -1, offset: int = 0) -> Iterator[Finding]:
        """Streams from one snapshot, so a running campaign cannot change the result halfway."""
        with transaction(self._folder) as db:
            for finding_id in _ids(db, selection, limit, offset):
                yield self._from_row(_fetch(db, finding_id))

    def ids(self, selection: Selection) -> list[int]:
        with transaction(self._folder) as db:
            return _ids(db, selection, -1, 0)

    def totals(self, selection: Selection, *columns: str, limit: int = -1) -> list[tuple[Any, ...]]:
        """A row for each combination of these columns' values, ending in its count, the largest first."""
        (where, parameters), named = selection.where(), ", ".join(columns)
        # The plus keeps SQLite from walking an index and then seeking every row, which is slower than a scan.
        query = f"SELECT {named}, count(*) AS n FROM findings WHERE {where} GROUP BY +{named} ORDER BY n DESC, {named}"
        with transaction(self._folder) as db:
            return list(map(tuple, db.execute(f"{query} LIMIT ?", [*parameters, limit])))

    def places(self, selection: Selection, limit: int) -> list[tuple[int, float, float, int, int]]:
        """The id, x, y, label and prediction of about `limit` findings, evenly spaced."""
        where, parameters = selection.where()
        query = f"SELECT id, x, y, label, prediction FROM findings WHERE {where} AND id % ? = 0"
        with transaction(self._folder) as db:
            return list(map(tuple, db.execute(query, [*parameters, self.count(selection) // limit + 1])))

    def get(self, finding_id: int) -> Finding | None:
        """Any finding, superseded or not."""
        with transaction(self._folder) as db:
            row = _fetch(db, finding_id) if 0 < finding_id < 2**63 else None
        return self._from_row(row) if row else None

    def diversity(self, selection: Selection) -> tuple[int, float | None]:
        """How many (true, predicted) pairs occur, and the mean L2 distance from the seeds."""
        where, parameters = selection.where()
        query = f"SELECT count(DISTINCT label || ' ' || prediction), avg(change) FROM findings WHERE {where}"
        with transaction(self._folder) as db:
            return tuple(db.execute(query, parameters).fetchone())

    def classes(self) -> tuple[list[int], list[int]]:
        """The true and the predicted classes that occur."""
        with transaction(self._folder) as db:
            pairs = db.execute("SELECT DISTINCT label, prediction FROM findings WHERE superseded_by IS NULL").fetchall()
        return sorted({pair[0] for pair in pairs}), sorted({pair[1] for pair in pairs})

    def _from_row(self, row: sqlite3.Row) -> Finding:
        return Finding(
            **{name: row[name] for name in (*SCALARS, "pair", "superseded_by", "repeats", "review")}
            | {"verdict": row["review"] or row["verdict"]},
            referee_verdict=row["verdict"],
            top=read_top(row),
            lineage=[Mutation(**link) for link in json.loads(row["lineage"])],
            peer_predictions=json.loads(row["peer_predictions"]),
            image=self._picture(row["image"]),
            reference=self._picture(row["reference"]) if row["reference"] else None,
        )

    def _picture(self, blob: bytes) -> np.ndarray:
        return np.frombuffer(blob, np.uint8).reshape(self.image_shape)


def read_top(row: sqlite3.Row) -> Top:
    return list(map(tuple, json.loads(row["top"])))


def _ids(db: sqlite3.Connection, selection: Selection, limit: int, offset: int) -> list[int]:
    """Sorting ids first keeps the pictures out of the sort."""
    (where, parameters), order = selection.where(), ORDERS[selection.order]
    query = f"SELECT id FROM {_COUNTED if 'repeats' in order else 'findings'} WHERE {where} ORDER BY {order}"
    return [row[0] for row in db.execute(f"{query} LIMIT ? OFFSET ?", [*parameters, limit, offset])]


def _fetch(db: sqlite3.Connection, finding_id: int) -> sqlite3.Row:
    return db.execute(f"SELECT * FROM {_COUNTED} JOIN pictures USING (id) WHERE id = ?", (finding_id,)).fetchone()


def insert_findings(db: sqlite3.Connection, batch: CommitBatch) -> None:
    insert = f"INSERT INTO findings ({', '.join(SCALARS)}, pair, mutators) VALUES ({'?, ' * len(SCALARS)}?, ?)"
    db.executemany(insert, map(_scalar_row, batch.findings))
    db.executemany("INSERT INTO pictures VALUES (?, ?, ?, ?, ?, ?)", map(_picture_row, batch.findings))
    db.executemany("UPDATE findings SET superseded_by = ? WHERE id = ?", [(n, o) for o, n in batch.superseded])
    db.executemany("REPLACE INTO repeats VALUES (?, ?)", batch.repeats)


def _scalar_row(finding: Finding) -> tuple[Any, ...]:
    mutators = ",".join(link.mutator for link in finding.lineage)
    return (*(getattr(finding, name) for name in SCALARS), finding.pair, f",{mutators},")


def _picture_row(finding: Finding) -> tuple[Any, ...]:
    reference = None if finding.reference is None else finding.reference.tobytes()
    lineage, peers = json.dumps([vars(link) for link in finding.lineage]), json.dumps(finding.peer_predictions)
    return finding.id, lineage, peers, json.dumps(finding.top), finding.image.tobytes(), reference
