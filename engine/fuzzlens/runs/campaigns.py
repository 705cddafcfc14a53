"""A campaign's store: its seeds, curves, findings and corpus."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from fuzzlens.records import Arrays, CommitBatch, NonFinite, Progress, RunState, Seed, Setup
from fuzzlens.runs import reviews
from fuzzlens.runs.database import transaction
from fuzzlens.runs.findings import Findings, insert_findings, read_top
from fuzzlens.runs.store import Store, empty_table, put_meta, put_progress, thin_progress
from fuzzlens.settings import CampaignSettings


class CampaignStore(Store):
    kind = "campaign"

    @cached_property
    def settings(self) -> CampaignSettings:
        return CampaignSettings.build(self.meta("settings"))

    @property
    def in_memory(self) -> bool:
        return self.settings.in_memory

    @property
    def findings(self) -> Findings:
        return Findings(self.folder, self._image_shape())

    def setup(self) -> Setup | None:
        """None until the campaign has been built."""
        plain = self.meta("setup")
        return Setup.from_plain(plain) if plain else None

    @property
    def class_names(self) -> list[str]:
        setup = self.setup()
        return setup.class_names if setup else []

    def _image_shape(self) -> tuple[int, ...]:
        setup = self.setup()
        return setup.image_shape if setup else (0, 0, 0)

    def progress(self) -> Progress:
        """The latest totals, with a person's verdicts in place of the referee's."""
        progress = self.stored_progress()
        return replace(progress, confirmed=progress.confirmed + reviews.tally(self.folder).shift)

    def stored_progress(self) -> Progress:
        return Progress(**self.last_point())

    def curve(self, limit: int | None = None) -> list[Progress]:
        return [Progress(**point) for point in self.points(limit)]

    def seeds(self) -> list[Seed]:
        """The images drawn from the data, in its order, the misclassified ones too."""
        return self._seeds("1")

    def seed(self, seed_id: int) -> Seed:
        return self._seeds("id = ?", seed_id)[0]

    def wrong_seeds(self) -> list[Seed]:
        return self._seeds("prediction != label")

    def _seeds(self, where: str, *parameters: Any) -> list[Seed]:
        shape = self._image_shape()
        with transaction(self.folder) as db:
            rows = db.execute(f"SELECT * FROM seeds WHERE {where} ORDER BY id", parameters).fetchall()
        pictures = (np.frombuffer(row["image"], np.uint8).reshape(shape) for row in rows)
        return [
            Seed(**{**row, "image": image, "top": read_top(row)}) for row, image in zip(rows, pictures, strict=True)
        ]

    def constants(self, name: str) -> Arrays:
        """What was fixed before the search: `map`, `baseline` (the seeds' coverage) and, if there is one, `profile`."""
        with transaction(self.folder) as db:
            row = db.execute("SELECT safetensors FROM constants WHERE name = ?", (name,)).fetchone()
        return {key: array.copy() for key, array in load(row[0]).items()} if row else {}

    def first_hit(self, criterion: str, neuron: int) -> tuple[int, np.ndarray] | None:
        """The input that first covered some of a neuron, numbered as in `CommitBatch`, and its picture."""
        query = "SELECT * FROM witnesses LEFT JOIN portraits USING (input) WHERE criterion = ? AND neuron = ?"
        with transaction(self.folder) as db:
            row = db.execute(query, (criterion, neuron)).fetchone()
        if row is None:
            return None
        return row["input"], self.seed(-1 - row["input"]).image if row["input"] < 0 else load(row["safetensors"])[
            "image"
        ]

    def non_finite(self) -> list[NonFinite]:
        shape = self._image_shape()
        with transaction(self.folder) as db:
            rows = db.execute("SELECT * FROM non_finite ORDER BY input").fetchall()
        return [NonFinite(**{**row, "image": np.frombuffer(row["image"], np.uint8).reshape(shape)}) for row in rows]

    def journal(self) -> list[Arrays]:
        with transaction(self.folder) as db:
            return [load(row[0]) for row in db.execute("SELECT safetensors FROM journal ORDER BY last_serial")]

    def begin(self, setup: Setup, seeds: Sequence[Seed], constants: Mapping[str, Arrays]) -> None:
        rows = ((x.id, x.label, x.prediction, x.confidence, json.dumps(x.top), x.image.tobytes()) for x in seeds)
        with transaction(self.folder, write=True) as db:
            db.executemany("INSERT INTO seeds VALUES (?, ?, ?, ?, ?, ?)", rows)
            db.executemany(
                "INSERT INTO constants VALUES (?, ?)", [(key, save(each)) for key, each in constants.items()]
            )
            put_meta(db, setup=asdict(setup))

    def commit(self, batch: CommitBatch, state: RunState, reason: str = "") -> None:
        """Progress, findings, resume state and status land together, so whatever was shown survives a crash."""
        with transaction(self.folder, write=True) as db:
            put_progress(db, map(vars, batch.curve), batch.state)
            thin_progress(db, batch.curve[0].step - 1 if batch.curve else None)
            insert_findings(db, batch)
            db.executemany("INSERT OR IGNORE INTO witnesses VALUES (?, ?, ?)", batch.first_hits)
            thumbnails = ((number, save({"image": image})) for number, image in batch.thumbnails.items())
            db.executemany("REPLACE INTO portraits VALUES (?, ?)", thumbnails)
            broken = ((x.input, x.seed_id, x.label, x.lineage, x.image.tobytes()) for x in batch.non_finite)
            db.executemany("REPLACE INTO non_finite VALUES (?, ?, ?, ?, ?)", broken)
            if state in (RunState.FINISHED, RunState.STOPPED):
                empty_table(db, "journal")  # it serves only to resume, and is most of the file
            elif len(serials := batch.journal["serial"]):
                db.execute("DELETE FROM journal WHERE last_serial < ?", (batch.journal_floor,))
                db.execute("INSERT INTO journal VALUES (?, ?)", (int(serials[-1]), save(batch.journal)))
            put_meta(db, status={"state": state, "reason": reason})
