"""Making, listing and finding runs in the runs folder."""

import os
import secrets
import shutil
import sqlite3
import time
from contextlib import suppress
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import TypeAlias, TypeVar, overload

from fuzzlens import library
from fuzzlens.errors import RunError, SettingsError
from fuzzlens.paths import ASSETS, home, require_owner
from fuzzlens.records import RunState
from fuzzlens.runs import control, database
from fuzzlens.runs.campaigns import CampaignStore
from fuzzlens.runs.store import Store
from fuzzlens.runs.studies import StudyStore
from fuzzlens.runs.trainings import GeneratorStore, RepairStore
from fuzzlens.settings import CampaignSettings, bundled
from fuzzlens.settings.files import DATA_KEYS, MODEL_KEYS, anchor_paths
from fuzzlens.settings.generator import GeneratorSettings
from fuzzlens.settings.repair import RepairSettings
from fuzzlens.settings.study import StudySettings

AnyStore: TypeAlias = CampaignStore | GeneratorStore | RepairStore | StudyStore
AnySettings: TypeAlias = CampaignSettings | GeneratorSettings | RepairSettings | StudySettings
S = TypeVar("S", bound=Store)
_STORES: dict[type, type[AnyStore]] = {
    CampaignSettings: CampaignStore,
    GeneratorSettings: GeneratorStore,
    RepairSettings: RepairStore,
    StudySettings: StudyStore,
}


@overload
def create_run(settings: CampaignSettings, owner: str = "") -> CampaignStore: ...
@overload
def create_run(settings: AnySettings, owner: str = "") -> AnyStore: ...
def create_run(settings: AnySettings, owner: str = "") -> AnyStore:
    """A queued run with no worker yet. It appears in the list only once it is whole.

    `owner` is the classroom visitor who started it.
    """
    now, kind = datetime.now().astimezone(), _STORES[type(settings)]
    # Milliseconds in hexadecimal make ids sort by age; the last two characters part two made at the same instant.
    run_id = f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03x}{secrets.token_hex(1)}"
    draft, plain = home() / "runs" / f".{run_id}", _pinned(settings)
    try:
        draft.mkdir(parents=True)
        database.create(draft)
        status = {"state": RunState.QUEUED, "reason": "Starting", "launched": time.time()}
        Store(draft).set_meta(kind=kind.kind, created=now.isoformat(), settings=plain, status=status, owner=owner)
        return kind(draft.rename(draft.with_name(run_id)))
    except (OSError, sqlite3.Error, RunError) as error:
        shutil.rmtree(draft, ignore_errors=True)
        reason = getattr(error, "strerror", None) or error.__cause__ or error
        raise RunError(
            f"Cannot create a run in {draft.parent}: {reason}. Free some space, or set FUZZLENS_HOME to another folder."
        ) from None


def _pinned(settings: AnySettings) -> dict[str, object]:
    """The settings with whole paths and whole run ids, so that they mean the same later and from anywhere."""
    plain = anchor_paths(settings.plain(), Path.cwd())
    for key in plain.keys() & {*MODEL_KEYS, *DATA_KEYS}:
        pin = partial(library.pin, "model" if key in MODEL_KEYS else "data")
        plain[key] = list(map(pin, plain[key])) if isinstance(plain[key], list) else pin(plain[key])
    for key in ("generator", "reuse"):
        if (name := plain.get(key)) and name not in bundled.GENERATORS and not name.endswith(".safetensors"):
            plain[key] = open_store(name, GeneratorStore).id
    if "runs" in plain:
        plain["runs"] = list(dict.fromkeys(open_store(name, CampaignStore).id for name in plain["runs"]))
    return plain


@lru_cache(maxsize=4096)
def _kind(folder: Path) -> str:
    return Store(folder).meta("kind")


def _open(folder: Path) -> AnyStore:
    try:
        name = _kind(folder)
    except RunError:
        name = CampaignStore.kind
    return next((kind for kind in _STORES.values() if kind.kind == name), CampaignStore)(folder)


@overload
def list_runs() -> list[AnyStore]: ...
@overload
def list_runs(kind: type[S]) -> list[S]: ...
def list_runs(kind: type[Store] = Store) -> list:
    """Newest first. A damaged run is listed as a campaign, and raises `RunError` when it is read."""
    folders = sorted((path.parent for path in (home() / "runs").glob(f"[!.]*/{database.FILE}")), reverse=True)
    return [store for store in map(_open, folders) if isinstance(store, kind)]


@overload
def open_store(name: str) -> AnyStore: ...
@overload
def open_store(name: str, kind: type[S]) -> S: ...
def open_store(name: str, kind: type[Store] = Store) -> Store:
    """The run with this id, the only one whose id ends with it, or the `latest` of its kind."""
    matches = (
        list_runs(kind)[:1] if name == "latest" else [run for run in list_runs() if name and run.id.endswith(name)]
    )
    if len(matches) > 1:
        raise RunError(f"{len(matches)} runs end with {name!r}. Give the whole id; `fuzzlens runs` lists them.")
    if not matches:
        raise RunError(f"There is no run {name!r}. `fuzzlens runs` lists the ids.")
    if not isinstance(matches[0], kind):
        raise RunError(
            f"Run {matches[0].id} is a {matches[0].kind}, not a {kind.kind}. `fuzzlens runs` lists the others."
        )
    return matches[0]


def rename_run(store: AnyStore, name: str) -> None:
    store.set_meta(settings={**store.meta("settings"), "name": library.require_name(name)})
    (store.folder / database.FILE).touch()  # the change may sit in the log, and lists are cached by this file's time


def delete_run(store: Store) -> None:
    """A damaged run can be deleted too. Hidden first, so that no page lists half of it."""
    with suppress(RunError):
        if control.status(store).state.active:
            raise SettingsError(f"Run {store.id} is still at work. Stop it first.")
    with suppress(FileNotFoundError):
        shutil.rmtree(store.folder.rename(store.folder.with_name(f".{store.id}.deleted")), ignore_errors=True)


def locate_generator(source: str) -> Path:
    """The file of a bundled generator, of a finished training, or at a path."""
    if source in bundled.GENERATORS:
        return ASSETS / "generators" / f"{source}.safetensors"
    if source.endswith(".safetensors"):
        require_owner("a generator file")
        if not os.path.isfile(source):  # noqa: PTH113 (pathlib's raises for an over-long name)
            raise SettingsError(f"The generator file {source} does not exist. Check the path.")
        return Path(source)
    if source != "latest" and not any(store.id.endswith(source) for store in list_runs()):
        names = ", ".join(bundled.GENERATORS)
        raise SettingsError(f"Unknown generator {source!r}. Give {names}, a training's id or a .safetensors file.")
    store = open_store(source, GeneratorStore)
    if not store.product.exists():
        raise RunError(f"Training {store.id} has not finished, so it has no generator. Resume it, or train another.")
    return store.product
