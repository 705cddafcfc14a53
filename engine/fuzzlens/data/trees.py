"""Named files, in a folder or in a zip. A zip is read where it lies and never unpacked, so it can write nothing."""

import os
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from fuzzlens.data.decoding import UnreadableError
from fuzzlens.errors import DataError, describe

MAX_FILES = 200_000
MAX_FILE_BYTES = 256 * 2**20
MAX_UNPACKED_BYTES = 8 * 2**30
_LITTER = frozenset(("__macosx", "thumbs.db", "desktop.ini", "ehthumbs.db", "__pycache__", "@eadir", "$recycle.bin"))


@dataclass(frozen=True)
class Tree:
    """`names` are sorted relative paths with forward slashes, without system litter."""

    names: list[str]
    read: Callable[[str], bytes]


def _is_litter(part: str) -> bool:
    return part.startswith((".", "~$")) or part.lower() in _LITTER or part == "Icon\r"


def _too_many(source: object) -> DataError:
    return DataError(f"{source} holds more than the limit of {MAX_FILES:,} files. Give a sample of it.")


def _require_small(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UnreadableError(f"over the limit of {MAX_FILE_BYTES // 2**20} MB")


def folder_tree(folder: Path) -> Tree:
    names = []
    for name in _walk(folder):
        names.append(name)
        if len(names) > MAX_FILES:
            raise _too_many(folder)

    def read(name: str) -> bytes:
        try:
            if not (folder / name).is_file():
                raise UnreadableError("missing, or not a plain file")
            _require_small((folder / name).stat().st_size)
            return (folder / name).read_bytes()
        except OSError as error:
            raise UnreadableError(error.strerror) from None

    return Tree(sorted(names), read)


def _walk(folder: Path) -> Iterator[str]:
    """Follows links, of which data sets are often made, but not round in a circle."""
    seen = set()
    for top, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(top)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not _is_litter(name))
        start = Path(top).relative_to(folder)
        yield from ((start / name).as_posix() for name in files if not _is_litter(name))


def zip_tree(path: Path) -> Tree:
    try:
        archive = zipfile.ZipFile(path)
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile) as error:
        raise DataError(f"Cannot read {path} as a zip ({describe(error)}). Make the archive again.") from None
    members = {name: member for member in archive.infolist() if (name := _member_name(member))}
    if len(members) > MAX_FILES:
        raise _too_many(path)
    require_unpackable(path, archive)
    if any(member.flag_bits & 1 for member in members.values()):
        raise DataError(f"{path} has a password. Unpack it, and give the folder.")

    def read(name: str) -> bytes:
        _require_small(members[name].file_size)
        try:
            with archive.open(members[name]) as file:
                return file.read(members[name].file_size)  # no further than it declared
        except Exception as error:  # each compression has its own
            raise UnreadableError("damaged in the archive") from error

    return Tree(sorted(members), read)


def require_unpackable(path: Path, archive: zipfile.ZipFile) -> None:
    if (size := sum(member.file_size for member in archive.infolist())) > MAX_UNPACKED_BYTES:
        raise DataError(
            f"{path} unpacks to {size / 2**30:.1f} GB, over the limit of 8 GB. Give a sample, a folder or an .npy file."
        )


def _member_name(member: zipfile.ZipInfo) -> str | None:
    name = member.filename
    if not member.flag_bits & 0x800:  # macOS and Linux write UTF-8 without saying so
        try:
            name = name.encode("cp437").decode()
        except UnicodeError:
            name = member.filename
    parts = [part for part in name.replace("\\", "/").split("/") if part.strip(".")]
    return None if name.endswith(("/", "\\")) or any(map(_is_litter, parts)) else "/".join(parts)
