"""Writing, filtering and reading a run's findings."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fuzzlens.records import Checkpoint, Finding, Mutation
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
    *("referee_prediction", "referee_confidence", "l0", "linf", "l2", "change"),
)
_COUNTED = "findings JOIN repeats USING (pair)"


@dataclass(frozen=True)
class Selection:
    """Current findings that match every filter; an empty filter matches all. A mutator may be anywhere in a lineage."""

    labels: Sequence[int] = ()
    predictions: Sequence[int] = ()
    verdicts: Sequence[str] = ()
    mutators: Sequence[str] = ()
    order: str = "oldest"

    def where(self) -> tuple[str, list[Any]]:
        clauses: list[str] = ["superseded_by IS NULL"]
        parameters: list[Any] = []
        for column, wanted in (("label", self.labels), ("prediction", self.predictions), ("verdict", self.verdicts)):
            if wanted:
                clauses.append(f"{column} IN ({', '.join('?' * len(wanted))})")
                parameters += wanted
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
        where, parameters = selection.where()
        # Sorting ids first keeps the pictures out of the sort.
        source = _COUNTED if "repeats" in ORDERS[selection.order] else "findings"
        query = f"SELECT id FROM {source} WHERE {where} ORDER BY {ORDERS[selection.order]} LIMIT ? OFFSET ?"
        with transaction(self._folder) as db:
            for (finding_id,) in db.execute(query, [*parameters, limit, offset]).fetchall():
                yield self._from_row(_fetch(db, finding_id))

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
            pairs = db.execute("SELECT DISTINCT label, prediction FROM findings").fetchall()
        return sorted({pair[0] for pair in pairs}), sorted({pair[1] for pair in pairs})

    def _from_row(self, row: sqlite3.Row) -> Finding:
        return Finding(
            **{name: row[name] for name in (*SCALARS, "pair", "superseded_by", "repeats")},
            lineage=[Mutation(**link) for link in json.loads(row["lineage"])],
            peer_predictions=json.loads(row["peer_predictions"]),
            image=self._picture(row["image"]),
            reference=self._picture(row["reference"]) if row["reference"] else None,
        )

    def _picture(self, blob: bytes) -> np.ndarray:
        return np.frombuffer(blob, np.uint8).reshape(self.image_shape)


def _fetch(db: sqlite3.Connection, finding_id: int) -> sqlite3.Row:
    return db.execute(f"SELECT * FROM {_COUNTED} JOIN pictures USING (id) WHERE id = ?", (finding_id,)).fetchone()


def insert_findings(db: sqlite3.Connection, checkpoint: Checkpoint) -> None:
    insert = f"INSERT INTO findings ({', '.join(SCALARS)}, pair, mutators) VALUES ({'?, ' * len(SCALARS)}?, ?)"
    db.executemany(insert, map(_scalar_row, checkpoint.findings))
    db.executemany("INSERT INTO pictures VALUES (?, ?, ?, ?, ?)", map(_picture_row, checkpoint.findings))
    db.executemany("UPDATE findings SET superseded_by = ? WHERE id = ?", [(n, o) for o, n in checkpoint.superseded])
    db.executemany("REPLACE INTO repeats VALUES (?, ?)", checkpoint.repeats)


def _scalar_row(finding: Finding) -> tuple[Any, ...]:
    mutators = ",".join(link.mutator for link in finding.lineage)
    return (*(getattr(finding, name) for name in SCALARS), finding.pair, f",{mutators},")


def _picture_row(finding: Finding) -> tuple[Any, ...]:
    reference = None if finding.reference is None else finding.reference.tobytes()
    lineage, peers = json.dumps([vars(link) for link in finding.lineage]), json.dumps(finding.peer_predictions)
    return finding.id, lineage, peers, finding.image.tobytes(), reference
