"""One run's settings, status, progress and resume state."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from fuzzlens.records import Arrays, Checkpoint, Progress, Seed, Setup, State, nest, unnest
from fuzzlens.runs.database import transaction
from fuzzlens.runs.findings import Findings, insert_findings
from fuzzlens.settings import CampaignSettings


class RunStore:
    """Any number of processes may read; only the holder of the run's claim writes (see `control`)."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.id = folder, folder.name

    def meta(self, key: str) -> Any:
        with transaction(self.folder) as db:
            row = db.execute("SELECT json FROM meta WHERE key = ?", (key,)).fetchone()
        return json.loads(row[0]) if row else None

    def set_meta(self, **values: Any) -> None:
        with transaction(self.folder, write=True) as db:
            _put(db, **values)

    @cached_property
    def settings(self) -> CampaignSettings:
        return CampaignSettings.build(self.meta("settings"))

    @cached_property
    def created(self) -> datetime:
        return datetime.fromisoformat(self.meta("created"))

    @property
    def findings(self) -> Findings:
        return Findings(self.folder, self._image_shape())

    def setup(self) -> Setup | None:
        """None until the campaign has been built."""
        plain = self.meta("setup")
        return Setup.from_plain(plain) if plain else None

    def _image_shape(self) -> tuple[int, ...]:
        setup = self.setup()
        return setup.image_shape if setup else (0, 0, 0)

    def progress(self) -> Progress:
        with transaction(self.folder) as db:
            row = db.execute("SELECT json FROM progress ORDER BY step DESC LIMIT 1").fetchone()
        return Progress(**json.loads(row[0])) if row else Progress()

    def curve(self, points: int | None = None) -> list[Progress]:
        """Every step, or at most about `points` evenly spaced ones with the first and the last."""
        with transaction(self.folder) as db:
            last = db.execute("SELECT coalesce(max(step), 0) FROM progress").fetchone()[0]
            # A power of two keeps the same points from one look to the next, so the line does not shimmer.
            stride = 1 << (last // points).bit_length() if points else 1
            steps = json.dumps([*range(0, last, stride), last])
            query = "SELECT json FROM progress WHERE step IN (SELECT value FROM json_each(?)) ORDER BY step"
            return [Progress(**json.loads(row[0])) for row in db.execute(query, (steps,))]

    def seeds(self, where: str = "1", parameters: Sequence[Any] = ()) -> list[Seed]:
        """The images drawn from the data, in its order, the misclassified ones too."""
        shape = self._image_shape()
        with transaction(self.folder) as db:
            rows = db.execute(f"SELECT * FROM seeds WHERE {where} ORDER BY id", parameters).fetchall()
        return [Seed(**{**row, "image": np.frombuffer(row["image"], np.uint8).reshape(shape)}) for row in rows]

    def seed(self, seed_id: int) -> Seed:
        return self.seeds("id = ?", (seed_id,))[0]

    def wrong_seeds(self) -> list[Seed]:
        return self.seeds("prediction != label")

    def state(self, *parts: str) -> Arrays:
        """The named parts of the last checkpoint's state, or all of it. Empty before the first."""
        with transaction(self.folder) as db:
            names = parts or [row[0] for row in db.execute("SELECT name FROM state")]
            rows = [row for name in names for row in db.execute("SELECT * FROM state WHERE name = ?", (name,))]
        return {key: array.copy() for name, blob in rows for key, array in nest(name, load(blob)).items()}

    def journal(self) -> list[Arrays]:
        with transaction(self.folder) as db:
            return [load(row[0]) for row in db.execute("SELECT safetensors FROM corpus ORDER BY last_serial")]

    def begin(self, setup: Setup, seeds: Sequence[Seed]) -> None:
        rows = [(seed.id, seed.label, seed.prediction, seed.confidence, seed.image.tobytes()) for seed in seeds]
        with transaction(self.folder, write=True) as db:
            db.executemany("INSERT INTO seeds VALUES (?, ?, ?, ?, ?)", rows)
            _put(db, setup=asdict(setup))

    def mark(self, state: State, reason: str = "", **details: Any) -> None:
        self.set_meta(status={"state": state, "reason": reason, **details})

    def commit(self, checkpoint: Checkpoint, state: State, reason: str = "") -> None:
        """Progress, findings, resume state and status land together, so whatever was shown survives a crash."""
        points = [(point.step, json.dumps(vars(point))) for point in checkpoint.curve]
        parts = {key.partition("/")[0] for key in checkpoint.state}
        over = state in (State.FINISHED, State.STOPPED)
        with transaction(self.folder, write=True) as db:
            db.executemany("INSERT INTO progress VALUES (?, ?)", points)
            insert_findings(db, checkpoint)
            db.executemany("REPLACE INTO state VALUES (?, ?)", [(p, save(unnest(p, checkpoint.state))) for p in parts])
            if over:
                _drop_corpus(db)
            else:
                _extend_corpus(db, checkpoint)
            _put(db, status={"state": state, "reason": reason})


def _put(db: sqlite3.Connection, **values: Any) -> None:
    db.executemany("REPLACE INTO meta VALUES (?, ?)", [(key, json.dumps(value)) for key, value in values.items()])


def _extend_corpus(db: sqlite3.Connection, checkpoint: Checkpoint) -> None:
    db.execute("DELETE FROM corpus WHERE last_serial < ?", (checkpoint.corpus_floor,))
    if len(serials := checkpoint.corpus["serial"]):
        db.execute("INSERT INTO corpus VALUES (?, ?)", (int(serials[-1]), save(checkpoint.corpus)))


def _drop_corpus(db: sqlite3.Connection) -> None:
    """It serves only to resume, and is most of the file."""
    db.execute("DELETE FROM corpus")
    for _ in range(db.execute("PRAGMA freelist_count").fetchone()[0]):
        db.execute("PRAGMA incremental_vacuum(1)")
