"""The command that is equivalent to some settings."""

from collections.abc import Mapping
from typing import Any

from fuzzlens.settings.assessment import AssessmentSettings
from fuzzlens.settings.base import Component
from fuzzlens.settings.campaign import CampaignSettings
from fuzzlens.settings.numbers import spell
from fuzzlens.settings.scorecard import ScorecardSettings
from fuzzlens.settings.study import StudySettings
from fuzzlens.text import shell_command

# The flags that are not simply their setting's name.
_FLAGS = {
    "conditions": "--condition",
    "coverage": "--target-coverage",
    "criteria": "--criterion",
    "mapping": "--map",
    "models": "--model",
    "mutators": "--mutator",
    "only_layers": "--only-layer",
    "peers": "--peer",
    "plugins": "--plugin",
    "strategies": "--strategy",
}
_SOURCES = ("model", "data", "profile_data")
_STRATEGY_AND_ITS_NEEDS = ("strategy", "generator", "peers")
_STUDY_GRID = ("strategies", "criteria", "models", "repeats", "passes")


def to_command(settings: AssessmentSettings | CampaignSettings | ScorecardSettings | StudySettings) -> str:
    """The shell command that starts this run."""
    if isinstance(settings, AssessmentSettings):
        return shell_command(["fuzzlens", "assess", *as_flags(_sources_and_changes(settings))])
    if isinstance(settings, ScorecardSettings):
        return shell_command(["fuzzlens", "scorecard", *as_flags(_sources_and_changes(settings))])
    if isinstance(settings, StudySettings):
        return shell_command(["fuzzlens", "study", *_study_arguments(settings)])
    return shell_command(["fuzzlens", "run", *to_arguments(settings)])


def to_arguments(settings: CampaignSettings) -> list[str]:
    """Flags for the model, the data, the budget and whatever else differs from the defaults."""
    defaults = _campaign_defaults(settings)
    values = {key: getattr(settings, key) for key in _SOURCES}
    for key, value in settings:
        if key != "budget" and value != defaults[key]:
            values[key] = value
    values.update(settings.budget)
    return as_flags({key: value for key, value in values.items() if value is not None})


def _campaign_defaults(settings: CampaignSettings) -> dict[str, Any]:
    """What each setting would be without its flag. For some, that depends on the model, the data and the strategy."""
    deciding = {key: getattr(settings, key) for key in (*_SOURCES, *_STRATEGY_AND_ITS_NEEDS)}
    defaults = dict(CampaignSettings.build(deciding))
    defaults["plugins"] = ()
    plain_defaults = CampaignSettings()
    for key in _STRATEGY_AND_ITS_NEEDS:
        defaults[key] = getattr(plain_defaults, key)
    return defaults


def _sources_and_changes(settings: AssessmentSettings | ScorecardSettings) -> dict[str, Any]:
    """The model, the data, and whatever else differs from the defaults."""
    defaults = dict(type(settings)())
    changes = {key: value for key, value in settings if value != defaults[key]}
    return {"model": settings.model, "data": settings.data, **changes}


def model_and_data_flags(settings: AssessmentSettings | ScorecardSettings) -> list[str]:
    """The flags that name the same model and data to another command."""
    values = _sources_and_changes(settings)
    return as_flags({key: value for key, value in values.items() if key in settings.model_and_data})


def _study_arguments(settings: StudySettings) -> list[str]:
    defaults = dict(StudySettings.build({"strategies": settings.strategies, "criteria": settings.criteria}))
    defaults["plugins"] = ()
    return as_flags({key: value for key, value in settings if key in _STUDY_GRID or value != defaults[key]})


def as_flags(values: Mapping[str, Any]) -> list[str]:
    """The words that give these settings on a command line. A setting that is true or false is a bare flag."""
    words = []
    for key, value in values.items():
        flag = _FLAGS.get(key, "--" + key.replace("_", "-"))
        if isinstance(value, bool):
            if value:
                words.append(flag)
            continue
        for text in _spellings(value):
            words += [flag, text]
    return words


def _spellings(value: Any) -> list[str]:
    """The text for each time that a setting's flag is given. An empty list is spelt `none`."""
    if not isinstance(value, tuple):
        return [_spelling(value)]
    return [_spelling(item) for item in value] or ["none"]


def _spelling(value: Any) -> str:
    return value.spelling if isinstance(value, Component) else spell(value)
