"""Making, listing, finding and renaming runs."""

import secrets
import shutil
import sqlite3
import time
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, overload

from fuzzlens import library
from fuzzlens.errors import FuzzLensError, RunError
from fuzzlens.paths import home, rename
from fuzzlens.records import RunState
from fuzzlens.runs import database
from fuzzlens.runs.kinds import KINDS, kind_for, kind_of
from fuzzlens.runs.store import Store, UnknownKindStore
from fuzzlens.settings.run import RunSettings
from fuzzlens.text import join_truncated

DELETED = "deleted"  # an empty file in the folder of a run that was deleted, and that other runs still need
S = TypeVar("S", bound=Store)


def create_run(settings: RunSettings, owner: str = "") -> Any:
    """The store of a queued run with no worker yet. `owner` is the classroom visitor who started it."""
    settings.require_same_task()
    kind = kind_for(settings).store_class
    pinned = kind.pinned(settings)
    now = datetime.now().astimezone()
    folder = runs_folder() / _new_id(now)
    # The folder is hidden until it is whole, so that no page lists half a run.
    draft = folder.with_name(f".{folder.name}")
    try:
        draft.mkdir(parents=True)
        database.create(draft)
        status = {"state": RunState.QUEUED, "reason": "Starting", "launched": time.time()}
        Store(draft).set_meta(
            kind=kind.kind,
            created=now.isoformat(),
            settings=pinned,
            revisions=library.revisions(),
            started_in=str(Path.cwd()),
            status=status,
            owner=owner,
            tested=[],
        )
        rename(draft, folder)
    except (OSError, sqlite3.Error, RunError) as error:
        shutil.rmtree(draft, ignore_errors=True)
        reason = getattr(error, "strerror", None) or error.__cause__ or error
        raise RunError(
            f"Cannot create a run in {draft.parent}: {reason}. Free some space, or set FUZZLENS_HOME to another folder."
        ) from None
    return kind(folder)


def _new_id(now: datetime) -> str:
    """An id that sorts by age. Its two random characters tell apart runs that are made in the same millisecond."""
    milliseconds = now.microsecond // 1000
    return f"{now:%Y%m%d-%H%M%S}-{milliseconds:03x}{secrets.token_hex(1)}"


@overload
def open_store(name: str) -> Store: ...
@overload
def open_store(name: str, kind: type[S]) -> S: ...
def open_store(name: str, kind: type[Store] = Store) -> Store:
    """The run with this id or this name, the only one whose id ends with it, or the `latest` of its kind."""
    matches = matching_runs(name, kind)
    if not matches:
        raise RunError(f"There is no run {name!r}. `fuzzlens runs` lists the ids.")
    if len(matches) > 1:
        ids = join_truncated([store.id for store in matches])
        raise RunError(f"{len(matches)} runs are called {name!r} or end with it: {ids}. Give the whole id.")
    store = matches[0]
    if not isinstance(store, kind):
        kind_of(store)
        raise RunError(f"Run {store.id} is a {store.kind}, not a {kind.kind}. `fuzzlens runs` lists the others.")
    return store


def matching_runs(name: str, kind: type[Store]) -> list[Store]:
    if not name:
        return []
    if name == "latest":
        return list_runs(kind)[:1]
    stores = list_runs()
    with_that_id = [store for store in stores if store.id == name]
    if with_that_id:
        return with_that_id
    kept = kept_folders().get(name)
    if kept and (kept / database.FILE).exists():
        return [store_at(kept)]  # as an unfinished repair asks for its campaigns
    # A name comes before the end of an id, which a short name such as `2` would often be by chance.
    named = [store for store in stores if _title(store) == name]
    named_of_kind = [store for store in named if isinstance(store, kind)]
    return named_of_kind or named or [store for store in stores if store.id.endswith(name)]


def _title(store: Store) -> str | None:
    try:
        return store.settings.title
    except FuzzLensError:
        return None


def rename_run(store: Store, name: str) -> None:
    store.set_meta(settings={**store.meta("settings"), "name": library.require_name(name)})
    # Pages cache a run's name by this file's time, and the change may so far be only in SQLite's log.
    (store.folder / database.FILE).touch()


def runs_folder() -> Path:
    return home() / "runs"


@lru_cache(maxsize=4096)
def _stored_kind(folder: Path) -> str:
    return Store(folder).meta("kind")


def store_at(folder: Path) -> Store:
    """The run in a folder. One whose file cannot be read passes as the first kind, and raises `RunError` when used."""
    try:
        name = _stored_kind(folder)
    except RunError:
        return next(iter(KINDS.values())).store_class(folder)
    if name in KINDS:
        return KINDS[name].store_class(folder)
    return UnknownKindStore(folder, name)


@overload
def list_runs() -> list[Store]: ...
@overload
def list_runs(kind: type[S]) -> list[S]: ...
def list_runs(kind: type[Store] = Store) -> list:
    """The stored runs of a kind, newest first."""
    folders = [path.parent for path in runs_folder().glob(f"[!.]*/{database.FILE}")]
    stores = [store_at(folder) for folder in sorted(folders, reverse=True) if not (folder / DELETED).exists()]
    return [store for store in stores if isinstance(store, kind)]


def kept_folders() -> dict[str, Path]:
    """The folders of the deleted runs that other runs still need, by id."""
    return {path.parent.name: path.parent for path in runs_folder().glob(f"[!.]*/{DELETED}")}


def kept_part(run_id: str) -> Store | None:
    """A deleted run that is still a part of another, which links to it."""
    folder = kept_folders().get(run_id)
    return store_at(folder) if folder and any(run_id in store.parts() for store in list_runs()) else None
