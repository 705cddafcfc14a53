"""The steps that bring a run of an older format up to date.

They describe what was stored at the time, so they spell their values out, and ask no feature what holds today.
"""

import json
import sqlite3
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TypeAlias

from safetensors.numpy import load

from fuzzlens.records import Fact
from fuzzlens.runs.table_choices import table_choices
from fuzzlens.settings.model_options import with_loading_rules

NO_ACCOUNT = Fact("Account", "None was kept, because an earlier version of FuzzLens began this run.")

_FIRST_BACKBONE = "facebook/dinov2-small"
_FIRST_GENERATORS = {"lenet1": "mnist-lenet1", "vgg11-slim": "cifar10-vgg11"}
_FIRST_CIFAR10_MODELS = ("vgg11-slim", "cifar10-cnn", "cifar10-referee")
_UNEVEN_CONDITIONS = (
    "defocus_blur",
    "glass_blur",
    "motion_blur",
    "snow",
    "frost",
    "fog",
    "elastic_transform",
    "pixelate",
)

Migration: TypeAlias = Callable[[sqlite3.Connection], None]


def _add_causes(db: sqlite3.Connection) -> None:
    """Format 2 keeps what each finding needs. For a finding of format 1, its last mutator stands in."""
    db.execute("ALTER TABLE findings ADD COLUMN needs TEXT")
    db.execute("ALTER TABLE findings ADD COLUMN severity REAL")
    db.execute("ALTER TABLE pictures ADD COLUMN needed TEXT NOT NULL DEFAULT '[]'")
    db.create_function("last_mutator", 1, lambda mutators: f",{mutators.split(',')[-2]},")
    db.execute("UPDATE findings SET needs = last_mutator(mutators)")


def _merge_aims(db: sqlite3.Connection) -> None:
    """In format 3, a finding of DLFuzz or FuzzGAN needs one kind of change, whichever neurons were aimed at."""
    db.execute("UPDATE findings SET needs = ',gradient_noise,' WHERE needs GLOB ',* neurons,'")
    db.execute("UPDATE findings SET needs = ',generation,' WHERE needs GLOB ',aim at *,'")


def _spell_out_settings(db: sqlite3.Connection) -> None:
    """In format 4, every run has an account, and settings that leave nothing to the defaults of its time."""
    query = "SELECT key, json FROM meta WHERE key IN ('kind', 'settings', 'setup', 'tested', 'report')"
    meta = {key: json.loads(text) for key, text in db.execute(query)}
    if "settings" not in meta:
        return  # a new run
    meta.setdefault("tested", [asdict(NO_ACCOUNT)])
    meta["settings"] = _spelt_out(meta["kind"], meta["settings"]) | table_choices(meta["settings"], meta["tested"])
    setup = meta.pop("setup", None) or {}
    if setup.get("referee") == f"learnt on {_FIRST_BACKBONE}" and meta["settings"].get("referee") == "learn":
        meta["settings"]["referee_backbone"] = _FIRST_BACKBONE
    if meta["kind"] == "generator" and _is_learning_photographs(db):
        meta["settings"]["architecture"] = "photo"  # auto now takes other networks for large images
    if meta["kind"] == "repair" and meta.get("report"):
        meta["report"]["campaign"] = _spelt_out("campaign", meta["report"]["campaign"])
    db.executemany("REPLACE INTO meta VALUES (?, ?)", [(key, json.dumps(value)) for key, value in meta.items()])


def _is_learning_photographs(db: sqlite3.Connection) -> bool:
    """Only the label classifier of photo networks has stages."""
    checkpoints = db.execute("SELECT safetensors FROM state WHERE name = 'learning'")
    return any(name.startswith("weights/keeper.stages.") for (saved,) in checkpoints for name in load(saved))


def _spelt_out(kind: str, stored: dict[str, Any]) -> dict[str, Any]:
    if kind == "repair":
        return {"method": "findings", "train_layers": ["all"], "precision": "float32", **stored}
    if kind not in ("campaign", "scorecard", "assessment", "diff", "generator", "study"):
        return stored
    settings = with_loading_rules(stored)
    if settings.get("referee") == "auto":
        settings["referee"] = _first_referee(settings)
    if kind == "generator":
        return {"architecture": "small", "pose": True, **settings}
    for mutator in settings.get("mutators", ()):
        if isinstance(mutator, dict) and mutator["name"] in ("translate", "scale", "shear", "rotate"):
            mutator.setdefault("fill", "black")
        if isinstance(mutator, dict) and mutator["name"] in _UNEVEN_CONDITIONS:
            mutator.setdefault("tables", "published")
    strategy = settings["strategy"] if isinstance(settings.get("strategy"), dict) else {}
    if kind == "campaign" and strategy.get("name") == "survey":
        strategy.setdefault("measure", 0)
    if strategy.get("name") == "fuzzgan" and settings["model"] in _FIRST_GENERATORS:
        settings.setdefault("generator", _FIRST_GENERATORS[settings["model"]])
    return settings


def _first_referee(settings: dict[str, Any]) -> str:
    """What `auto` meant for CIFAR-10, whose bundled referee is another one now. For other data it means the same."""
    models = settings.get("models") or [settings.get("model")]
    data = settings.get("data")
    is_other_data = data not in ("cifar10:test", "cifar10:train")
    if is_other_data and (data in ("mnist:test", "mnist:train") or not set(models) <= set(_FIRST_CIFAR10_MODELS)):
        return "auto"
    return "none" if "cifar10-referee" in models else "cifar10-referee"


# The first migration turns format 1 into format 2, and so on. Append to the list; never edit a released entry or
# the first tables. A new run starts in format 1 and is migrated like any other, so all runs have the same tables.
MIGRATIONS: list[Migration] = [_add_causes, _merge_aims, _spell_out_settings]
