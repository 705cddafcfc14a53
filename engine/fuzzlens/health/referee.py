"""The referee's part of a health check."""

from dataclasses import dataclass, field, replace

from fuzzlens.campaign.search import referees
from fuzzlens.campaign.search.referee_data import TooFewImagesError, data_to_learn_from
from fuzzlens.campaign.search.referees import AnyReferee, UselessRefereeError
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.health import checks
from fuzzlens.health.results import RefereeSummary
from fuzzlens.health.sample import Sample
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.loading.second_models import model_facts, open_referee
from fuzzlens.messages import Message
from fuzzlens.models.backbone import BackboneUnreachableError, is_on_disk
from fuzzlens.progress import ProgressCallback
from fuzzlens.records import Check, Fact


@dataclass(frozen=True)
class RefereeReport:
    """The referee's line, the facts about it, and its figures. With no referee, all are empty."""

    check: Check | None = None
    facts: list[Fact] = field(default_factory=list)
    summary: RefereeSummary | None = None


def examine_referee(
    sample: Sample,
    settings: CampaignSettings,
    supplied: InMemoryInputs,
    on_progress: ProgressCallback,
    *,
    may_learn: bool,
) -> RefereeReport:
    tested = sample.tested
    has_classes = not sample.unmatched and not sample.leaves_out_all
    if has_classes:
        tested = replace(tested, data=tested.labelled(tested.data))
    if settings.learns_referee:
        if not has_classes:
            return _not_learnt("It can be learnt once every label has a class.", RefereeSummary("impossible"))
        return _examine_learnt(settings, tested, supplied, on_progress, may_learn=may_learn)

    model = open_referee(settings, tested, supplied.referee)
    if model is None:
        return RefereeReport()
    facts = model_facts("Referee", model, "checks whether an image still shows its label")
    if has_classes:
        referee, facts = referees.calibrated(model, settings, tested, supplied)
        if referee.calibrated:
            return _report(referee, facts, tested)
    check = checks.check_referee(sample, model, settings.referee_confidence)
    return RefereeReport(check, facts, RefereeSummary("ready"))


def _examine_learnt(
    settings: CampaignSettings,
    tested: ModelUnderTest,
    supplied: InMemoryInputs,
    on_progress: ProgressCallback,
    *,
    may_learn: bool,
) -> RefereeReport:
    try:
        images = data_to_learn_from(settings, tested, supplied).images
        if not may_learn and not referees.is_learnt_already(settings, images):
            needs_download = not is_on_disk(settings.backbone_source)
            return RefereeReport(summary=RefereeSummary("unlearnt", len(images), needs_download=needs_download))
        referee, facts = referees.learn(settings, tested, supplied, on_progress)
    except (TooFewImagesError, UselessRefereeError) as error:
        return _not_learnt(error.message, RefereeSummary("impossible"))
    except BackboneUnreachableError as error:
        summary = RefereeSummary("unreachable", len(images), needs_download=True)
        return _not_learnt(Message(error.message, "A campaign can go on unchecked, and be judged later."), summary)
    return _report(referee, facts, tested)


def _not_learnt(reason: str, summary: RefereeSummary) -> RefereeReport:
    return RefereeReport(Check("Referee", "warning", "Not learnt", reason), summary=summary)


def _report(referee: AnyReferee, facts: list[Fact], tested: ModelUnderTest) -> RefereeReport:
    calibration = referee.calibration
    unjudged = [number for number in referees.classes_in(tested) if number in calibration.unjudged]
    summary = RefereeSummary(
        state="ready",
        images=calibration.images,
        accuracy=calibration.accuracy,
        confirms=dict(zip(referees.class_names(calibration.shares, tested), calibration.shares.values(), strict=True)),
        unjudged=referees.class_names(unjudged, tested),
    )
    return RefereeReport(checks.check_calibrated_referee(referee, tested), facts, summary)
