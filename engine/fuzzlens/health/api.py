"""The health check in Python."""

from typing import Unpack

from fuzzlens.campaign.api import NeuronKeywords
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.health.results import Health
from fuzzlens.loading.keywords import RefereeKeywords
from fuzzlens.loading.objects import ImagesLike, LabelsLike, ModelLike, split_inputs
from fuzzlens.progress import progress_bar


class CheckKeywords(NeuronKeywords, RefereeKeywords, total=False):
    profile_data: ImagesLike


def check(model: ModelLike, images: ImagesLike, labels: LabelsLike = None, **options: Unpack[CheckKeywords]) -> Health:
    """Whether a model is fit to fuzz on these images, as `fuzzlens check` reports it.

    Example:
        >>> import fuzzlens
        >>> health = fuzzlens.check("lenet5", "mnist:test")
        >>> health.fault, health.accuracy > 0.95
        (None, True)
    """
    from fuzzlens.health.examination import check_health

    given, objects = split_inputs(labels, model=model, data=images, **options)
    with progress_bar() as bar:
        return check_health(CampaignSettings.build(given), objects, bar)
