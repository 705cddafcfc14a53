"""The health check of an assessment, and the audit, the scorecard and the survey that follow from it."""

from typing import Any

import numpy as np

from fuzzlens.assessments.settings import AssessmentSettings
from fuzzlens.assessments.store import AssessmentSetup
from fuzzlens.audits.settings import AuditSettings
from fuzzlens.campaign.presets import survey_of
from fuzzlens.campaign.settings import CampaignSettings, override
from fuzzlens.errors import SettingsError
from fuzzlens.health.results import Health
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.settings.data_options import read_mapping
from fuzzlens.sweep.settings import SEVERITIES
from fuzzlens.text import normalise_name

_SCORECARD_SECONDS = 180
_FEWEST_IMAGES = 100  # with fewer, the intervals seldom tell two conditions apart
_MOST_IMAGES = 1000
_READINGS_PER_IMAGE = 1 + len(ScorecardSettings.default_of("conditions")) * len(SEVERITIES)


def setup_from(health: Health, settings: AssessmentSettings) -> AssessmentSetup:
    """Raises for a fault that would keep the scorecard or the survey from starting."""
    if health.fault:
        raise SettingsError(health.fault.detail, "The health check (`fuzzlens check`) shows more.")
    affordable_images = health.speed * _SCORECARD_SECONDS / _READINGS_PER_IMAGE
    available = health.usable_images
    return AssessmentSetup(
        checks=health.checks,
        warnings=health.notes,
        corrections=_corrections(health, settings),
        is_labelled=health.accuracy is not None,
        can_be_trained=health.gradients and health.neurons > 0,
        can_learn_referee=health.can_learn_referee,
        all_images=available,
        images=settings.images or min(available, int(np.clip(affordable_images, _FEWEST_IMAGES, _MOST_IMAGES))),
        seeds=health.seeds_for(settings.seconds),
        has_audit=True,
    )


def _corrections(health: Health, settings: AssessmentSettings) -> dict[str, Any]:
    corrections = health.corrections
    if "mapping" in corrections:
        mapping = read_mapping((*settings.mapping, *corrections["mapping"]))
        by_label = {normalise_name(label): f"{label}={target}" for label, target in mapping.items()}
        corrections["mapping"] = list(by_label.values())
    return corrections


def survey_to_check(settings: AssessmentSettings) -> CampaignSettings:
    """The survey as far as it is known before the health check, which says whether it could start."""
    return CampaignSettings.like(settings, random_seed=settings.random_seed, **settings.hardware)


def audit_settings(settings: AssessmentSettings, setup: AssessmentSetup) -> AuditSettings:
    shared = {"train_data": settings.train_data, **settings.hardware, "random_seed": settings.random_seed}
    is_unlearnable = settings.learns_referee and not setup.can_learn_referee
    values = override(settings.model_and_data, {"referee": "auto"}) if is_unlearnable else settings.model_and_data
    return AuditSettings.build({key: value for key, value in values.items() if AuditSettings.takes(key)} | shared)


def scorecard_settings(settings: AssessmentSettings, setup: AssessmentSetup) -> ScorecardSettings:
    shared = {**settings.hardware, "random_seed": settings.random_seed}
    return ScorecardSettings.like(settings, images=setup.images, focus=True, **shared)


def survey_settings(settings: AssessmentSettings, setup: AssessmentSetup) -> CampaignSettings:
    shared = {**settings.hardware, "random_seed": settings.random_seed, "seeds": setup.seeds}
    return survey_of(settings, can_learn_referee=setup.can_learn_referee, seconds=settings.seconds, **shared)
