"""Making, listing and finding runs in the runs folder."""

import os
import secrets
import time
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias, TypeVar, overload

from fuzzlens.errors import RunError, SettingsError
from fuzzlens.paths import ASSETS, home
from fuzzlens.records import State
from fuzzlens.runs import database
from fuzzlens.runs.campaigns import CampaignStore
from fuzzlens.runs.store import Store
from fuzzlens.runs.studies import StudyStore
from fuzzlens.runs.trainings import GeneratorStore, RepairStore
from fuzzlens.settings import CampaignSettings, bundled
from fuzzlens.settings.files import anchor_paths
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
def create_run(settings: CampaignSettings) -> CampaignStore: ...
@overload
def create_run(settings: AnySettings) -> AnyStore: ...
def create_run(settings: AnySettings) -> AnyStore:
    """A queued run with no worker yet. It appears in the list only once it is whole."""
    now, kind = datetime.now().astimezone(), _STORES[type(settings)]
    # Milliseconds in hexadecimal make ids sort by age; the last two characters part two made at the same instant.
    run_id = f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03x}{secrets.token_hex(1)}"
    draft, plain = home() / "runs" / f".{run_id}", _pinned(settings)
    try:
        draft.mkdir(parents=True)
        database.create(draft)
        status = {"state": State.QUEUED, "reason": "Starting", "launched": time.time()}
        Store(draft).set_meta(kind=kind.kind, created=now.isoformat(), settings=plain, status=status)
        return kind(draft.rename(draft.with_name(run_id)))
    except OSError as error:
        raise RunError(
            f"Cannot create a run in {draft.parent}: {error.strerror}. Set FUZZLENS_HOME to a writable folder."
        ) from None


def _pinned(settings: AnySettings) -> dict[str, object]:
    """The settings with whole paths and whole run ids, so that they mean the same later and from anywhere."""
    plain = anchor_paths(settings.plain(), Path.cwd())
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


def locate_generator(source: str) -> Path:
    """The file of a bundled generator, of a finished training, or at a path."""
    if source in bundled.GENERATORS:
        return ASSETS / "generators" / f"{source}.safetensors"
    if source.endswith(".safetensors"):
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
