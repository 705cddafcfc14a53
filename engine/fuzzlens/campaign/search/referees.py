"""Making a campaign's referee ready, whether it is a trained model or is learnt here, with the account of it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
import torch

from fuzzlens.campaign.search.referee_data import data_to_calibrate_on, data_to_learn_from
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.data import ImageSet
from fuzzlens.errors import DataError
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.loading.second_models import model_facts
from fuzzlens.messages import Fix, Message
from fuzzlens.models import Classifier, Network
from fuzzlens.models.backbone import Backbone, identity_of, is_on_disk
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.pixels import to_device
from fuzzlens.oracle import Referee
from fuzzlens.oracle.learnt import LearntReferee, cache_path
from fuzzlens.oracle.referee import LEAST_PER_CLASS, Calibration, calibrate
from fuzzlens.progress import ProgressCallback
from fuzzlens.records import USELESS_REFEREE, Fact
from fuzzlens.runs import control
from fuzzlens.settings import bundled
from fuzzlens.settings.model_options import read_size
from fuzzlens.text import distinct, join_truncated, plural, printable

REFEREE_TOPICS = ("Referee", "Referee data", "Calibration")
NO_REFEREE = Fact("Referee", "None, so nothing checks that an image still shows its label.")


AnyReferee: TypeAlias = Referee | LearntReferee

_CPU = torch.device("cpu")
_IMAGES_TO_TRY_ON = 16
_NAMED_CLASSES = 10


class UselessRefereeError(DataError):
    """A referee was learnt, and can judge none of the data's classes."""


def calibrated(
    model: Classifier, settings: CampaignSettings, tested: ModelUnderTest, supplied: InMemoryInputs
) -> tuple[Referee, list[Fact]]:
    """A trained model as a referee that is calibrated on a sample, and the facts about it."""
    referee = Referee(model, settings.referee_confidence)
    purpose = f"confirms a finding if it is {referee.confidence:.0%} sure of the image's label"
    facts = model_facts("Referee", model, purpose)
    data = data_to_calibrate_on(settings, tested, supplied)
    if data is None:
        return referee, [*facts, _why_not_calibrated(tested.data)]

    probabilities, labels = _answers(referee, data.images, tested.batch_size)
    calibration = calibrate(probabilities, labels, referee.confidence, is_learnt=False)
    # A small sample can wrong a class by chance, so none is given up without a look at more of its images.
    if more := data.more_of(calibration.unjudged):
        more_probabilities, more_labels = _answers(referee, more, tested.batch_size)
        probabilities = np.concatenate([probabilities, more_probabilities])
        labels = np.concatenate([labels, more_labels])
        calibration = calibrate(probabilities, labels, referee.confidence, is_learnt=False)
    facts += [*data.facts, *_calibration_facts(calibration, data.images, tested, is_learnt=False)]
    return replace(referee, calibrated=calibration), facts


def _answers(referee: Referee, data: ImageSet, batch_size: int) -> tuple[np.ndarray, np.ndarray]:
    """The referee's `[N, classes]` probabilities for labelled images, and their labels."""
    assert data.labels is not None
    batches = (data.images[start : start + batch_size] for start in range(0, len(data), batch_size))
    probabilities = torch.cat([referee.probabilities(to_device(batch, _CPU)) for batch in batches])
    return probabilities.cpu().numpy(), data.labels


def learn(
    settings: CampaignSettings, tested: ModelUnderTest, supplied: InMemoryInputs, on_progress: ProgressCallback
) -> tuple[LearntReferee, list[Fact]]:
    """A referee that is learnt from the labelled images that the settings name, and the facts about it.

    The backbone is downloaded if need be.
    """
    data = data_to_learn_from(settings, tested, supplied)
    sample = data.images
    verb = "Loading" if is_on_disk(settings.backbone_source) else "Downloading"
    on_progress(f"{verb} the referee's backbone", 0)
    backbone = open_backbone(settings, tested.model.device)
    on_share = partial(on_progress, f"Learning the referee from {plural(len(sample), 'image')}")
    referee = LearntReferee.learn(backbone, sample, tested.model.classes, settings.referee_confidence, on_share)
    if set(classes_in(tested)) <= referee.calibration.unjudged:
        raise UselessRefereeError(
            f"The referee that was learnt from {sample.name} can judge none of the data's classes. Its accuracy on "
            f"held-out images is {referee.calibration.accuracy:.0%}.",
            Fix("give it other images", "referee_data"),
            Fix("more of them", "referee_images"),
            Fix("a lower confidence", "referee_confidence"),
            Fix("a backbone that suits them", "referee_backbone"),
        )

    height, width = backbone.size
    text = (
        f"Learnt from {plural(len(sample), 'image')} of {sample.name}, on the backbone {backbone.name} at "
        f"{height}×{width}. It is cross-fitted, so it never judges a finding by what it learnt from the finding's "
        f"seed. It confirms a finding if it is {settings.referee_confidence:.0%} sure of the image's label."
    )
    facts = [Fact("Referee", printable(text)), *data.facts]
    facts += _calibration_facts(referee.calibration, sample, tested, is_learnt=True)
    if sample.name != tested.data.name and not _recognises_the_data(referee, tested):
        facts.append(Fact("Referee", USELESS_REFEREE, doubtful=True))
    return referee, facts


def is_learnt_already(settings: CampaignSettings, sample: ImageSet) -> bool:
    """Whether learning from `sample` would take only seconds, because the backbone and the features are on the disk."""
    if not is_on_disk(settings.backbone_source):
        return False
    return cache_path(identity_of(settings.backbone_source, _size(settings)), settings.precision, sample).exists()


def _size(settings: CampaignSettings) -> tuple[int, int] | None:
    return read_size(settings.referee_size) if settings.referee_size else None


def open_backbone(settings: CampaignSettings, device: torch.device) -> Backbone:
    return Backbone(settings.backbone_source, device, _size(settings), settings.precision)


def reopen(store: CampaignStore, device: torch.device, given: Network | None = None) -> AnyReferee:
    """A stored run's referee, with the calibration that the run stored. It needs none of the run's data."""
    settings = store.settings
    setup = store.require_setup()
    calibration = Calibration.from_plain(setup.calibration) if setup.calibration else None
    referee: AnyReferee
    if settings.learns_referee:
        assert calibration is not None
        backbone = open_backbone(settings, device)
        referee = LearntReferee.from_arrays(backbone, store.constants("referee"), setup.classes, calibration)
    else:
        spec = ModelSpec.of_referee(settings, given)
        assert spec is not None
        sample = next(store.findings.select(limit=1)).image[None]
        model = spec.as_read_in(setup, "referee").open(sample, device)
        referee = Referee(model, settings.referee_confidence, calibration)
    if setup.judged_later and referee.digest != setup.hashes["referee"]:
        raise control.changed(store, "referee's backbone" if settings.learns_referee else "referee")
    return referee


def classes_in(tested: ModelUnderTest) -> list[int]:
    """The classes that the data has images of, or all classes if it has no labels."""
    if tested.data.labels is None:
        return list(range(tested.model.classes))
    return np.unique(tested.data.labels).tolist()


def class_names(classes: Iterable[int], tested: ModelUnderTest) -> list[str]:
    names = distinct(tested.data.class_names)
    return [names[number] if names else f"class {number}" for number in classes]


def named(classes: Iterable[int], tested: ModelUnderTest) -> str:
    """The names of the first few of these classes, and a count of the rest."""
    return join_truncated(class_names(classes, tested), _NAMED_CLASSES)


def why_unjudged(calibration: Calibration, tested: ModelUnderTest) -> str:
    """Sentences that name the data's classes which the referee cannot judge. Empty if there are none."""
    unjudged = [number for number in classes_in(tested) if number in calibration.unjudged]
    weak = [number for number in unjudged if number in calibration.shares]
    scarce = [number for number in unjudged if number not in calibration.shares]
    sentences = []
    if weak:
        sentences.append(
            f"The referee cannot judge {named(weak, tested)}: it confirms under a quarter even of the unchanged images."
        )
    if scarce:
        sentences.append(
            f"The referee cannot judge {named(scarce, tested)}: it had fewer than {LEAST_PER_CLASS} images of each to "
            "learn from."
        )
    if unjudged:
        sentences.append(f"Findings of {'that class' if len(unjudged) == 1 else 'those classes'} stay unchecked.")
    return printable(" ".join(sentences))


def _calibration_facts(
    calibration: Calibration, sample: ImageSet, tested: ModelUnderTest, *, is_learnt: bool
) -> list[Fact]:
    """A learnt referee is cross-fitted. Nothing says which images any other was trained on."""
    images = plural(calibration.images, "held-out image" if is_learnt else "image")
    text = (
        f"The referee gets {calibration.accuracy:.1%} of {images} of {sample.name} right, and is calibrated on them "
        f"for {plural(len(calibration.shares), 'class')}."
    )
    is_profile_data = tested.profile_data is not None and tested.profile_data.name == sample.name
    if not is_learnt and (is_profile_data or bundled.held_out_data_for(sample.name)):
        text += " It may have been trained on them."
    if calibration.raised:
        text += f" It must be surer of {named(sorted(calibration.raised), tested)}, for which it takes other classes."
    settled = {*calibration.shares, *calibration.unjudged}
    if uncalibrated := [number for number in classes_in(tested) if number not in settled]:
        text += f" It is not calibrated for {named(uncalibrated, tested)}, for lack of images."
    facts = [Fact("Calibration", printable(text))]
    if unjudged := why_unjudged(calibration, tested):
        facts.append(Fact("Calibration", unjudged, doubtful=True))
    return facts


def _why_not_calibrated(data: ImageSet) -> Fact:
    if data.labels is None:
        reason = Message("the images have no labels.", Fix("give some that have", "referee_data"))
    else:
        reason = Message(
            f"that takes {LEAST_PER_CLASS} images of a class.",
            Fix("give more", "referee_data"),
            Fix("use more of them", "referee_images"),
        )
    return Fact("Calibration", Message("The referee is not calibrated for each class, because", reason))


def _recognises_the_data(referee: LearntReferee, tested: ModelUnderTest) -> bool:
    """Whether it gets most of a few images of the data right. It will not if it learnt other labels or another task."""
    data = tested.data
    if data.labels is None:
        return True
    rows = np.flatnonzero(~np.isin(data.labels, list(referee.calibration.unjudged)))
    rows = np.random.default_rng(0).permutation(rows)[:_IMAGES_TO_TRY_ON]
    labels = torch.tensor(data.labels[rows])
    predictions, _ = referee.opinion(to_device(data.images[rows], _CPU), labels)
    return bool((predictions == labels).float().mean() >= 0.5)
