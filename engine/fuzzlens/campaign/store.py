"""A campaign's store: its seeds, curves, findings and corpus."""

import json
import sqlite3
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from fuzzlens.campaign import reviews
from fuzzlens.campaign.counts import Counts, by_mutator, corrected, corrections, count, mutator_correction, recounted
from fuzzlens.campaign.findings import Findings, insert_findings, read_image, read_top
from fuzzlens.campaign.selection import EVERYTHING, Selection
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.errors import RunError
from fuzzlens.generators.store import pin_generator
from fuzzlens.records import (
    MUTATOR_TOTALS,
    Arrays,
    CommitBatch,
    NonFinite,
    Progress,
    RunState,
    Seed,
    Setup,
    seed_id_of_input,
)
from fuzzlens.runs.database import transaction
from fuzzlens.runs.store import (
    Store,
    empty_table,
    get_last_point,
    get_points,
    get_state,
    put_meta,
    put_progress,
    put_status,
    thin_progress,
)


class CampaignStore(Store):
    kind = "campaign"
    settings_class = CampaignSettings
    settings: CampaignSettings
    is_evidence = True

    @classmethod
    def pinned(cls, settings: CampaignSettings) -> dict[str, Any]:
        plain = super().pinned(settings)
        if settings.generator_source:  # even a bundled one, which may change with a new version
            plain["generator"] = pin_generator(plain.get("generator", settings.generator_source))
        return plain

    @property
    def findings(self) -> Findings:
        return Findings(self.folder, self._image_shape())

    def setup(self) -> Setup | None:
        """What the campaign learnt before its first step, or None if it has not got that far."""
        plain = self.meta("setup")
        return Setup.from_plain(plain) if plain else None

    def require_setup(self) -> Setup:
        setup = self.setup()
        if setup is None:
            raise RunError(f"Run {self.id} has not begun, so it has no findings. Wait for it, or resume it.")
        return setup

    @property
    def class_names(self) -> list[str]:
        setup = self.setup()
        return setup.class_names if setup else []

    def _image_shape(self) -> tuple[int, ...]:
        setup = self.setup()
        return setup.image_shape if setup else (0, 0, 0)

    def progress(self) -> Progress:
        """The latest totals, with a person's verdicts in place of the referee's."""
        with transaction(self.folder) as db:
            (latest,) = _as_they_stand(db, [Progress(**get_last_point(db))])
        return latest

    def stored_progress(self) -> Progress:
        """The latest totals as the worker committed them, which reviews do not change."""
        return Progress(**self.last_point())

    def curve(self, limit: int | None = None) -> list[Progress]:
        """The totals after every step, or after about `limit` evenly spaced ones. The last is `progress`."""
        with transaction(self.folder) as db:
            stored = [Progress(**point) for point in get_points(db, limit)]
            return _as_they_stand(db, stored)

    def counts(self, selection: Selection = EVERYTHING) -> Counts:
        """The counts of the selected findings. For all of them, these are the numbers of `progress`."""
        setup = self.setup()
        with transaction(self.folder) as db:
            return count(db, selection, refereed=bool(setup and setup.referee))

    def mutator_yields(self) -> list[dict[str, Any]]:
        """A row per mutator. An input or finding is credited to the last mutator of its lineage."""
        setup = self.setup()
        with transaction(self.folder) as db:
            state = get_state(db, "tally", "pairs")
            if not state or setup is None:
                return []
            if setup.judged_later:
                findings, confirmed = by_mutator(db)
            else:
                findings, confirmed = _findings_by_mutator(db, state, setup)
        rows = []
        for index, mutator in enumerate(setup.operators):
            row: dict[str, Any] = {"mutator": mutator}
            for name in MUTATOR_TOTALS:
                row[name] = int(state[f"tally/mutators/{name}"][index])
            row["findings"] = findings[mutator]
            row["confirmed"] = confirmed[mutator]
            rows.append(row)
        return rows

    def seeds(self) -> list[Seed]:
        """The images drawn from the data, in its order, the misclassified ones too."""
        return self._select_seeds("TRUE")

    def seed_ids(self) -> np.ndarray:
        with transaction(self.folder) as db:
            return np.array([row["id"] for row in db.execute("SELECT id FROM seeds ORDER BY id")], np.int64)

    def seed(self, seed_id: int) -> Seed:
        return self._select_seeds("id = ?", seed_id)[0]

    def wrong_seeds(self) -> list[Seed]:
        return self._select_seeds("prediction != label")

    def _select_seeds(self, condition: str, *parameters: Any) -> list[Seed]:
        shape = self._image_shape()
        query = f"SELECT id, label, prediction, confidence, top, image FROM seeds WHERE {condition} ORDER BY id"
        with transaction(self.folder) as db:
            rows = db.execute(query, parameters).fetchall()
        return [
            Seed(
                id=row["id"],
                label=row["label"],
                prediction=row["prediction"],
                confidence=row["confidence"],
                image=read_image(row["image"], shape),
                top=read_top(row),
            )
            for row in rows
        ]

    def first_hit(self, criterion: str, neuron: int) -> tuple[int, np.ndarray] | None:
        """The input that first covered some of a neuron, numbered as in `CommitBatch`, and its picture."""
        query = (
            "SELECT input, safetensors FROM witnesses LEFT JOIN portraits USING (input) "
            "WHERE criterion = ? AND neuron = ?"
        )
        with transaction(self.folder) as db:
            row = db.execute(query, (criterion, neuron)).fetchone()
        if row is None:
            return None
        seed_id = seed_id_of_input(row["input"])
        if seed_id is not None:
            return row["input"], self.seed(seed_id).image
        return row["input"], load(row["safetensors"])["image"]

    def non_finite(self) -> list[NonFinite]:
        """The first images on which the model gave NaN or infinity."""
        shape = self._image_shape()
        with transaction(self.folder) as db:
            rows = db.execute("SELECT input, seed_id, label, lineage, image FROM non_finite ORDER BY input").fetchall()
        return [
            NonFinite(
                input=row["input"],
                seed_id=row["seed_id"],
                label=row["label"],
                lineage=row["lineage"],
                image=read_image(row["image"], shape),
            )
            for row in rows
        ]

    def journal(self) -> list[Arrays]:
        """What each commit added to the corpus, oldest first. It is emptied when the run is over."""
        with transaction(self.folder) as db:
            rows = db.execute("SELECT safetensors FROM journal ORDER BY last_serial")
            return [load(row["safetensors"]) for row in rows]

    def begin(self, setup: Setup, seeds: Sequence[Seed], constants: Mapping[str, Arrays]) -> None:
        """Store what is fixed before the first step.

        The `constants` are `map`, `baseline` (the seeds' coverage) and, if the run has them, `profile` and what its
        `referee` learnt.
        """
        with transaction(self.folder, write=True) as db:
            _insert_seeds(db, seeds)
            constant_rows = [(name, save(arrays)) for name, arrays in constants.items()]
            db.executemany("INSERT INTO constants (name, safetensors) VALUES (?, ?)", constant_rows)
            put_meta(db, setup=asdict(setup))

    def commit(self, batch: CommitBatch, state: RunState, reason: str = "") -> None:
        """Store progress, findings, resume state and status together, so that whatever was shown survives a crash."""
        with transaction(self.folder, write=True) as db:
            put_progress(db, map(vars, batch.curve), batch.state)
            if batch.curve:
                thin_progress(db, before=batch.curve[0].step - 1)
            insert_findings(db, batch)
            reviews.keep_reviewed(db, {finding.pair for finding in batch.findings})
            _insert_first_hits(db, batch)
            _insert_non_finite(db, batch.non_finite)
            if state in (RunState.FINISHED, RunState.STOPPED):
                empty_table(db, "journal")  # it serves only to resume, and is most of the file
            else:
                _append_to_journal(db, batch)
            put_status(db, state, reason)


def _as_they_stand(db: sqlite3.Connection, stored: list[Progress]) -> list[Progress]:
    """Stored totals, after a person's reviews and the verdicts that came later."""
    query = "SELECT json_extract(json, '$.referee'), json_extract(json, '$.judged_later') FROM meta WHERE key = 'setup'"
    referee, is_judged_later = db.execute(query).fetchone() or (None, False)
    if is_judged_later:
        return recounted(db, stored)
    return corrected(stored, corrections(db, refereed=bool(referee)))


def _findings_by_mutator(db: sqlite3.Connection, state: Arrays, setup: Setup) -> tuple[Counter[str], Counter[str]]:
    """The findings and the confirmed findings of each mutator, from the worker's own table and a person's reviews."""
    changes = corrections(db, refereed=bool(setup.referee))
    mutator_of_finding = state["pairs/mutator"]
    findings: Counter[str] = Counter()
    confirmed: Counter[str] = Counter()
    for index, mutator in enumerate(setup.operators):
        is_own = mutator_of_finding == index
        findings[mutator] = int(is_own.sum()) + mutator_correction(changes, "findings", mutator)
        confirmed[mutator] = int(state["pairs/confirmed"][is_own].sum())
        confirmed[mutator] += mutator_correction(changes, "confirmed", mutator)
    return findings, confirmed


def _insert_seeds(db: sqlite3.Connection, seeds: Sequence[Seed]) -> None:
    rows = (
        (seed.id, seed.label, seed.prediction, seed.confidence, json.dumps(seed.top), seed.image.tobytes())
        for seed in seeds
    )
    db.executemany("INSERT INTO seeds (id, label, prediction, confidence, top, image) VALUES (?, ?, ?, ?, ?, ?)", rows)


def _insert_first_hits(db: sqlite3.Connection, batch: CommitBatch) -> None:
    """First hits are kept in the table `witnesses`, and their thumbnails in `portraits`."""
    db.executemany("INSERT OR IGNORE INTO witnesses (criterion, neuron, input) VALUES (?, ?, ?)", batch.first_hits)
    thumbnails = ((number, save({"image": image})) for number, image in batch.thumbnails.items())
    db.executemany("REPLACE INTO portraits (input, safetensors) VALUES (?, ?)", thumbnails)


def _insert_non_finite(db: sqlite3.Connection, failures: Sequence[NonFinite]) -> None:
    rows = (
        (failure.input, failure.seed_id, failure.label, failure.lineage, failure.image.tobytes())
        for failure in failures
    )
    db.executemany("REPLACE INTO non_finite (input, seed_id, label, lineage, image) VALUES (?, ?, ?, ?, ?)", rows)


def _append_to_journal(db: sqlite3.Connection, batch: CommitBatch) -> None:
    serials = batch.journal["serial"]
    if len(serials) == 0:
        return
    db.execute("DELETE FROM journal WHERE last_serial < ?", (batch.journal_floor,))
    db.execute("INSERT INTO journal (last_serial, safetensors) VALUES (?, ?)", (int(serials[-1]), save(batch.journal)))
