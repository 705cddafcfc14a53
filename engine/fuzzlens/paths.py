"""Where the bundled files and the user's runs live, and how a file is written safely."""

import io
import os
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import platformdirs

from fuzzlens.errors import SettingsError

_RENAME_TRIES = 20 if os.name == "nt" else 1
_RENAME_PAUSE_SECONDS = 0.1
_PACKAGE = Path(__file__).resolve().parent

# A wheel carries the dashboard and the assets inside the package; a checkout keeps them at its top.
APP_ROOT = _PACKAGE / "_app" if (_PACKAGE / "_app").is_dir() else _PACKAGE.parents[1]
ASSETS = APP_ROOT / "assets"


def home() -> Path:
    """The folder for runs, the library and caches: `FUZZLENS_HOME`, or the platform's user data folder."""
    chosen = os.environ.get("FUZZLENS_HOME")
    if chosen:
        folder = Path(chosen).expanduser().absolute()
    else:
        folder = platformdirs.user_data_path("fuzzlens", appauthor=False)
    if in_classroom():
        return folder / "classroom"  # visitors never see the owner's runs
    return folder


def in_classroom() -> bool:
    """Whether this process works for visitors. It is in the environment so that workers inherit it."""
    return os.environ.get("FUZZLENS_CLASSROOM", "0") not in ("", "0")


def require_owner(what: str) -> None:
    """Raise in classroom mode. Call it wherever code would be run, a path read or a download begun."""
    if in_classroom():
        raise SettingsError(f"Classroom mode does not open {what}. Choose bundled material, or upload images.")


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """A file to write, which takes the place of `path` only if the block ends well.

    A reader sees the old file or the new one, never a part. Missing folders are made.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # The block may take minutes. It fills a file with no name, of which nothing is left however the process ends.
    with tempfile.TemporaryFile(dir=path.parent) as content:
        yield content
        content.seek(0)
        _replace(path, content)


def write_whole(path: Path, content: bytes) -> None:
    """Like `atomic_write`, for content that is ready."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _replace(path, io.BytesIO(content))


def _replace(path: Path, content: IO[bytes]) -> None:
    # A file in a temporary folder gets the usual permissions. A temporary file could be read by its owner alone.
    with _sigterm_deferred(), tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=path.parent) as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            shutil.copyfileobj(content, file)
        rename(draft, path)


def rename(source: Path, target: Path) -> Path:
    """Give a file or a folder another name, in place of any file that has it.

    Windows refuses that while a page or a virus scanner has the file open, which is only for a moment.
    """
    for _ in range(_RENAME_TRIES - 1):
        with suppress(PermissionError):
            return source.replace(target)
        time.sleep(_RENAME_PAUSE_SECONDS)
    return source.replace(target)


@contextmanager
def _sigterm_deferred() -> Iterator[None]:
    """Let the block end before a SIGTERM ends the process. Only the main thread can do so."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    received = threading.Event()
    signal.signal(signal.SIGTERM, lambda number, frame: received.set())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if received.is_set():
            signal.raise_signal(signal.SIGTERM)


def size_on_disk(folder: Path) -> int:
    """The bytes in all of a folder's files."""
    total = 0
    for path in folder.rglob("*"):
        with suppress(OSError):  # a worker may remove a file meanwhile
            if path.is_file():
                total += path.stat().st_size
    return total
