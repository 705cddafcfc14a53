"""A run's SQLite file: its schema, and short-lived connections to it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from fuzzlens.errors import RunError

FILE = "run.sqlite"
FORMAT_VERSION = 1
SPARE = "spare"  # given up when the disk is full, so that there is room to record that and to read the run
_SPARE_BYTES = 2**18

# Pictures have their own table so that filtering 100,000 findings reads only narrow rows.
_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE meta (key TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE progress (step INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE seeds (id INTEGER PRIMARY KEY, label INTEGER, prediction INTEGER, confidence REAL, top TEXT, image BLOB);
CREATE TABLE findings (
    id INTEGER PRIMARY KEY, input INTEGER, seed_id INTEGER, label INTEGER, prediction INTEGER, confidence REAL,
    margin REAL, verdict TEXT, referee_prediction INTEGER, referee_confidence REAL, l0 INTEGER, linf REAL, l2 REAL,
    change REAL, cause TEXT, x REAL, y REAL, pair INTEGER, mutators TEXT, superseded_by INTEGER, review TEXT
);
CREATE INDEX reviewed ON findings (review) WHERE review IS NOT NULL;
CREATE INDEX by_change ON findings (change, id) WHERE superseded_by IS NULL;
CREATE INDEX by_class ON findings (label, prediction, id) WHERE superseded_by IS NULL;
CREATE TABLE reviews (serial INTEGER PRIMARY KEY, id INTEGER, before TEXT);
CREATE TABLE pictures (
    id INTEGER PRIMARY KEY, lineage TEXT, peer_predictions TEXT, top TEXT, image BLOB, reference BLOB
);
CREATE TABLE witnesses (criterion TEXT, neuron INTEGER, input INTEGER, PRIMARY KEY (criterion, neuron)) WITHOUT ROWID;
CREATE TABLE portraits (input INTEGER PRIMARY KEY, safetensors BLOB);
CREATE TABLE non_finite (input INTEGER PRIMARY KEY, seed_id INTEGER, label INTEGER, lineage TEXT, image BLOB);
CREATE TABLE constants (name TEXT PRIMARY KEY, safetensors BLOB);
CREATE TABLE repeats (pair INTEGER PRIMARY KEY, repeats INTEGER);
CREATE TABLE state (name TEXT PRIMARY KEY, safetensors BLOB);
CREATE TABLE journal (last_serial INTEGER PRIMARY KEY, safetensors BLOB);
CREATE TABLE frames (step INTEGER PRIMARY KEY, safetensors BLOB);
"""


def create(folder: Path) -> None:
    with closing(sqlite3.connect(folder / FILE)) as connection:
        connection.executescript(_SCHEMA)


def reserve_space(folder: Path) -> None:
    with suppress(OSError):
        (folder / SPARE).write_bytes(bytes(_SPARE_BYTES))


@contextmanager
def transaction(folder: Path, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """One snapshot to read, or one change that commits whole."""
    try:
        # mode=rw: a run that was deleted must not come back as an empty file.
        uri = f"{(folder / FILE).as_uri()}?mode=rw"
        with closing(sqlite3.connect(uri, uri=True, timeout=30, isolation_level=None)) as connection:
            _check_version(folder, connection.execute("PRAGMA user_version").fetchone()[0])
            connection.row_factory = sqlite3.Row
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection
            connection.execute("COMMIT")
    except sqlite3.DatabaseError as error:
        if not (folder / FILE).exists():
            raise RunError(f"Run {folder.name} has been deleted. Choose another, or start a new one.") from error
        if write:
            (folder / SPARE).unlink(missing_ok=True)
            raise RunError(f"Cannot save run {folder.name} ({error}). Free some disk space, then resume.") from error
        raise RunError(f"Cannot read run {folder.name} ({error}). If it is damaged, delete {folder}.") from error


def _check_version(folder: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise RunError(
            f"Run {folder.name} has format {version}, and this FuzzLens reads up to {FORMAT_VERSION}. "
            "Upgrade FuzzLens to open it."
        )
