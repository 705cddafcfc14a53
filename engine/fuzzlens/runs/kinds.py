"""The kinds of run that this process knows. A feature adds its own by defining a subclass of `StoredRun`."""

from typing import TYPE_CHECKING, Any

from fuzzlens.runs.store import Store, needs_newer_fuzzlens
from fuzzlens.settings.run import RunSettings

if TYPE_CHECKING:
    from fuzzlens.runs.api import StoredRun

# A run that a newer FuzzLens made may be of a kind that is not here. It opens as an `UnknownKindStore`.
KINDS: dict[str, type["StoredRun[Any]"]] = {}


def kind_of(store: Store) -> type["StoredRun[Any]"]:
    """The kind of a stored run. Raises `RunError` for one that only a newer FuzzLens knows."""
    if store.kind not in KINDS:
        raise needs_newer_fuzzlens(store)
    return KINDS[store.kind]


def kind_for(settings: RunSettings) -> type["StoredRun[Any]"]:
    """The kind of run that these settings describe."""
    return next(kind for kind in KINDS.values() if kind.store_class.settings_class is type(settings))
