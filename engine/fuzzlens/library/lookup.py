"""Listing the library's entries, and finding the one that a setting names."""

import json
from contextlib import suppress
from pathlib import PureWindowsPath

from fuzzlens.errors import SettingsError
from fuzzlens.library.entry import ENTRY_FILE, FORMAT_VERSION, KEPT_FILE, KINDS, PREFIX, Entry, Kind, folder_of
from fuzzlens.settings.base import unknown
from fuzzlens.settings.model_options import WITH_WEIGHTS, split_weights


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
