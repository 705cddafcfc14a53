"""The tables of a run's SQLite file, and applying the migrations that it lacks."""

import sqlite3

from fuzzlens.runs.migrations import MIGRATIONS

FIRST_FORMAT = 1


# Pictures have their own table so that filtering 100,000 findings reads only narrow rows.
_FIRST_TABLES = f"""
PRAGMA user_version = {FIRST_FORMAT};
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


def latest_format() -> int:
    return FIRST_FORMAT + len(MIGRATIONS)


def stored_format(db: sqlite3.Connection) -> int:
    return db.execute("PRAGMA user_version").fetchone()[0]


def create_tables(db: sqlite3.Connection) -> None:
    """Lay out an empty file in the first format."""
    db.execute("PRAGMA page_size = 16384")  # pictures are written about twice as fast as with the usual 4 kB
    db.executescript(f"PRAGMA auto_vacuum = INCREMENTAL; BEGIN; {_FIRST_TABLES} COMMIT;")  # one wait for the disk


def migrate(db: sqlite3.Connection) -> None:
    """Apply the migrations that the file lacks, in order. `db` is in autocommit mode, and is closed if this raises.

    Each migration commits together with its new format number, so a kill leaves the file in one format or the next.
    """
    for old_format, migration in enumerate(MIGRATIONS, start=FIRST_FORMAT):
        if stored_format(db) != old_format:
            continue
        db.execute("BEGIN IMMEDIATE")
        # Another process may have applied it while this one waited for the write lock.
        if stored_format(db) == old_format:
            db.set_authorizer(_refuse_transactions)
            migration(db)
            db.set_authorizer(None)
            db.execute(f"PRAGMA user_version = {old_format + 1}")
        db.execute("COMMIT")


def _refuse_transactions(action: int, *details: str | None) -> int:
    """A migration must not commit halfway, which `executescript` would do without saying so."""
    if action == sqlite3.SQLITE_TRANSACTION:
        return sqlite3.SQLITE_DENY
    return sqlite3.SQLITE_OK
