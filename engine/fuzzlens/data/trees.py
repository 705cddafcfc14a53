"""Named files, in a folder or in a zip. A zip is read where it lies and never unpacked, so it can write nothing."""

import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from fuzzlens.data import splits
from fuzzlens.data.decoding import UnreadableError
from fuzzlens.data.image_index import has_image_suffix
from fuzzlens.errors import DataError, describe

MAX_FILES = 200_000
MAX_FILE_BYTES = 256 * 2**20
MAX_UNPACKED_BYTES = 8 * 2**30
_FILES_OF_OTHER_SPLITS = 20_000
_LITTER = frozenset(("__macosx", "thumbs.db", "desktop.ini", "ehthumbs.db", "__pycache__", "@eadir", "$recycle.bin"))
# Bits in the flags of a zip's member:
_ENCRYPTED = 0x1
_NAME_IS_UTF8 = 0x800


@dataclass(frozen=True)
class Tree:
    """Files that can be read by name.

    Attributes:
        names: sorted relative paths with forward slashes, without system litter such as `.DS_Store`.
        read: gives a file's content, or raises `UnreadableError`.
        location: the folder or the zip, as an absolute path.
    """

    names: list[str]
    read: Callable[[str], bytes]
    location: Path | None = None

    def read_table(self, name: str) -> bytes:
        try:
            return self.read(name)
        except UnreadableError as error:
            raise DataError(f"Cannot read {name} ({error}). Save the table again.") from None


def _is_litter(part: str) -> bool:
    return part.startswith((".", "~$")) or part.lower() in _LITTER or part == "Icon\r"


def _too_many(source: object) -> DataError:
    return DataError(f"{source} holds more than the limit of {MAX_FILES:,} files. Give a sample of it.")


def _require_small(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UnreadableError(f"over the limit of {MAX_FILE_BYTES // 2**20} MB")


def folder_tree(folder: Path, split: str | None = None) -> Tree:
    """The files in and under a folder.

    If `split` has a folder of its own, only the first files of the folders beside it are listed. They may hold a
    million images that are not wanted, but also the table of labels.
    """
    set_aside: list[Path] = []
    names = list(islice(_walk(folder, folder, split, set_aside), MAX_FILES + 1))
    if len(names) > MAX_FILES:
        raise _too_many(folder)
    for other in set_aside:
        names += islice(_walk(folder, other, None, []), _FILES_OF_OTHER_SPLITS)

    return Tree(sorted(names), lambda name: read_file(folder / name), folder.absolute())


def read_file(path: Path) -> bytes:
    """The content of a file on the disk. Raises `UnreadableError`."""
    try:
        if not path.is_file():
            raise UnreadableError("missing, or not a plain file")
        _require_small(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise UnreadableError(error.strerror) from None


def _walk(root: Path, start: Path, split: str | None, set_aside: list[Path]) -> Iterator[str]:
    """The path from `root` of each file under `start`. The folders beside that of `split` go into `set_aside`.

    It follows links, of which data sets are often made, but not in a circle.
    """
    visited = set()
    for parent, subfolders, files in os.walk(start, followlinks=True):
        real_parent = os.path.realpath(parent)
        if real_parent in visited:
            subfolders.clear()  # os.walk enters only what is left in this list
            continue
        visited.add(real_parent)
        subfolders[:] = sorted(name for name in subfolders if not _is_litter(name))
        relative_parent = Path(parent).relative_to(root)
        if split:
            wanted = splits.folders_of_split(split, subfolders, at_top=not relative_parent.parts)
            if any(_holds_images(Path(parent, name)) for name in wanted):
                set_aside += [Path(parent, name) for name in subfolders if name not in wanted]
                subfolders[:] = wanted
                split = None  # further down, a folder called train holds pictures of trains
        for name in sorted(files):
            if not _is_litter(name):
                yield (relative_parent / name).as_posix()


def _holds_images(folder: Path) -> bool:
    return any(has_image_suffix(name) for name in _walk(folder, folder, None, []))


def zip_tree(path: Path) -> Tree:
    """The files in a zip, which stays open for as long as the tree is used."""
    try:
        archive = zipfile.ZipFile(path)
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile) as error:
        raise DataError(f"Cannot read {path} as a zip ({describe(error)}). Make the archive again.") from None
    members = {}
    for member in archive.infolist():
        if name := _member_name(member):
            members[name] = member
    if len(members) > MAX_FILES:
        raise _too_many(path)
    require_unpackable(path, archive)
    if any(member.flag_bits & _ENCRYPTED for member in members.values()):
        raise DataError(f"{path} has a password. Unpack it, and give the folder.")

    def read(name: str) -> bytes:
        member = members[name]
        _require_small(member.file_size)
        try:
            with archive.open(member) as file:
                return file.read(member.file_size)  # no further than it declared
        except Exception as error:  # each kind of compression raises its own
            raise UnreadableError("damaged in the archive") from error

    return Tree(sorted(members), read, path.absolute())


def require_unpackable(path: Path, archive: zipfile.ZipFile) -> None:
    """Refuse an archive whose files add up to more than `MAX_UNPACKED_BYTES`."""
    size = sum(member.file_size for member in archive.infolist())
    if size > MAX_UNPACKED_BYTES:
        raise DataError(
            f"{path} unpacks to {size / 2**30:.1f} GB, over the limit of 8 GB. Give a sample, a folder or an .npy file."
        )


def _member_name(member: zipfile.ZipInfo) -> str | None:
    """A member's relative path, without any `..` in it. None for a folder or for litter."""
    name = member.filename
    if not member.flag_bits & _NAME_IS_UTF8:
        with suppress(UnicodeError):  # macOS and Linux write UTF-8 without saying so
            name = name.encode("cp437").decode()
    name = name.replace("\\", "/")
    parts = [part for part in name.split("/") if part.strip(".")]
    if name.endswith("/") or any(_is_litter(part) for part in parts):
        return None
    return "/".join(parts)
