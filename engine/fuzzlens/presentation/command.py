"""The command that is equivalent to some settings."""

import shlex
from typing import Any

from fuzzlens.settings.base import Component
from fuzzlens.settings.campaign import CampaignSettings
from fuzzlens.settings.numbers import spell
from fuzzlens.settings.study import StudySettings

_FLAGS = {"mutators": "--mutator", "criteria": "--criterion", "peers": "--peer", "coverage": "--target-coverage"}
_FLAGS |= {"strategies": "--strategy", "models": "--model", "only_layers": "--only-layer", "mapping": "--map"}


def to_arguments(settings: CampaignSettings) -> list[str]:
    """Flags for the model, the data, the budget and whatever else differs from the defaults."""
    sources = {key: getattr(settings, key) for key in ("model", "data", "profile_data")}
    needed = {key: getattr(settings, key) for key in ("strategy", "generator", "peers")}
    default = CampaignSettings.build(sources | needed)
    default = default.model_copy(update={key: getattr(CampaignSettings(), key) for key in needed})
    values = sources | {key: value for key, value in settings if value != getattr(default, key)}
    values.pop("budget", None)
    values.update(settings.budget)
    return [word for key, value in values.items() if value is not None for word in _words(key, value)]


def _words(key: str, value: Any) -> list[str]:
    flag = _FLAGS.get(key, "--" + key.replace("_", "-"))
    items = (value or ("none",)) if isinstance(value, tuple) else (value,)
    return [word for item in items for word in (flag, item.spelling if isinstance(item, Component) else spell(item))]


def _study_arguments(settings: StudySettings) -> list[str]:
    default, grid = StudySettings(), ("strategies", "criteria", "models", "repeats", "passes")
    values = {key: value for key, value in settings if key in grid or value != getattr(default, key)}
    return [word for key, value in values.items() for word in _words(key, value)]


def to_command(settings: CampaignSettings | StudySettings) -> str:
    if isinstance(settings, StudySettings):
        return shlex.join(["fuzzlens", "study", *_study_arguments(settings)])
    return shlex.join(["fuzzlens", "run", *to_arguments(settings)])
