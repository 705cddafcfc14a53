"""Where an export may be written: never over something that a run reads."""

import codecs
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from fuzzlens.errors import SettingsError
from fuzzlens.paths import ASSETS, atomic_write, home
from fuzzlens.runs.dependencies import DependencyGraph, title_of
from fuzzlens.views.junit import GateCheck, to_xml, untested

# How the tables of findings, of a replay, and of a study's, a scorecard's or a diff's cells begin.
# No table of labels does.
_EXPORTED_HEADERS = (
    b"id,input,seed_id,",
    b"model,strategy,guide,",
    b"condition,severity,accuracy,",
    b"condition,severity,class,",
    b"id,seed,label,",
)
# Data in these files has its labels inside, and so do models. Other data may take a table from the folder around it.
_SELF_CONTAINED = (".npz", ".zip", ".py", ".safetensors", ".pt", ".pth", ".ckpt", ".bin", ".tar")


def expand_home(path: Path) -> Path:
    """The path with `~` expanded, as a shell does unless the path is quoted."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for an unknown user)


@contextmanager
def saving(path: Path) -> Iterator[IO[bytes]]:
    """A file for any kind of export to write. It appears at the path that the user gave once it is complete."""
    path = expand_home(path)
    try:
        _require_outside_own_folders(path)
        if path.is_file():
            _require_unread(path)
        with atomic_write(path) as file:
            yield file
    except OSError as error:
        raise SettingsError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def _require_outside_own_folders(path: Path) -> None:
    for folder in (home() / "runs", home() / "library", ASSETS):
        if any(place.is_relative_to(folder.resolve()) for place in _places(path)):
            raise SettingsError(f"Cannot export to {path}: {folder} holds FuzzLens's own files. Choose another place.")


def _places(path: Path) -> set[Path]:
    """Where the path leads, and where it lies itself if it is a link."""
    return {Path(os.path.realpath(path)), Path(os.path.realpath(path.parent), path.name)}


def _require_unread(path: Path) -> None:
    for source, user in DependencyGraph().paths_read():
        if path.samefile(source):
            raise SettingsError(f"Cannot replace {path}: {title_of(user)} reads it. Choose another name.")
        if _may_belong_to(path, source):
            raise SettingsError(
                f"Cannot replace {path}: it may be part of {source}, which {title_of(user)} reads. Choose another name."
            )


def _may_belong_to(path: Path, source: Path) -> bool:
    """Whether a file lies in a folder of data, or is a table that lies beside data as its labels would."""
    suffix = path.suffix.lower()
    if suffix in (".html", ".suite") or _is_exported_table(path) or _is_test_report(path):
        return False
    places = _places(path)
    if any(place.is_relative_to(source) for place in places):
        return True
    is_beside = any(place.parent == source.parent for place in places)
    return suffix == ".csv" and is_beside and source.suffix.lower() not in _SELF_CONTAINED


def _is_exported_table(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(64)
    return start.removeprefix(codecs.BOM_UTF8).startswith(_EXPORTED_HEADERS)


def _is_test_report(path: Path) -> bool:
    """Whether the file is JUnit XML, and not the XML in which some data sets have their annotations."""
    with path.open("rb") as file:
        return b"<testsuite" in file.read(128)


def write_junit(checks: Sequence[GateCheck], path: Path) -> None:
    with saving(path) as file:
        file.write(to_xml(checks))


def write_junit_placeholder(path: Path) -> None:
    """Write a failed check before the work begins. If the command then dies, CI cannot show an earlier run's pass."""
    if path.suffix.lower() != ".xml" and expand_home(path).is_file():
        raise SettingsError(f"Cannot replace {path} with JUnit XML. Choose a name that ends with .xml.")
    write_junit(untested("fuzzlens", "the command ended before it had a result. Its output says why."), path)
