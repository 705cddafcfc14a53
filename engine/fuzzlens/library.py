"""The models, data and mutators that a user has added: a folder each, with its description and any uploaded files."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, Literal, get_args

from fuzzlens.errors import FuzzLensError, SettingsError
from fuzzlens.paths import home, write_whole
from fuzzlens.settings import plugins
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

_WITH_REVISION = re.compile(rf"(.*{PREFIX}[a-z0-9-]+)@(\d{{1,9}})")  # as in library:my-pets-3fa9@0
_MAX_NAME_LENGTH = 80
_MAX_SLUG_LENGTH = 30
_MAX_FILE_NAME_LENGTH = 100
_FORBIDDEN_IN_FILE_NAMES = re.compile(r'[\x00-\x1f<>:"|?*]')


@dataclass(frozen=True)
class Entry:
    """A model, a set of images or a mutator in the library.

    `values` are settings: `model` with its `weights` and so on, `data` with its `mappings` by model, or `mutator`.
    Runs refer to an entry by its folder's name, which a new name does not change. `earlier` has the values that each
    correction replaced, oldest first, so that a run keeps those that it ran with.
    """

    kind: Kind
    folder: Path
    name: str
    values: dict[str, Any]
    owner: str = ""  # the classroom visitor who added it
    earlier: list[dict[str, Any]] = field(default_factory=list)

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
        return tuple(mappings.get(split_revision(model)[0], ()))

    def save(self) -> None:
        plain = {"name": self.name, "values": self.values, "owner": self.owner, "earlier": self.earlier}
        write_whole(self.folder / ENTRY_FILE, json.dumps({"format": FORMAT_VERSION, **plain}, indent=1).encode())

    def update(self, **values: Any) -> None:
        """Save the entry with these values changed. This object keeps the old ones."""
        entry = self._as_stored()
        if (changed := {**entry.values, **values}) != entry.values:
            replace(entry, values=changed, earlier=[*entry.earlier, entry.values]).save()

    def set_mapping(self, model: str, pairs: Iterable[str]) -> None:
        mappings = self._as_stored().values.get("mappings", {})
        self.update(mappings={**mappings, split_revision(model)[0]: list(pairs)})

    def rename(self, name: str) -> None:
        replace(self._as_stored(), name=require_name(name)).save()

    def _as_stored(self) -> "Entry":
        """The entry as it is now, since another tab may have changed or deleted it."""
        entry = _read_entry(self.kind, self.folder / ENTRY_FILE)
        if entry is None:
            raise SettingsError(f"{self.name} has been deleted from the library. Add it again if you need it.")
        return entry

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
    found = filter(None, (_read_entry(kind, path) for path in folder_of(kind).glob(f"[!.]*/{file_name}")))
    return sorted(found, key=lambda entry: (entry.name.casefold(), entry.source))


def _read_entry(kind: Kind, path: Path) -> Entry | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        plain = json.loads(path.read_bytes())
        if plain["format"] <= FORMAT_VERSION:
            return Entry(kind, path.parent, plain["name"], plain["values"], plain["owner"], plain.get("earlier", []))
    return None


def split_revision(source: str) -> tuple[str, int | None]:
    """The entry's id, and how often it had been corrected, in a name such as `library:my-pets-3fa9@0`."""
    parts = _WITH_REVISION.fullmatch(source)
    return (parts[1], int(parts[2])) if parts else (source, None)


def revisions() -> dict[str, int]:
    """How often each model and each set of images has been corrected so far, if it ever was."""
    return {entry.source: len(entry.earlier) for entry in _models_and_data() if entry.earlier}


def as_of(kind: Kind, source: str, then: Mapping[str, int]) -> str:
    """What names a pinned `source` as it was when `revisions` gave `then`."""
    name, weights = split_weights(source)
    if not name.startswith(PREFIX):
        return source
    folder = folder_of(kind) / name.removeprefix(PREFIX)
    entry = _read_entry(kind, folder / ENTRY_FILE) or _read_entry(kind, folder / KEPT_FILE)
    revision = then.get(name, 0)
    if entry is None or revision >= len(entry.earlier):
        return source
    return with_weights(f"{name}@{revision}", weights)


def find(kind: Kind, source: str) -> Entry | None:
    """The entry that `library:NAME` means, by its id or else its name. None for any other kind of source.

    A stored run finds its entry by id even after that has been deleted, and with the values of an earlier revision.
    """
    if not source.startswith(PREFIX):
        return None
    name = source.removeprefix(PREFIX)
    known = entries(kind)
    own_id, revision = split_revision(source)
    with_that_id = [entry for entry in (*known, *_read_entries(kind, KEPT_FILE)) if entry.source == own_id]
    with_that_name = [entry for entry in known if entry.name == name]
    matches = with_that_id or with_that_name
    if with_that_id and revision is not None and revision < len(with_that_id[0].earlier):
        return replace(with_that_id[0], values=with_that_id[0].earlier[revision])
    if len(matches) == 1:
        return matches[0]
    if not known:
        raise SettingsError(f"The library has no {kind} {name!r}. It may have been deleted; add it on the Models page.")
    choices = [entry.folder.name for entry in matches or known]
    raise SettingsError(unknown(f"library {kind}", name, choices))


def _function_of(name: str) -> str:
    entry = find("mutator", f"{PREFIX}{name}")
    assert entry is not None
    return entry.settings["mutator"]


plugins.FINDERS[PREFIX.removesuffix(":")] = _function_of


def frozen(source: str) -> str:
    """A name for a model or data as it is now, which later corrections do not change."""
    name, weights = split_weights(source)
    entry = next((entry for entry in _models_and_data() if entry.source == name), None)
    return with_weights(f"{name}@{len(entry.earlier)}", weights) if entry else source


def _models_and_data() -> list[Entry]:
    return [*entries("model"), *entries("data"), *kept_entries()]


def pin(kind: Kind, source: str) -> str:
    """`source` with an entry's id in place of its name, which may change."""
    name, weights = split_weights(source)
    if kind == "model" and weights:
        return f"{pin(kind, name)}{WITH_WEIGHTS}{weights}"
    entry = find(kind, source)
    return entry.source if entry and entry.source != split_revision(source)[0] else source


def title(source: str, *, with_folder: bool = True) -> str:
    """What to call any model or data in a sentence. `with_folder` is about a model's checkpoint."""
    name, weights = split_weights(source)
    if weights:
        return f"{title(name)} ({_checkpoint_title(weights) if with_folder else PureWindowsPath(weights).name})"
    if not source.startswith(PREFIX):
        return PureWindowsPath(source).name  # without its folders, whichever way their slashes lean
    names = {entry.source: entry.name for entry in _models_and_data()}
    return names.get(split_revision(source)[0], source.removeprefix(PREFIX))


def _checkpoint_title(weights: str) -> str:
    """Each training's checkpoint often has the same name, in a folder of its own. A home folder names a person."""
    path = PureWindowsPath(weights)
    if not path.parent.name or path.parent == PureWindowsPath(Path.home()):
        return path.name
    return f"{path.parent.name}/{path.name}"


def with_weights(source: str, weights: str | None) -> str:
    """One name for a model and the checkpoint that is loaded into it, if any."""
    return f"{split_weights(source)[0]}{WITH_WEIGHTS}{weights}" if weights else source


def model_title(source: str, weights: str | None) -> str:
    """The model's name and its checkpoint's, as in `timm:resnet18 (v2/best.pth)`."""
    return title(with_weights(source, weights))
