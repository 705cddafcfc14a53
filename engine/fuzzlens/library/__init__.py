"""The models and data that a user has added: a folder each, with its description and any uploaded files."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, Literal

from fuzzlens.errors import FuzzLensError, SettingsError
from fuzzlens.paths import home, write_whole
from fuzzlens.settings.base import unknown
from fuzzlens.settings.files import anchor_paths

PREFIX = "library:"
FORMAT_VERSION = 1
UPLOADS = "files"
Kind = Literal["model", "data"]
_FILE = "entry.json"


@dataclass(frozen=True)
class Entry:
    """`values` are settings: `model` with its `weights` and so on, or `data` with its `mappings` by model.

    Runs refer to an entry by its folder's name, which a new name does not change.
    """

    kind: Kind
    folder: Path
    name: str
    values: dict[str, Any]
    owner: str = ""

    @property
    def source(self) -> str:
        return f"{PREFIX}{self.folder.name}"

    @property
    def settings(self) -> dict[str, Any]:
        """`values`, with the paths of uploaded files made whole."""
        return anchor_paths(self.values, self.folder)

    def mapping(self, model: str) -> tuple[str, ...]:
        return tuple(self.values.get("mappings", {}).get(model, ()))

    def save(self) -> None:
        plain = {"format": FORMAT_VERSION, "name": self.name, "values": self.values, "owner": self.owner}
        write_whole(self.folder / _FILE, json.dumps(plain, indent=1).encode())

    def update(self, **values: Any) -> None:
        replace(self, values={**self.values, **values}).save()

    def set_mapping(self, model: str, pairs: Iterable[str]) -> None:
        self.update(mappings={**self.values.get("mappings", {}), model: list(pairs)})

    def rename(self, name: str) -> None:
        replace(self, name=require_name(name)).save()

    def delete(self) -> None:
        """Only the entry and its uploads go, never a file that it merely names."""
        shutil.rmtree(self.folder, ignore_errors=True)

    def upload(self, name: str, content: bytes) -> str:
        """Keep a file whose name, folders and all, came from a browser. Returns its path for `values`."""
        parts = [_harmless(part) for part in PurePosixPath(name.replace("\\", "/")).parts if part.strip("./ ")]
        path = self.folder.joinpath(UPLOADS, *(parts or ["file"]))
        while path.exists():
            path = path.with_stem(f"{path.stem}_")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path.relative_to(self.folder).as_posix()


def _harmless(part: str) -> str:
    return re.sub(r'[\x00-\x1f<>:"|?*]', "_", part)[-100:]


def require_name(name: str) -> str:
    if not 1 <= len(name := " ".join(name.split())) <= 80:
        raise SettingsError("A name has from 1 to 80 characters. Type another.")
    return name


@contextmanager
def draft(kind: Kind, name: str, owner: str = "") -> Iterator[Entry]:
    """An entry to fill with uploads and `values`. It is kept only if the block ends well."""
    name = require_name(name)
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:30] or kind
    entry = Entry(kind, home() / "library" / kind / f"{slug}-{secrets.token_hex(2)}", name, {}, owner)
    try:
        entry.folder.mkdir(parents=True)
        try:
            yield entry
            entry.save()
        except FuzzLensError as error:  # an upload is named as its owner knows it
            raise type(error)(str(error).replace(f"{entry.folder / UPLOADS}{os.sep}", "")) from None
        finally:
            if not (entry.folder / _FILE).exists():
                entry.delete()
    except OSError as error:
        raise SettingsError(f"Cannot save {name} in the library: {error.strerror}. Check the disk's space.") from None


def entries(kind: Kind) -> list[Entry]:
    """By name. One that is damaged, or from a newer FuzzLens, is left out."""
    found = []
    for path in (home() / "library" / kind).glob(f"*/{_FILE}"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            plain = json.loads(path.read_bytes())
            if plain["format"] <= FORMAT_VERSION:
                found.append(Entry(kind, path.parent, plain["name"], plain["values"], plain["owner"]))
    return sorted(found, key=lambda entry: (entry.name.casefold(), entry.source))


def find(kind: Kind, source: str) -> Entry | None:
    """The entry that `library:NAME` means, by its id or its name. None for any other kind of source."""
    if not source.startswith(PREFIX):
        return None
    name, known = source.removeprefix(PREFIX), entries(kind)
    matches = [each for each in known if each.source == source] or [each for each in known if each.name == name]
    if len(matches) == 1:
        return matches[0]
    if not known:
        raise SettingsError(
            f"The library has no {kind} {name!r}. It may have been deleted; add it on the Library page."
        )
    raise SettingsError(unknown(f"library {kind}", name, [each.folder.name for each in matches or known]))


def pin(kind: Kind, source: str) -> str:
    """`source` with an entry's id in place of its name, which may change."""
    return entry.source if (entry := find(kind, source)) else source


def title(source: str) -> str:
    """What to call any model or data in a sentence."""
    if not source.startswith(PREFIX):
        return PureWindowsPath(source).name  # without its folders, whichever way their slashes lean
    names = {entry.source: entry.name for entry in (*entries("model"), *entries("data"))}
    return names.get(source, source.removeprefix(PREFIX))


def size_on_disk(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(OSError):  # a worker may remove a file meanwhile
            total += path.stat().st_size if path.is_file() else 0
    return total
