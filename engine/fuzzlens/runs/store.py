"""What every kind of run stores: its settings, status, progress and resume state."""

import json
import sqlite3
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from safetensors.numpy import load, save

from fuzzlens.records import Arrays, RunState, nest, unnest
from fuzzlens.runs.database import transaction

MAX_POINTS = 4096


class Store:
    """Any number of processes may read; only the holder of the run's claim writes results (see `control`)."""

    kind: ClassVar[str]

    def __init__(self, folder: Path) -> None:
        self.folder, self.id = folder, folder.name

    def meta(self, key: str) -> Any:
        with transaction(self.folder) as db:
            row = db.execute("SELECT json FROM meta WHERE key = ?", (key,)).fetchone()
        return json.loads(row[0]) if row else None

    def set_meta(self, **values: Any) -> None:
        with transaction(self.folder, write=True) as db:
            put_meta(db, **values)

    def mark(self, state: RunState, reason: str = "", **details: Any) -> None:
        self.set_meta(status={"state": state, "reason": reason, **details})

    @cached_property
    def created(self) -> datetime:
        return datetime.fromisoformat(self.meta("created"))

    @property
    def in_memory(self) -> bool:
        """Whether the run rests on objects that only its Python caller has."""
        return False

    def last_step(self) -> int:
        with transaction(self.folder) as db:
            return _last_step(db)

    def points(self, limit: int | None = None) -> list[dict[str, Any]]:
        """Every progress row, or about `limit` evenly spaced ones with the first and the last."""
        with transaction(self.folder) as db:
            if limit is None:
                return [json.loads(row[0]) for row in db.execute("SELECT json FROM progress ORDER BY step")]
            last = _last_step(db)
            # A power of two keeps the same points from one look to the next, so the line does not shimmer.
            steps = json.dumps([*range(0, last, 1 << (last // limit).bit_length()), last])
            query = "SELECT json FROM progress WHERE step IN (SELECT value FROM json_each(?)) ORDER BY step"
            return [json.loads(row[0]) for row in db.execute(query, (steps,))]

    def last_point(self) -> dict[str, Any]:
        with transaction(self.folder) as db:
            row = db.execute("SELECT json FROM progress ORDER BY step DESC LIMIT 1").fetchone()
        return json.loads(row[0]) if row else {}

    def state(self, *parts: str) -> Arrays:
        """The named parts of the last checkpoint's state, or all of it. Empty before the first."""
        with transaction(self.folder) as db:
            names = parts or [row[0] for row in db.execute("SELECT name FROM state")]
            rows = [row for name in names for row in db.execute("SELECT * FROM state WHERE name = ?", (name,))]
        return {key: array.copy() for name, blob in rows for key, array in nest(name, load(blob)).items()}


def _last_step(db: sqlite3.Connection) -> int:
    return db.execute("SELECT coalesce(max(step), 0) FROM progress").fetchone()[0]


def put_meta(db: sqlite3.Connection, **values: Any) -> None:
    db.executemany("REPLACE INTO meta VALUES (?, ?)", [(key, json.dumps(value)) for key, value in values.items()])


def put_progress(db: sqlite3.Connection, points: Iterable[dict[str, Any]], state: Arrays) -> None:
    db.executemany("REPLACE INTO progress VALUES (?, ?)", [(point["step"], json.dumps(point)) for point in points])
    parts = {key.partition("/")[0] for key in state}
    db.executemany("REPLACE INTO state VALUES (?, ?)", [(part, save(unnest(part, state))) for part in parts])


def thin_progress(db: sqlite3.Connection, before: int | None) -> None:
    """Keep at most about `MAX_POINTS` rows, evenly spaced, and the last. `before` was the last before this commit."""
    last = _last_step(db)
    if before is not None and (gap := 1 << (last // MAX_POINTS).bit_length()) > 1:
        widened = gap > 1 << (before // MAX_POINTS).bit_length()
        db.execute(
            "DELETE FROM progress WHERE step >= ? AND step < ? AND step % ?", (0 if widened else before, last, gap)
        )


def empty_table(db: sqlite3.Connection, table: str) -> None:
    """Delete every row, and give the space back to the disk."""
    db.execute(f"DELETE FROM {table}")
    for _ in range(db.execute("PRAGMA freelist_count").fetchone()[0]):
        db.execute("PRAGMA incremental_vacuum(1)")
