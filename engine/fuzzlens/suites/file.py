"""A suite's file: a zip with `suite.json` and a PNG for each case and each seed. Nothing in it is ever run."""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

import numpy as np
from PIL import Image
from pydantic import ValidationError

from fuzzlens import lfs
from fuzzlens.errors import DataError, FuzzLensError, describe
from fuzzlens.pictures import to_png
from fuzzlens.suites.manifest import FORMAT, MANIFEST, MAX_CASES, MAX_MANIFEST_BYTES, VERSION, Case, Manifest
from fuzzlens.text import decode, printable

ENDING = ".suite"
_EXPORT = "`fuzzlens export RUN OUT.suite`"
_START_BYTES = 64  # enough to tell what a file is
_PNG_OVERHEAD = 2**20  # bytes that a picture's file may have beyond four for each pixel's value
_FIXED_DATE = (1980, 1, 1, 0, 0, 0)  # so that the same findings give the same bytes, and git sees no change


class Pictures(Protocol):
    """Where a suite's pictures are. Each is uint8 `[H, W, C]`."""

    def of_case(self, case: Case) -> np.ndarray: ...

    def of_seed(self, case: Case) -> np.ndarray: ...


@dataclass(frozen=True)
class Suite:
    """Frozen findings, from a file or straight from a run. `name` is what to call it in a sentence."""

    name: str
    manifest: Manifest
    pictures: Pictures


def write_suite(suite: Suite, file: IO[bytes]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        text = suite.manifest.model_dump_json(indent=1)
        archive.writestr(_entry(MANIFEST), text, zipfile.ZIP_DEFLATED)
        written_seeds = set()
        for case in suite.manifest.cases:
            archive.writestr(_entry(case.picture), to_png(suite.pictures.of_case(case)))
            if case.seed_picture and case.seed not in written_seeds:
                archive.writestr(_entry(case.seed_picture), to_png(suite.pictures.of_seed(case)))
                written_seeds.add(case.seed)


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name, _FIXED_DATE)
    entry.create_system = 3  # Unix, whichever system writes it
    entry.external_attr = 0o644 << 16
    return entry


def read_suite(path: Path) -> Suite:
    """The suite in a file. Its pictures are read, and checked, only when they are asked for."""
    name = printable(path.name or str(path))
    try:
        if path.exists() and not path.is_file():
            raise DataError(f"{name} is not a file. Give one that {_EXPORT} wrote.")
        with path.open("rb") as file:
            _require_zip(name, file.read(_START_BYTES))
    except OSError as error:
        raise DataError(f"Cannot read the suite {printable(str(path))}: {error.strerror}. Check the path.") from None
    return _open(name, path)


def suite_from_bytes(name: str, content: bytes) -> Suite:
    """Like `read_suite`, for an upload."""
    _require_zip(name, content[:_START_BYTES])
    return _open(name, io.BytesIO(content))


def _require_zip(name: str, start: bytes) -> None:
    if lfs.is_pointer(start):
        raise DataError(f"{name} is {lfs.POINTER}. {lfs.FETCH}")
    if not start:
        raise DataError(f"{name} is empty. Restore it, or write it again with {_EXPORT}.")
    if not start.startswith(b"PK"):
        raise DataError(f"{name} is not a suite. Give a file that {_EXPORT} wrote.")


def _damaged(name: str, reason: str) -> DataError:
    return DataError(f"The suite {name} is damaged: {reason}. Restore it, or write it again with {_EXPORT}.")


@contextmanager
def _reading(name: str, what: str) -> Iterator[None]:
    try:
        yield
    except FuzzLensError:
        raise
    except Exception as error:  # zipfile, its decompressors and Pillow raise many kinds
        raise _damaged(name, f"{what} cannot be read ({describe(error)})") from None


def _open(name: str, source: Path | IO[bytes]) -> Suite:
    with _reading(name, "it may be cut short, since its list of files"):
        archive = zipfile.ZipFile(source)
    files = set(archive.namelist())
    if MANIFEST not in files:
        raise DataError(f"{name} is a zip with no {MANIFEST} at its top, so it is no suite. Write one with {_EXPORT}.")
    if archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
        raise DataError(f"The {MANIFEST} of {name} is over {MAX_MANIFEST_BYTES >> 20} MB. Export fewer findings.")
    with _reading(name, MANIFEST):
        manifest = _read_manifest(name, decode(archive.read(MANIFEST)))
    for case in manifest.cases:
        for picture in filter(None, (case.picture, case.seed_picture)):
            if picture not in files:
                raise _damaged(name, f"{picture} is missing")
    return Suite(name, manifest, _ZippedPictures(name, archive, manifest.image_shape))


def _read_manifest(name: str, text: str) -> Manifest:
    plain = json.loads(text)
    if not isinstance(plain, dict) or plain.get("format") != FORMAT:
        raise DataError(f"The {MANIFEST} in {name} is another program's. Give a file that {_EXPORT} wrote.")
    version = plain.get("version")
    if isinstance(version, int) and version > VERSION:
        raise DataError(f"{name} is a suite of version {version}, which needs a newer FuzzLens. Upgrade FuzzLens.")
    cases = plain.get("cases")
    if isinstance(cases, list) and len(cases) > MAX_CASES:
        raise DataError(f"{name} has {len(cases):,} cases, and a suite holds at most {MAX_CASES:,}. Export fewer.")
    try:
        return Manifest.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, (MANIFEST, *first["loc"])))
        raise _damaged(name, f"{place}: {first['msg'].removeprefix('Value error, ')}") from None


class _ZippedPictures:
    def __init__(self, name: str, archive: zipfile.ZipFile, shape: tuple[int, int, int]) -> None:
        self._name = name
        self._archive = archive
        self._shape = shape

    def of_case(self, case: Case) -> np.ndarray:
        return self._read(case.picture)

    def of_seed(self, case: Case) -> np.ndarray:
        assert case.seed_picture is not None
        return self._read(case.seed_picture)

    def _read(self, picture: str) -> np.ndarray:
        height, width, channels = self._shape
        # Both sizes are checked before anything is unpacked, so that a small file cannot fill the memory.
        if self._archive.getinfo(picture).file_size > 4 * height * width * channels + _PNG_OVERHEAD:
            raise _damaged(self._name, f"{picture} is far too large for a {height}×{width} picture")
        with _reading(self._name, picture):
            image = Image.open(io.BytesIO(self._archive.read(picture)), formats=["PNG"])
            if image.size != (width, height):
                raise _damaged(self._name, f"{picture} is {image.height}×{image.width}, and not {height}×{width}")
            if image.mode not in ("1", "L", "P", "RGB") or image.has_transparency_data:
                raise _damaged(self._name, f"{picture} is not an opaque 8-bit picture")
            # A PNG optimiser may store the same pixels with a palette, or in grey.
            return np.asarray(image.convert("L" if channels == 1 else "RGB")).reshape(self._shape)
