"""Short-lived connections to a run's SQLite file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from fuzzlens.errors import RunError
from fuzzlens.runs import schema

FILE = "run.sqlite"
FORMAT_VERSION = schema.latest_format()
SPARE = "spare"  # a file that is deleted when the disk is full, to leave room to record that and to read the run
_SPARE_BYTES = 256 * 1024
_BUSY_SECONDS = 30  # how long to wait for another process's write


def create(folder: Path) -> None:
    with closing(sqlite3.connect(folder / FILE)) as db:
        schema.create_tables(db)


def reserve_space(folder: Path) -> None:
    with suppress(OSError):
        (folder / SPARE).write_bytes(bytes(_SPARE_BYTES))


def release_space(folder: Path) -> None:
    (folder / SPARE).unlink(missing_ok=True)


@contextmanager
def transaction(folder: Path, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """One snapshot to read, or one change that commits whole. A file in an older format is migrated first."""
    try:
        with closing(_connect(folder)) as db:
            db.execute("PRAGMA synchronous = NORMAL")
            _migrate(folder, db)
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            _refuse_newer_format(folder, db)
            yield db
            db.execute("COMMIT")
    except sqlite3.DatabaseError as error:
        if not (folder / FILE).exists():
            raise RunError(f"Run {folder.name} has been deleted. Choose another, or start a new one.") from error
        if write:
            release_space(folder)
            raise RunError(f"Cannot save run {folder.name} ({error}). Free some disk space, then resume.") from error
        raise RunError(f"Cannot read run {folder.name} ({error}). If it is damaged, delete {folder}.") from error


def _connect(folder: Path) -> sqlite3.Connection:
    # With mode=rw, a run that was deleted does not come back as an empty file.
    uri = f"{(folder / FILE).as_uri()}?mode=rw"
    db = sqlite3.connect(uri, uri=True, timeout=_BUSY_SECONDS, isolation_level=None)
    db.row_factory = sqlite3.Row
    return db


def _migrate(folder: Path, db: sqlite3.Connection) -> None:
    try:
        schema.migrate(db)
    except sqlite3.DatabaseError as error:
        raise RunError(
            f"Cannot bring run {folder.name} up to format {schema.latest_format()} ({error}). Nothing is lost. "
            f"Check that {folder} can be written to and that its disk has room, then try again."
        ) from error


def _refuse_newer_format(folder: Path, db: sqlite3.Connection) -> None:
    stored = schema.stored_format(db)
    if stored > schema.latest_format():
        raise RunError(
            f"Run {folder.name} has format {stored}, and this FuzzLens reads up to {schema.latest_format()}. "
            "Upgrade FuzzLens to open it."
        )
