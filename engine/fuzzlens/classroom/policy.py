"""What a visitor may start when the dashboard is shared: bundled material and uploads, at capped budgets."""

import ipaddress
import re
from collections.abc import Mapping
from typing import Any, TypeVar

from fuzzlens.errors import SettingsError
from fuzzlens.settings import bundled
from fuzzlens.settings.base import RunSettings
from fuzzlens.settings.files import DATA_KEYS, MODEL_KEYS
from fuzzlens.settings.numbers import extremes
from fuzzlens.settings.study import StudySettings

S = TypeVar("S", bound=RunSettings)
BUDGET = {"inputs": 100_000, "seconds": 60}
CAPS = {"seeds": 2000, "batch_size": 512, "learn_steps": 500, "steer_steps": 300, "epochs": 1, "fresh_inputs": 5000}
CAPS |= {"passes": 5000, "repeats": 3, "workers": 1}
PARAMETERS = {"steps": 40, "k": 1000, "buckets": 10_000, "traces": 5000}
MOST_CELLS, MOST_ACTIVE_RUNS, MOST_UPLOADS, UPLOAD_MEGABYTES = 60, 2, 5, 50


def is_loopback(address: str | None) -> bool:
    """No address means every interface, and any name but localhost may be another machine's way in."""
    try:
        return ipaddress.ip_address((address or "").strip("[]")).is_loopback
    except ValueError:
        return address == "localhost"


def admit(settings: S) -> S:
    """The settings with their budgets cut to the caps. Raises for what a visitor may not ask for at all."""
    values = settings.plain()
    _require_shared(values)
    _require_modest(settings)
    for key, cap in CAPS.items():
        if key in values or (key == "workers" and isinstance(settings, StudySettings)):
            values[key] = min(values.get(key, cap), cap)
    if "budget" in values:
        values["budget"] |= {key: min(values["budget"].get(key, cap), cap) for key, cap in BUDGET.items()}
    capped = type(settings).build(values)
    if isinstance(capped, StudySettings) and len(capped.cells) > MOST_CELLS:
        raise SettingsError(
            f"In classroom mode a study has at most {MOST_CELLS} cells. Choose fewer criteria or models."
        )
    return capped


def admit_upload(sizes: Mapping[str, int], earlier: int) -> None:
    """`sizes` are the files' bytes by name, and `earlier` the visitor's uploads so far."""
    if earlier >= MOST_UPLOADS:
        raise SettingsError(f"In classroom mode you can keep {MOST_UPLOADS} uploads. Delete one first.")
    if sum(sizes.values()) > UPLOAD_MEGABYTES * 2**20:
        raise SettingsError(f"In classroom mode an upload is at most {UPLOAD_MEGABYTES} MB. Choose fewer images.")
    if other := next((name for name in sizes if re.search(r"(?i)\.(npz|npy|mdb|meta)$|ubyte", name)), None):
        raise SettingsError(f"Classroom mode takes image files only, or a zip of them. Leave out {other}.")


def _require_shared(values: dict[str, Any]) -> None:
    for key, value in values.items():
        for source in value if isinstance(value, list) else [value]:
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
        return "." not in source
    return key not in ("weights", "referee_weights", "classes", "size", "scheduler")


def _require_modest(settings: RunSettings) -> None:
    """A time limit is looked at between steps, so no one step may be long or large."""
    for _, value in settings:
        for part in value if isinstance(value, tuple) else (value,):
            for key, most in PARAMETERS.items():
                if hasattr(part, key) and extremes(getattr(part, key))[1] > most:
                    raise SettingsError(f"In classroom mode, {part.name} {key} is at most {most:,}. Lower it.")
