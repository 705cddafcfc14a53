"""Short-lived connections to a run's SQLite file."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path, PurePath
from urllib.parse import quote

import psutil

from fuzzlens.errors import RunError
from fuzzlens.runs import schema

FILE = "run.sqlite"
FORMAT_VERSION = schema.latest_format()
SPARE = "spare"  # a file that is deleted when the disk is full, to leave room to record that and to read the run
_SPARE_BYTES = 256 * 1024
_BUSY_SECONDS = 30  # how long to wait for another process's write
_WITHOUT_LOCKS = "win32-none" if os.name == "nt" else "unix-none"
_NO_WRITING = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL)
_LOCKING = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL, sqlite3.SQLITE_IOERR)
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)  # the last, for a missing table


def create(folder: Path) -> None:
    with closing(sqlite3.connect(folder / FILE)) as db:
        schema.create_tables(db)
        # With a write-ahead log, readers never hold up the worker. But its index is shared memory, which one host
        # cannot show to another, so a run on a network disk keeps the ordinary journal.
        if not is_on_network(folder):
            db.execute("PRAGMA journal_mode = WAL")


def reserve_space(folder: Path) -> None:
    with suppress(OSError):
        (folder / SPARE).write_bytes(bytes(_SPARE_BYTES))


def release_space(folder: Path) -> None:
    with suppress(OSError):
        (folder / SPARE).unlink()


@contextmanager
def transaction(folder: Path, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """One snapshot to read, or one change that commits whole. A file in an older format is migrated first."""
    try:
        with closing(_connect_in_latest_format(folder, write=write)) as db:
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            _refuse_newer_format(folder, db)
            yield db
            db.execute("COMMIT")
    except sqlite3.DatabaseError as error:
        if write:
            release_space(folder)
        raise RunError(_explain(folder, error, write=write)) from error


@contextmanager
def kept_open(folder: Path) -> Iterator[None]:
    """Hold an idle connection. Without one, each commit would close the last, and wait while the log is merged."""
    with ExitStack() as held:
        with suppress(sqlite3.DatabaseError):  # the first commit then says what is wrong
            held.enter_context(closing(_connect(folder)))
        yield


def _explain(folder: Path, error: sqlite3.DatabaseError, *, write: bool) -> str:
    if not (folder / FILE).exists():
        return f"Run {folder.name} has been deleted. Choose another, or start a new one."
    if write and not os.access(folder, os.W_OK):
        return f"Cannot save run {folder.name}: {folder} is read-only. It can still be viewed and exported."
    if _code_of(error) in _LOCKING and is_on_network(folder):
        return (
            f"Cannot use run {folder.name} ({error}). It is on a network disk, where locks may not work between hosts. "
            "Use it from one host at a time, or set FUZZLENS_HOME to a local disk."
        )
    if write:
        return f"Cannot save run {folder.name} ({error}). Free some disk space, then resume."
    if _code_of(error) in _DAMAGE:
        return f"Cannot read run {folder.name} ({error}). If it is damaged, delete {folder}."
    return f"Cannot read run {folder.name} ({error}). Check the disk, and that you may read the files in {folder}."


def _code_of(error: sqlite3.DatabaseError) -> int:
    """SQLite's primary result code, which is the low byte of the extended one."""
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF


def _connect(folder: Path) -> sqlite3.Connection:
    # With mode=rw, a run that was deleted does not come back as an empty file.
    return _open(folder, "mode=rw", "PRAGMA synchronous = NORMAL")


def _connect_to_read(folder: Path) -> sqlite3.Connection:
    """A connection that can read even where nothing can be written.

    SQLite's readers share an index of its log through a file, which they make if no one else has the run open. If that
    cannot be made, no worker can be writing either, so the run is read with no locks and with the index in memory.
    """
    try:
        return _connect(folder)
    except sqlite3.OperationalError as error:
        if _code_of(error) not in _NO_WRITING:
            raise
    if (folder / f"{FILE}-wal").exists():  # a killed worker's last commits are still in the log
        return _open(folder, f"mode=ro&vfs={_WITHOUT_LOCKS}", "PRAGMA locking_mode = EXCLUSIVE")
    return _open(folder, "mode=ro&immutable=1", "PRAGMA query_only = ON")


def uri_of(path: PurePath) -> str:
    """The address by which SQLite opens a file. It refuses a host, so a UNC path's becomes a part of the path."""
    slashed = path.as_posix()
    if not slashed.startswith("/"):  # it begins with a drive
        slashed = f"/{slashed}"
    return "file://" + quote(os.fsencode(slashed), safe="/:")


def _open(folder: Path, options: str, pragma: str) -> sqlite3.Connection:
    uri = f"{uri_of(folder / FILE)}?{options}"
    db = sqlite3.connect(uri, uri=True, timeout=_BUSY_SECONDS, isolation_level=None)
    db.row_factory = sqlite3.Row
    try:
        db.execute(pragma)
        schema.stored_format(db)  # the files are opened only at the first read
    except sqlite3.DatabaseError:
        db.close()
        raise
    return db


def _connect_in_latest_format(folder: Path, *, write: bool) -> sqlite3.Connection:
    db = _connect(folder) if write else _connect_to_read(folder)
    try:
        schema.migrate(db)
    except sqlite3.DatabaseError as error:
        db.close()
        if _code_of(error) not in _NO_WRITING:
            raise RunError(
                f"Cannot bring run {folder.name} up to format {schema.latest_format()} ({error}). Nothing is lost. "
                f"Check that {folder} can be written to and that its disk has room, then try again."
            ) from error
        if write:
            raise
        return _migrated_copy(folder)
    return db


def _migrated_copy(folder: Path) -> sqlite3.Connection:
    """A copy in memory, in the latest format, of an older run that cannot be written to."""
    copy = sqlite3.connect(":memory:", isolation_level=None)
    copy.row_factory = sqlite3.Row
    with closing(_connect_to_read(folder)) as original:
        original.backup(copy)
    schema.migrate(copy)
    return copy


def _refuse_newer_format(folder: Path, db: sqlite3.Connection) -> None:
    stored = schema.stored_format(db)
    if stored > schema.latest_format():
        raise RunError(
            f"Run {folder.name} has format {stored}, and this FuzzLens reads up to {schema.latest_format()}. "
            "Upgrade FuzzLens to open it."
        )


_NETWORK_FILE_SYSTEMS = (
    "nfs",
    "cifs",
    "smb",
    "afp",
    "lustre",
    "gpfs",
    "ceph",
    "beegfs",
    "fuse.sshfs",
    "fuse.glusterfs",
)


def is_on_network(folder: Path) -> bool:
    folder = folder.resolve()
    if folder.drive.startswith("\\\\"):  # a UNC path, to which Windows also resolves a mapped drive
        return True
    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
    # The longest path is the folder's own mount. Among equals, the latest hides the others.
    own = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return own is not None and own.fstype.startswith(_NETWORK_FILE_SYSTEMS)
