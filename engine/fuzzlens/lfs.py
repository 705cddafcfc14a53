"""Git LFS pointers: the few lines of text that a clone holds in place of a large file that it has not fetched."""

from contextlib import suppress
from pathlib import Path

from fuzzlens.errors import FuzzLensError

POINTER = "only a Git LFS pointer"
FETCH = "Fetch the file itself with `git lfs pull`."
_START = b"version https://git-lfs"


def is_pointer(content: bytes) -> bool:
    return content.startswith(_START)


def refuse_pointer(path: str | Path, error: type[FuzzLensError]) -> None:
    """Raise `error` if the file is a pointer. Whatever else is wrong with it is left to its reader."""
    start = b""
    with suppress(OSError, ValueError):
        if Path(path).is_file():  # to read from a pipe would use up its start
            with Path(path).open("rb") as file:
                start = file.read(len(_START))
    if is_pointer(start):
        raise error(f"{path} is {POINTER}. {FETCH}")
