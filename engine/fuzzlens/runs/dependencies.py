"""Which runs and library entries use which others, and which files they read.

It is all worked out from stored settings, in which a model, data, a generator or a campaign is a whole path, a library
entry's id or a run's id. So it holds for any kind of run and any setting, and for runs of earlier versions.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from fuzzlens import library
from fuzzlens.errors import FuzzLensError, RunError
from fuzzlens.records import RunState
from fuzzlens.runs import database
from fuzzlens.runs.catalogue import kept_folders, list_runs, store_at
from fuzzlens.runs.store import Store
from fuzzlens.settings.model_options import HUGGING_FACE, WITH_WEIGHTS

Stored: TypeAlias = Store | library.Entry
_FREE_TEXT = ("name", "note", "mapping", "mappings")


def users_of(used: Stored) -> list[Stored]:
    """The runs and the library entries that use a run or an entry, directly or through an entry or a campaign."""
    graph = DependencyGraph()
    others = [user for user in graph.listed if user.folder != used.folder]
    return [user for user in others if used.folder in graph.used_by(user)]


class DependencyGraph:
    """The runs and library entries as they are stored at one moment, each known by its folder.

    Attributes:
        listed: those that the user sees.
        kept: those that were deleted, and are kept out of sight because others needed them.
    """

    def __init__(self) -> None:
        self.listed: list[Stored] = [
            *list_runs(),
            *(entry for kind in library.KINDS for entry in library.entries(kind)),
        ]
        self.kept: list[Stored] = [*map(_kept_run, kept_folders().values()), *library.kept_entries()]
        everything = [*self.listed, *self.kept]
        self._by_name = {_name_in_settings(stored): stored for stored in everything}
        self._by_real_folder = {stored.folder.resolve(): stored for stored in everything}
        self._texts = {stored.folder: _texts_in_settings(stored) for stored in everything}

    def used_by(self, user: Stored) -> set[Path]:
        return self._reach(user, with_results=True)

    def needed_by(self, user: Stored) -> set[Path]:
        """Like `used_by`, except that a run that is over no longer needs the campaigns and scorecards it read."""
        return self._reach(user, with_results=not _is_over(user))

    def _reach(self, user: Stored, *, with_results: bool) -> set[Path]:
        parts = [self._by_name[part] for part in _parts_of(user) if part in self._by_name]
        reached = {part.folder for part in parts}
        waiting = [user, *parts]
        while waiting:
            for used in self._named_by(waiting.pop()):
                is_evidence = isinstance(used, Store) and used.is_evidence
                if used.folder in reached or (is_evidence and not with_results):
                    continue
                reached.add(used.folder)
                if not (isinstance(used, Store) and used.product_name):  # weights do without what they were trained on
                    waiting.append(used)
        return reached

    def _named_by(self, user: Stored) -> Iterator[Stored]:
        for text in self._texts[user.folder]:
            name, _ = library.split_revision(text)
            if name in self._by_name:
                yield self._by_name[name]
            for path in _paths_in(text):
                for folder in (path, *path.parents):
                    if folder in self._by_real_folder:
                        yield self._by_real_folder[folder]

    def paths_read(self) -> Iterator[tuple[Path, Stored]]:
        """Each file or folder that a run or an entry names, with links followed, and the one that names it."""
        for user in (*self.listed, *self.kept):
            for text in self._texts[user.folder]:
                for path in _paths_in(text):
                    yield path, user


def _kept_run(folder: Path) -> Store:
    """Of a run that leaves a product, only that is kept, and so it names nothing else."""
    return store_at(folder) if (folder / database.FILE).exists() else Store(folder)


def _name_in_settings(stored: Stored) -> str:
    return stored.id if isinstance(stored, Store) else stored.source


def _texts_in_settings(stored: Stored) -> set[str]:
    if isinstance(stored, library.Entry):
        return set(texts_in(stored.settings))
    try:
        return set(texts_in(stored.stored_settings()))
    except RunError:
        return set()


def _parts_of(stored: Stored) -> list[str]:
    try:
        return stored.parts() if isinstance(stored, Store) else []
    except RunError:
        return []


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
        if WITH_WEIGHTS in value:
            yield from value.split(WITH_WEIGHTS)
    elif isinstance(value, list):
        for item in value:
            yield from texts_in(item)
    elif isinstance(value, dict):
        yield from texts_in([item for key, item in value.items() if key not in _FREE_TEXT])


def _paths_in(text: str) -> list[Path]:
    """What a setting's text names on the disk, with and without an ending such as `:build` or `:train`."""
    names = (text.removeprefix(HUGGING_FACE), text.rpartition(":")[0])
    existing = filter(os.path.exists, names)  # pathlib's check raises for an over-long name
    return [Path(name).resolve() for name in existing if Path(name).is_absolute()]


def _is_over(user: Stored) -> bool:
    if isinstance(user, library.Entry):
        return False
    try:
        return user.meta("status")["state"] in (RunState.FINISHED, RunState.STOPPED)
    except RunError:
        return False


def title_of(stored: Stored) -> str:
    """A run or an entry as in `the campaign “DeepHunter” (20250101-120000-0a1b2)`."""
    if isinstance(stored, library.Entry):
        return f"the library's {stored.kind} “{stored.name}”"
    try:
        return f"the {stored.kind} “{stored.settings.title}” ({stored.id})"
    except FuzzLensError:
        return f"the {stored.kind} {stored.id}"
