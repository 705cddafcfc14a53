"""The runs that are in the runs folder."""

from functools import lru_cache
from pathlib import Path
from typing import TypeVar, overload

from fuzzlens.errors import RunError
from fuzzlens.paths import home
from fuzzlens.runs import database
from fuzzlens.runs.campaigns import CampaignStore
from fuzzlens.runs.kinds import KINDS
from fuzzlens.runs.store import Store, UnknownKindStore

DELETED = "deleted"  # an empty file in the folder of a run that was deleted, and that other runs still need
S = TypeVar("S", bound=Store)


def runs_folder() -> Path:
    return home() / "runs"


@lru_cache(maxsize=4096)
def _stored_kind(folder: Path) -> str:
    return Store(folder).meta("kind")


def store_at(folder: Path) -> Store:
    """The run in a folder. One whose file cannot be read passes as a campaign, and raises `RunError` when used."""
    try:
        name = _stored_kind(folder)
    except RunError:
        return CampaignStore(folder)
    if name in KINDS:
        return KINDS[name].store(folder)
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
