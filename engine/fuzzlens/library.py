"""The models, data and mutators that a user has added: a folder each, with its description and any uploaded files."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, Literal, get_args

from fuzzlens.errors import FuzzLensError, SettingsError
from fuzzlens.paths import home, write_whole
from fuzzlens.settings.base import unknown
from fuzzlens.settings.files import anchor_paths
from fuzzlens.settings.model_options import WITH_WEIGHTS, split_weights

PREFIX = "library:"
FORMAT_VERSION = 1
UPLOADS = "files"  # the folder, inside an entry's, that holds its uploads
ENTRY_FILE = "entry.json"
KEPT_FILE = "deleted.json"  # what that file is called in an entry that was deleted, and that runs still need
Kind = Literal["model", "data", "mutator"]
KINDS: tuple[Kind, ...] = get_args(Kind)

_MAX_NAME_LENGTH = 80
_MAX_SLUG_LENGTH = 30
_MAX_FILE_NAME_LENGTH = 100
_FORBIDDEN_IN_FILE_NAMES = re.compile(r'[\x00-\x1f<>:"|?*]')


@dataclass(frozen=True)
class Entry:
    """A model, a set of images or a mutator in the library.

    `values` are settings: `model` with its `weights` and so on, `data` with its `mappings` by model, or `mutator`.
    Runs refer to an entry by its folder's name, which a new name does not change.
    """

    kind: Kind
    folder: Path
    name: str
    values: dict[str, Any]
    owner: str = ""  # the classroom visitor who added it

    @property
    def source(self) -> str:
        """What names this entry in settings."""
        return f"{PREFIX}{self.folder.name}"

    @property
    def settings(self) -> dict[str, Any]:
        """`values`, with the paths of uploaded files made whole."""
        return anchor_paths(self.values, self.folder)

    def mapping(self, model: str) -> tuple[str, ...]:
        """The LABEL=CLASS pairs that fit this data to a model."""
        mappings = self.values.get("mappings", {})
        return tuple(mappings.get(model, ()))

    def save(self) -> None:
        plain = {"format": FORMAT_VERSION, "name": self.name, "values": self.values, "owner": self.owner}
        write_whole(self.folder / ENTRY_FILE, json.dumps(plain, indent=1).encode())

    def update(self, **values: Any) -> None:
        """Save the entry with these values changed. This object keeps the old ones."""
        replace(self, values={**self.values, **values}).save()

    def set_mapping(self, model: str, pairs: Iterable[str]) -> None:
        mappings = self.values.get("mappings", {})
        self.update(mappings={**mappings, model: list(pairs)})

    def rename(self, name: str) -> None:
        replace(self, name=require_name(name)).save()

    def hide(self) -> None:
        """Take the entry out of the library's lists. Its id still finds it."""
        (self.folder / ENTRY_FILE).replace(self.folder / KEPT_FILE)

    def upload(self, name: str, content: bytes) -> str:
        """Keep a file whose name, folders and all, came from a browser. Returns its path for `values`."""
        path = self.folder / UPLOADS / _safe_relative_path(name)
        while path.exists():
            path = path.with_stem(f"{path.stem}_")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path.relative_to(self.folder).as_posix()


def _safe_relative_path(name: str) -> Path:
    """A path like `name` that cannot lead out of its folder, and that every file system accepts."""
    parts = []
    for part in PurePosixPath(name.replace("\\", "/")).parts:
        is_root_or_dots = not part.strip("./ ")
        if not is_root_or_dots:
            allowed = _FORBIDDEN_IN_FILE_NAMES.sub("_", part)
            parts.append(allowed[-_MAX_FILE_NAME_LENGTH:])  # the end has the extension
    return Path(*parts) if parts else Path("file")


def require_name(name: str) -> str:
    """The name of an entry or a run, with its spaces tidied. Raises if it is empty or too long."""
    tidy = " ".join(name.split())
    if not 1 <= len(tidy) <= _MAX_NAME_LENGTH:
        raise SettingsError(f"A name has from 1 to {_MAX_NAME_LENGTH} characters. Type another.")
    return tidy


def folder_of(kind: Kind) -> Path:
    """The folder that holds the entries of a kind."""
    return home() / "library" / kind


@contextmanager
def draft(kind: Kind, name: str, owner: str = "") -> Iterator[Entry]:
    """An entry to fill with uploads and `values`. It is kept only if the block ends well."""
    name = require_name(name)
    entry = Entry(kind=kind, folder=folder_of(kind) / _new_id(kind, name), name=name, values={}, owner=owner)
    try:
        entry.folder.mkdir(parents=True)
        yield entry
        entry.save()
    except FuzzLensError as error:
        # The message names an upload as its owner knows it, without the library's folders.
        uploads_folder = f"{entry.folder / UPLOADS}{os.sep}"
        parts = [part.replace(uploads_folder, "") if isinstance(part, str) else part for part in error.message.parts]
        raise type(error)(*parts) from None
    except OSError as error:
        raise SettingsError(f"Cannot save {name} in the library: {error.strerror}. Check the disk's space.") from None
    finally:
        is_saved = os.path.exists(entry.folder / ENTRY_FILE)  # noqa: PTH110 (pathlib's raises without permission)
        if not is_saved:
            shutil.rmtree(entry.folder, ignore_errors=True)


def _new_id(kind: Kind, name: str) -> str:
    """A folder's name that recalls the entry's, as in `my-pets-3fa9`."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    return f"{slug[:_MAX_SLUG_LENGTH] or kind}-{secrets.token_hex(2)}"


def entries(kind: Kind) -> list[Entry]:
    """The entries of a kind, by name. One that is damaged, or from a newer FuzzLens, is left out."""
    return _read_entries(kind, ENTRY_FILE)


def kept_entries() -> list[Entry]:
    """The entries that were deleted, and that runs still need."""
    return [entry for kind in KINDS for entry in _read_entries(kind, KEPT_FILE)]


def _read_entries(kind: Kind, file_name: str) -> list[Entry]:
    found = []
    for path in folder_of(kind).glob(f"[!.]*/{file_name}"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            plain = json.loads(path.read_bytes())
            if plain["format"] <= FORMAT_VERSION:
                found.append(Entry(kind, path.parent, name=plain["name"], values=plain["values"], owner=plain["owner"]))
    return sorted(found, key=lambda entry: (entry.name.casefold(), entry.source))


def find(kind: Kind, source: str) -> Entry | None:
    """The entry that `library:NAME` means, by its id or else its name. None for any other kind of source.

    A stored run finds its entry by id even after that has been deleted.
    """
    if not source.startswith(PREFIX):
        return None
    name = source.removeprefix(PREFIX)
    known = entries(kind)
    with_that_id = [entry for entry in (*known, *_read_entries(kind, KEPT_FILE)) if entry.source == source]
    with_that_name = [entry for entry in known if entry.name == name]
    matches = with_that_id or with_that_name
    if len(matches) == 1:
        return matches[0]
    if not known:
        raise SettingsError(
            f"The library has no {kind} {name!r}. It may have been deleted; add it on the Library page."
        )
    choices = [entry.folder.name for entry in matches or known]
    raise SettingsError(unknown(f"library {kind}", name, choices))


def pin(kind: Kind, source: str) -> str:
    """`source` with an entry's id in place of its name, which may change."""
    name, weights = split_weights(source)
    if kind == "model" and weights:
        return f"{pin(kind, name)}{WITH_WEIGHTS}{weights}"
    entry = find(kind, source)
    return entry.source if entry else source


def title(source: str) -> str:
    """What to call any model or data in a sentence."""
    name, weights = split_weights(source)
    if weights:
        # Each training's checkpoint often has the same name, in a folder of its own.
        return f"{title(name)} ({'/'.join(PureWindowsPath(weights).parts[-2:])})"
    if not source.startswith(PREFIX):
        return PureWindowsPath(source).name  # without its folders, whichever way their slashes lean
    names = {entry.source: entry.name for entry in (*entries("model"), *entries("data"), *kept_entries())}
    return names.get(source, source.removeprefix(PREFIX))


def model_title(source: str, weights: str | None) -> str:
    """The model's name and its checkpoint's, as in `timm:resnet18 (v2/best.pth)`."""
    if weights:
        source = f"{split_weights(source)[0]}{WITH_WEIGHTS}{weights}"
    return title(source)
