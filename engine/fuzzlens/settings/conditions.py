"""Conditions: changes that happen to real pictures, each with one severity from 0 to 5."""

import numpy as np

from fuzzlens.errors import SettingsError
from fuzzlens.settings.base import unknown
from fuzzlens.settings.ladders import MAX_SEVERITY, ImageShape
from fuzzlens.settings.mutators import MutatorSettings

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
    """The settings class of a condition, a graded warp, or a user's mutator that has a `severity` parameter."""
    graded = {key: member for key, member in MutatorSettings.members.items() if member.has_severity()}
    if name not in graded:
        raise SettingsError(unknown("condition", name, graded))
    return graded[name]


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
