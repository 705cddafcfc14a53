"""Images stay on the disk while they are tested. These readers refuse one that has been changed meanwhile."""

import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from fuzzlens.errors import DataChangedError
from fuzzlens.text import printable


def _changed(name: str) -> DataChangedError:
    return DataChangedError(f"{printable(name)} has changed since it was first read. Put it back, or start a new run.")


def unchanged_files(read: Callable[[str], bytes]) -> Callable[[str], bytes]:
    """Like `read`, except that a file must have the content that it had the first time."""
    checksums: dict[str, int] = {}

    def read_again(name: str) -> bytes:
        content = read(name)
        checksum = zlib.crc32(content)
        if checksums.setdefault(name, checksum) != checksum:
            raise _changed(name)
        return content

    return read_again


def unchanged_rows(array: np.ndarray, file: str | None) -> Callable[[np.ndarray], np.ndarray]:
    """What gives the rows of an array that is mapped to a `file`, for as long as nobody writes to that file."""
    first = _version(file)

    def fetch(rows: np.ndarray) -> np.ndarray:
        # The check comes first as well, because to touch a page that the file has lost would kill the process.
        if _version(file) == first:
            images = array[rows]
            if _version(file) == first:
                return images
        raise _changed(Path(str(file)).name)

    return fetch


def _version(file: str | None) -> tuple[int, int] | None:
    try:
        status = Path(file or "").stat()
    except OSError:
        return None
    return (status.st_size, status.st_mtime_ns) if file else None
