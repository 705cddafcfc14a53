"""The one check that a run's models still answer, and its data still reads, as when it began.

A run stores hashes, a few images for each model, and that model's logits for them. They are compared on resuming, on
leaving off, and before anything is built on the run.
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np
from safetensors.numpy import save

from fuzzlens import library
from fuzzlens.data import ImageSet
from fuzzlens.errors import RunError
from fuzzlens.loading.basis import Basis
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.loading.scope import Scope
from fuzzlens.records import Arrays
from fuzzlens.runs import control
from fuzzlens.runs.database import transaction
from fuzzlens.runs.store import Store, put_meta
from fuzzlens.settings import bundled
from fuzzlens.settings.model_and_data import OneModelSettings
from fuzzlens.settings.mutators import MutatorSettings, function_hashes

if TYPE_CHECKING:
    from fuzzlens.models import Classifier

_PROBES = 16
_PROBE_BYTES = 2**20  # large images get fewer
_BATCH = 8
_LOGIT_TOLERANCE = 0.01  # of their range, since another device or library adds up in another order
_PIXEL_TOLERANCE = 1  # grey levels on average, since another version of a decoder rounds otherwise


def take(store: Store, basis: Basis) -> None:
    """Store what the run rests on."""
    probes = []
    for role, (model, data) in basis.models.items():
        assert data is not None
        count = min(len(data), _PROBES, max(_BATCH // 2, _PROBE_BYTES // int(np.prod(data.shape))))
        rows = np.linspace(0, len(data) - 1, count).astype(np.int64)  # the data may be sorted by class
        images = np.ascontiguousarray(data.images[rows])
        probes.append((_name_of(role), save({"rows": rows, "images": images, "logits": _logits(model, images)})))
    probes += [(_name_of(role), save({"images": result})) for role, result in _trials_of_functions(basis).items()]
    with transaction(store.folder, write=True) as db:
        db.executemany("REPLACE INTO constants (name, safetensors) VALUES (?, ?)", probes)
        put_meta(db, pins={"hashes": dict(basis.hashes), "scope": asdict(basis.scope or Scope())})


def are_taken(store: Store) -> bool:
    """False until a worker has begun, and for a run of format 3 or older that has not been resumed since."""
    return store.meta("pins") is not None


def scope_of(store: Store) -> Scope:
    return Scope(**store.meta("pins")["scope"]) if are_taken(store) else Scope()


def probed_classes(store: Store, role: str) -> set[int]:
    """The classes that a model gave to its stored images."""
    probes = store.constants(_name_of(role))
    return set(probes["logits"].argmax(axis=1).tolist()) if probes else set()


def require_unchanged(store: Store, basis: Basis) -> None:
    """Raise `RunError` if any part of `basis` is not what the run began with in that role."""
    control.require_unspoilt(store)
    then = _by_role((store.meta("pins") or store.meta("setup") or {}).get("hashes", {}))
    for role, digest in _by_role(basis.hashes).items():
        if then.get(role, digest) != digest:
            raise _retired(store, role) or control.changed(store, role)
    if changed := _changed_role(store, basis):
        raise control.changed(store, changed)


def require_steady(store: Store, basis: Basis) -> None:
    """Like `require_unchanged`, for a job that has been at work. Nothing can then undo a change."""
    if role := _changed_role(store, basis):
        store.set_meta(spoilt=role)
        control.require_unspoilt(store)


def require_same_inputs(store: Store, settings: OneModelSettings) -> None:
    """Load the model and the data that a run tested, and raise unless a new run would get the same."""
    from fuzzlens.loading.model_under_test import ModelUnderTest

    on_cpu = settings.model_copy(update={"device": "cpu"})
    require_unchanged(store, ModelUnderTest.open(on_cpu, InMemoryInputs()).basis)


def _retired(store: Store, role: str) -> RunError | None:
    """The error for a generator that has changed because it ships with FuzzLens, and so cannot be put back."""
    source = store.meta("settings").get({"generator": "generator", "reused generator": "reuse"}.get(role))
    if source not in bundled.GENERATORS:
        return None
    return RunError(
        f"Run {store.id} began with an earlier version of the bundled generator {source}, so it cannot go on. "
        "What it has found still opens and exports. Start a new run."
    )


def _by_role(hashes: Mapping[str, str]) -> dict[str, str]:
    return {_plain(role): digest for role, digest in hashes.items()}


def _plain(role: str) -> str:
    """A study's roles end with a model's name, which gains a revision when the Library's entry is corrected."""
    return library.split_revision(role)[0]


def _name_of(role: str) -> str:
    return f"probes of {_plain(role)}"


def _changed_role(store: Store, basis: Basis) -> str | None:
    for role, (model, data) in basis.models.items():
        probes = store.constants(_name_of(role))
        if not probes:
            continue
        if data is not None and not _reads_alike(data, probes):
            return "data"
        if not _answers_alike(model, probes):
            return role
    for role, result in _trials_of_functions(basis).items():
        probes = store.constants(_name_of(role))
        if probes and not _look_alike(result, probes["images"]):
            return role
    return None


def _trials_of_functions(basis: Basis) -> dict[str, np.ndarray]:
    """What each of a user's mutators makes of an image. Its hash is of its own code, and not of what that calls."""
    members = [member for member in MutatorSettings.members.values() if function_hashes([member]).keys() & basis.hashes]
    shape = next((data.shape for _, data in basis.models.values() if data), None)
    if not members or shape is None:
        return {}
    from fuzzlens.mutators.functions import FunctionMutator

    trials = [np.ascontiguousarray(FunctionMutator(member()).trial(shape)) for member in members]
    return dict(zip(function_hashes(members), trials, strict=True))


def _reads_alike(data: ImageSet, probes: Arrays) -> bool:
    return len(data) > probes["rows"][-1] and _look_alike(data.images[probes["rows"]], probes["images"])


def _look_alike(now: np.ndarray, then: np.ndarray) -> bool:
    if now.shape != then.shape:
        return False
    return bool(np.abs(now.astype(np.int16) - then).mean(axis=(1, 2, 3)).max() <= _PIXEL_TOLERANCE)


def _answers_alike(model: "Classifier", probes: Arrays) -> bool:
    then = probes["logits"]
    now = _logits(model, probes["images"])
    if now.shape != then.shape:
        return False
    spread = np.ptp(np.nan_to_num(then, posinf=0, neginf=0), axis=1).max()
    return np.allclose(now, then, rtol=0, atol=_LOGIT_TOLERANCE * spread + 2 * model.tie, equal_nan=True)


def _logits(model: "Classifier", images: np.ndarray) -> np.ndarray:
    """The logits of the images, and of dark blends of them, on which even a model that is always sure wavers."""
    from fuzzlens.models.pixels import to_device

    blends = images // 3 + np.roll(images, 1, axis=0) // 3
    batches = to_device(np.concatenate([images, blends]), model.device).split(_BATCH)
    return np.concatenate([model.answer(batch).float().cpu().numpy() for batch in batches])
