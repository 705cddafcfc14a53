"""Making, finding, renaming and deleting runs."""

import os
import secrets
import shutil
import sqlite3
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar, overload

from fuzzlens import library
from fuzzlens.errors import FuzzLensError, RunError, SettingsError
from fuzzlens.paths import ASSETS, rename, require_owner
from fuzzlens.records import RunState
from fuzzlens.runs import control, database, deletion
from fuzzlens.runs.campaigns import CampaignStore
from fuzzlens.runs.kinds import kind_for, require_known_kind
from fuzzlens.runs.listing import kept_folders, list_runs, runs_folder, store_at
from fuzzlens.runs.store import Store
from fuzzlens.runs.trainings import GeneratorStore, TrainingStore
from fuzzlens.settings import CampaignSettings, bundled
from fuzzlens.settings.base import RunSettings
from fuzzlens.settings.files import DATA_KEYS, MODEL_KEYS, anchor_paths
from fuzzlens.text import join_truncated

S = TypeVar("S", bound=Store)


@overload
def create_run(settings: CampaignSettings, owner: str = "") -> CampaignStore: ...
@overload
def create_run(settings: RunSettings, owner: str = "") -> Store: ...
def create_run(settings: RunSettings, owner: str = "") -> Store:
    """A queued run with no worker yet. `owner` is the classroom visitor who started it."""
    settings.require_same_task()
    kind = kind_for(settings)
    pinned = _pinned(settings)
    now = datetime.now().astimezone()
    folder = runs_folder() / _new_id(now)
    # The folder is hidden until it is whole, so that no page lists half a run.
    draft = folder.with_name(f".{folder.name}")
    try:
        draft.mkdir(parents=True)
        database.create(draft)
        status = {"state": RunState.QUEUED, "reason": "Starting", "launched": time.time()}
        Store(draft).set_meta(
            kind=kind.name, created=now.isoformat(), settings=pinned, status=status, owner=owner, tested=[]
        )
        rename(draft, folder)
    except (OSError, sqlite3.Error, RunError) as error:
        shutil.rmtree(draft, ignore_errors=True)
        reason = getattr(error, "strerror", None) or error.__cause__ or error
        raise RunError(
            f"Cannot create a run in {draft.parent}: {reason}. Free some space, or set FUZZLENS_HOME to another folder."
        ) from None
    return kind.store(folder)


def _new_id(now: datetime) -> str:
    """An id that sorts by age. Its two random characters tell apart runs that are made in the same millisecond."""
    milliseconds = now.microsecond // 1000
    return f"{now:%Y%m%d-%H%M%S}-{milliseconds:03x}{secrets.token_hex(1)}"


def _pinned(settings: RunSettings) -> dict[str, Any]:
    """The settings with whole paths and whole ids, so that they mean the same later and from anywhere."""
    plain = anchor_paths(settings.plain(), Path.cwd())
    if isinstance(settings, CampaignSettings) and settings.generator_source:
        plain.setdefault("generator", settings.generator_source)  # the bundled one may change with a new version
    return {key: _pin(key, value) for key, value in plain.items()}


def _pin(key: str, value: Any) -> Any:
    if key in MODEL_KEYS:
        return _pin_library_entries("model", value)
    if key in DATA_KEYS:
        return _pin_library_entries("data", value)
    if key in ("generator", "reuse") and _names_a_training(value) and value not in kept_folders():
        return open_store(value, GeneratorStore).id
    if key == "runs":
        ids = [open_store(name, CampaignStore if name == "latest" else Store).id for name in value]
        return list(dict.fromkeys(ids))
    return value


def _pin_library_entries(kind: library.Kind, sources: str | list[str]) -> str | list[str]:
    if isinstance(sources, list):
        return [library.pin(kind, source) for source in sources]
    return library.pin(kind, sources)


def _names_a_training(generator: str) -> bool:
    return bool(generator) and generator not in bundled.GENERATORS and not generator.endswith(".safetensors")


@overload
def open_store(name: str) -> Store: ...
@overload
def open_store(name: str, kind: type[S]) -> S: ...
def open_store(name: str, kind: type[Store] = Store) -> Store:
    """The run with this id or this name, the only one whose id ends with it, or the `latest` of its kind."""
    matches = _matching_runs(name, kind)
    if not matches:
        raise RunError(f"There is no run {name!r}. `fuzzlens runs` lists the ids.")
    if len(matches) > 1:
        ids = join_truncated([store.id for store in matches])
        raise RunError(f"{len(matches)} runs are called {name!r} or end with it: {ids}. Give the whole id.")
    store = matches[0]
    if not isinstance(store, kind):
        require_known_kind(store)
        raise RunError(f"Run {store.id} is a {store.kind}, not a {kind.kind}. `fuzzlens runs` lists the others.")
    return store


def _matching_runs(name: str, kind: type[Store]) -> list[Store]:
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


def delete_run(store: Store) -> None:
    """Delete a run that is not at work, even a damaged one. What other runs need of it is kept for them."""
    with suppress(RunError):
        if control.status(store).state.active:
            raise SettingsError(f"Run {store.id} is still at work. Stop it first.")
    deletion.delete_run(store)


def require_product(store: TrainingStore) -> None:
    """Raise unless a training has left its weights."""
    if store.product.exists():
        return
    if control.status(store).state == RunState.STOPPED:
        raise RunError(f"Run {store.id} was stopped before it had weights to keep. Start a new one.")
    raise RunError(f"Run {store.id} has not finished, so it has no weights yet. Resume it, or wait for it to end.")


def locate_generator(source: str) -> Path:
    """The file of a bundled generator, of a finished or stopped training, or at a path."""
    if source in bundled.GENERATORS:
        return ASSETS / "generators" / f"{source}.safetensors"
    if source.endswith(".safetensors"):
        require_owner("a generator file")
        if not os.path.isfile(source):  # noqa: PTH113 (pathlib's raises for an over-long name)
            raise SettingsError(f"The generator file {source} does not exist. Check the path.")
        return Path(source)
    kept = kept_folders().get(source)
    if kept:
        return GeneratorStore(kept).product
    if source != "latest" and not _matching_runs(source, GeneratorStore):
        names = ", ".join(bundled.GENERATORS)
        raise SettingsError(
            f"Unknown generator {source!r}. Give {names}, a training's id or name, or a .safetensors file."
        )
    store = open_store(source, GeneratorStore)
    require_product(store)
    return store.product
