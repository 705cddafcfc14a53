"""Conditions: changes that happen to real pictures, each with one severity from 0 to 5."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from pydantic import ValidationInfo, field_validator

from fuzzlens.errors import SettingsError
from fuzzlens.settings.base import unknown
from fuzzlens.settings.components import Component
from fuzzlens.settings.ladders import MAX_SEVERITY, ImageShape
from fuzzlens.settings.mutators import FunctionSettings, MutatorSettings, member_for
from fuzzlens.settings.plugins import with_file
from fuzzlens.settings.run import RunSettings

# AlexNet's error on ImageNet-C under each, over the five severities. mCE is the mean of a model's errors over these.
COMMON_CORRUPTIONS = {
    "gaussian_noise": 0.886,
    "shot_noise": 0.894,
    "impulse_noise": 0.923,
    "defocus_blur": 0.820,
    "glass_blur": 0.826,
    "motion_blur": 0.786,
    "zoom_blur": 0.798,
    "snow": 0.867,
    "frost": 0.827,
    "fog": 0.819,
    "glare": 0.565,
    "low_contrast": 0.853,
    "elastic_transform": 0.646,
    "pixelate": 0.718,
    "jpeg_compression": 0.607,
}
CONDITIONS = (*COMMON_CORRUPTIONS, "low_light", "colour_cast", "shadow", "cutout")
GRADED_WARPS = ("translate", "rotate", "scale")  # the warps that a scorecard steps through by default
# Every condition and warp, up to severity 3. The order is part of a survey's random draws, so never change it.
SURVEY_MUTATORS = (
    *CONDITIONS,
    "translate:-0.085..0.085:-0.085..0.085",
    "rotate:-15..15",
    "scale:0.75..1.35:0.75..1.35",
    "shear:-0.24..0.24:-0.18..0.18",
)


def graded_mutator(name: str) -> type[MutatorSettings]:
    """The settings class of a condition, a graded warp, a user's function, or a class of theirs with a `severity`."""
    members = MutatorSettings.members.items()
    graded = {key: member for key, member in members if member.has_severity() or issubclass(member, FunctionSettings)}
    if name not in graded:
        raise SettingsError(unknown("condition", name, graded))
    return graded[name]


def condition_names(conditions: Any) -> tuple[str, ...]:
    """The name of each condition, once. Each is given as a name, as `file.py:name`, or as a function or a transform."""
    if isinstance(conditions, str) or callable(conditions) or not isinstance(conditions, Iterable):
        conditions = [conditions]
    members: dict[str, type[MutatorSettings]] = {}
    for condition in conditions:
        if callable(condition):
            condition = member_for(condition).name
        elif ".py" in with_file(str(condition)):
            condition = MutatorSettings.member_named(str(condition)).name
        member = graded_mutator(str(condition).strip().lower())
        if members.setdefault(member.name, member) is not member:
            raise SettingsError(
                f"Two conditions are called {member.name}. Rename one, or name it with fuzzlens.add_mutator."
            )
    return tuple(members)


def known_members(names: Iterable[str]) -> list[type[MutatorSettings]]:
    """The settings classes of those of the conditions that this process has."""
    return [MutatorSettings.members[name] for name in names if name in MutatorSettings.members]


def require_severities(severities: np.ndarray) -> None:
    is_in_range = (severities >= 0) & (severities <= MAX_SEVERITY)
    if not is_in_range.all():
        raise SettingsError(f"Cannot use severity {severities[~is_in_range][0]:g}. Give one from 0 to {MAX_SEVERITY}.")


def strength_text(name: str, severity: float, image_shape: ImageShape) -> str:
    """What a severity comes to on images of this height, width and channels, such as `σ = 0.18` or `15°`."""
    member = graded_mutator(name)
    require_severities(np.array([severity]))
    if severity == 0:
        return "no change"
    return member.strength_text(severity, image_shape)


def _is_none(conditions: Any) -> bool:
    given = conditions if isinstance(conditions, list | tuple) else [conditions]
    is_none = [isinstance(name, str) and name.strip().lower() == "none" for name in given]
    if any(is_none) and not all(is_none):
        raise SettingsError("The condition none stands for the clean images alone. Leave out either it or the others.")
    return any(is_none)


class NamesConditions(RunSettings):
    """The settings of a run that names its conditions, and gives them no parameters."""

    takes_none: ClassVar[bool] = False  # whether `none` stands for no condition

    conditions: tuple[str, ...] = ()

    @field_validator("conditions", mode="before")
    @classmethod
    def _read_conditions(cls, conditions: Any, info: ValidationInfo) -> Any:
        if info.context and info.context["stored"]:
            return conditions  # a run opens even if this process lacks one of them
        return () if cls.takes_none and _is_none(conditions) else condition_names(conditions)

    def components(self) -> list[type[Component]]:
        return list(known_members(self.conditions))

    @property
    def unknown_components(self) -> list[str]:
        return [f"condition {name}" for name in self.conditions if name not in MutatorSettings.members]
