"""What a visitor may start when the dashboard is shared: bundled material and uploads, at capped budgets."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

from fuzzlens.errors import SettingsError
from fuzzlens.settings import bundled
from fuzzlens.settings.components import Component
from fuzzlens.settings.numbers import extremes
from fuzzlens.settings.referee import LEARN
from fuzzlens.settings.run import DATA_KEYS, MODEL_KEYS, RunSettings

S = TypeVar("S", bound=RunSettings)

# A campaign's budget, and any run's settings, are lowered to these.
BUDGET = {"inputs": 100_000, "seconds": 60}
CAPS = {
    "seeds": 2000,
    "images": 1000,
    "seconds": BUDGET["seconds"],
    "referee_images": 500,
    "batch_size": 512,
    "learn_steps": 500,
    "polish_steps": 0,
    "steer_steps": 300,
    "epochs": 1,
    "steps": 100,
    "draws": 2,
    "fresh_inputs": 5000,
    "passes": 5000,
    "repeats": 5,
    "workers": 1,
    "attack_images": 100,
    "attack_steps": 100,
    "attack_queries": 1000,
}
# A mutator, criterion or strategy whose parameter is above these is refused.
PARAMETERS = {
    "steps": 40,
    "refine": 40,
    "targets": 3,
    "candidates": 9,
    "searches": 4,
    "queries": 500,
    "pixels": 10,
    "population": 25,
    "generations": 20,
    "images": 256,
    "epochs": 5,
    "k": 1000,
    "buckets": 10_000,
    "traces": 5000,
    "combinations": 20_000,
}
MOST_EPS_VALUES = 5
MOST_CELLS = 60
MOST_ACTIVE_RUNS = 2
MOST_UPLOADS = 5
UPLOAD_MEGABYTES = 50

_UNLIMITED_IF_UNSET = ("workers", "images", "learn_steps", "steer_steps")
_OWNER_ONLY_SETTINGS = (
    "weights",
    "referee_weights",
    "referee_backbone",
    "classes",
    "size",
    "new_weights",
    "new_classes",
    "new_size",
    "scheduler",
    "plugins",
)
_DATA_FILE = re.compile(r"\.(npz|npy|mdb|meta)$|ubyte", re.IGNORECASE)


def admit(settings: S) -> S:
    """The settings with their budgets cut to the caps. Raises for what a visitor may not ask for at all."""
    if dict(settings).get("referee") == LEARN:
        raise SettingsError(
            "Classroom mode learns no referee, since that needs a download and minutes of work. "
            "Choose a bundled referee, or none."
        )
    if len(dict(settings).get("eps", ())) > MOST_EPS_VALUES:
        raise SettingsError(f"In classroom mode a worst case has at most {MOST_EPS_VALUES} values of ε. Give fewer.")
    _require_shared_sources(settings)
    _require_short_steps(settings)
    capped = _capped(settings)
    if len(getattr(capped, "cells", ())) > MOST_CELLS:
        raise SettingsError(
            f"In classroom mode a study has at most {MOST_CELLS} cells. Choose fewer criteria or models."
        )
    return capped


def _capped(settings: S) -> S:
    values = settings.plain()
    for key in _UNLIMITED_IF_UNSET:
        if key in type(settings).model_fields:
            values.setdefault(key, CAPS[key])
    for key, cap in CAPS.items():
        if key in values:
            values[key] = min(values[key], cap)
    if "budget" in values:
        budget = values["budget"]
        for key, cap in BUDGET.items():
            budget[key] = min(budget.get(key, cap), cap)
    return type(settings).build(values)


def admit_upload(sizes: Mapping[str, int], earlier: int) -> None:
    """Raise unless a visitor may add these files.

    `sizes` are the files' bytes by name, and `earlier` is the number of uploads that the visitor has already.
    """
    if earlier >= MOST_UPLOADS:
        raise SettingsError(f"In classroom mode you can keep {MOST_UPLOADS} uploads. Delete one first.")
    if sum(sizes.values()) > UPLOAD_MEGABYTES * 2**20:
        raise SettingsError(f"In classroom mode an upload is at most {UPLOAD_MEGABYTES} MB. Choose fewer images.")
    for name in sizes:
        if _DATA_FILE.search(name):
            raise SettingsError(f"Classroom mode takes image files only, or a zip of them. Leave out {name}.")


def _require_shared_sources(settings: RunSettings) -> None:
    for key, value in settings.plain().items():
        sources = value if isinstance(value, list) else [value]
        for source in sources:
            if not _is_shared(key, source):
                raise SettingsError(
                    f"Classroom mode does not allow {key} = {source!r}. Choose bundled material, or upload images."
                )


def _is_shared(key: str, source: Any) -> bool:
    if key in MODEL_KEYS:
        return source in (*bundled.MODELS, "auto", "none")
    if key in DATA_KEYS:
        return source in bundled.DATA or source.startswith("library:")
    if key in ("generator", "reuse"):
        return "." not in source  # a bundled name or a training's id, and not a file
    return key not in _OWNER_ONLY_SETTINGS


def _require_short_steps(settings: RunSettings) -> None:
    """A time limit is looked at between steps, so no one step may be long or large."""
    for _, value in settings:
        components = value if isinstance(value, tuple) else (value,)
        for component in components:
            if isinstance(component, Component):
                _require_small_parameters(component)


def _require_small_parameters(component: Component) -> None:
    parameters = dict(component)
    for key, limit in PARAMETERS.items():
        if parameters.get(key) is not None:
            _, highest = extremes(parameters[key])
            if highest > limit:
                raise SettingsError(f"In classroom mode, {component.name} {key} is at most {limit:,}. Lower it.")
