"""Choosing the labelled images that a referee is learnt from or calibrated on."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.data import ImageSet, load_data, sources
from fuzzlens.data.folders import reframe
from fuzzlens.errors import DataError
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.messages import Fix, Message
from fuzzlens.oracle.referee import LEAST_PER_CLASS
from fuzzlens.records import Fact
from fuzzlens.settings import bundled
from fuzzlens.text import plural, printable

_IMAGES_TO_LEARN_FROM = 500
_PER_CLASS_TO_LEARN_FROM = 10  # where there are so many classes that this comes to more
_IMAGES_TO_CALIBRATE_ON = 256  # more would slow the start of every campaign
_PER_CLASS_TO_CALIBRATE_ON = 24
_PER_CLASS_FOR_A_SECOND_LOOK = 72
_ADVICE = Message(Fix("give labelled images", "referee_data"), Fix("another referee"), Fix("none", "referee", "none"))


class TooFewImagesError(DataError):
    """No referee can be learnt, because too few of the images have labels."""


@dataclass(frozen=True)
class RefereeData:
    """Some images with the model's class numbers for labels, and the account of where they came from.

    They are the `rows` of `source`.
    """

    source: ImageSet
    rows: np.ndarray
    facts: list[Fact]

    @cached_property
    def images(self) -> ImageSet:
        return self.source.subset(self.rows)

    def more_of(self, classes: Collection[int]) -> ImageSet | None:
        """Other images of these classes for a second look, or None if there are none."""
        labels = self.source.labels
        assert labels is not None
        rows = np.setdiff1d(np.flatnonzero(np.isin(labels, list(classes))), self.rows)
        if len(rows) == 0:
            return None
        count = min(_IMAGES_TO_CALIBRATE_ON, _PER_CLASS_FOR_A_SECOND_LOOK * len(classes))
        return self.source.subset(rows[_lowest(_ranks_within_classes(labels[rows]), count)])


def data_to_learn_from(settings: CampaignSettings, tested: ModelUnderTest, supplied: InMemoryInputs) -> RefereeData:
    """A sample of the referee data, or else of the profile data if that will do, or else of the data itself."""
    facts = []
    data = given_data(settings, tested, supplied)
    if data is None and (profile_source := _profile_source(settings)):
        try:
            data = _open(profile_source, supplied.profile_data, settings, tested)
            _require_enough(data)
        except DataError as error:
            data = None
            reason = " ".join(part for part in error.message.parts if isinstance(part, str))  # its fixes are not needed
            facts.append(Fact("Referee data", printable(f"The profile data is not used. {reason}")))
    if data is None:
        data = tested.data
    _require_enough(data)
    assert data.labels is not None

    ranks = _ranks_within_classes(data.labels)
    usual_count = max(_IMAGES_TO_LEARN_FROM, int(np.count_nonzero(ranks < _PER_CLASS_TO_LEARN_FROM)))
    rows = _lowest(ranks, settings.referee_images or usual_count)
    if _classes_with_enough(data.labels[rows]) < 2:
        raise TooFewImagesError(
            f"{plural(len(rows), 'image')} are too few to learn a referee from: it needs {LEAST_PER_CLASS} of each "
            "class.",
            Fix("use more", "referee_images"),
        )
    return RefereeData(data, rows, [*facts, *_doubts_about(data, tested)])


def data_to_calibrate_on(
    settings: CampaignSettings, tested: ModelUnderTest, supplied: InMemoryInputs
) -> RefereeData | None:
    """A sample of the referee data, or else of the data. None if it would hold too few images of every class.

    The profile data is never taken, because a referee has usually been trained on it.
    """
    data = given_data(settings, tested, supplied) or tested.data
    if data.labels is None:
        if settings.referee_data:
            raise TooFewImagesError(
                f"The referee data {data.name} has no labels. Give labelled images, or leave it out."
            )
        return None
    has_enough = np.bincount(data.labels)[data.labels] >= LEAST_PER_CLASS
    usual_count = min(_IMAGES_TO_CALIBRATE_ON, _PER_CLASS_TO_CALIBRATE_ON * _classes_with_enough(data.labels))
    count = min(settings.referee_images or usual_count, int(np.count_nonzero(has_enough)))
    ranks = np.where(has_enough, _ranks_within_classes(data.labels), len(data))
    rows = _lowest(ranks, count)
    if _classes_with_enough(data.labels[rows]) == 0:
        return None
    return RefereeData(data, rows, _doubts_about(data, tested))


def given_data(settings: CampaignSettings, tested: ModelUnderTest, supplied: InMemoryInputs) -> ImageSet | None:
    """All of the referee data, if the settings name any."""
    if settings.referee_data is None:
        return None
    try:
        return _open(settings.referee_data, supplied.referee_data, settings, tested)
    except DataError as error:
        raise DataError("Cannot use the referee data.", error.message) from None


def _profile_source(settings: CampaignSettings) -> str | None:
    """The profile data, unless it is only a bundled model's default, and so may not be of the same task as the data."""
    if settings.profile_data or settings.data in bundled.DATA:
        return settings.profile_source
    return None


def _open(source: str, in_memory: ImageSet | None, settings: CampaignSettings, tested: ModelUnderTest) -> ImageSet:
    if in_memory:
        return tested.labelled(in_memory)
    if source == settings.data:
        return tested.data
    options = sources.options_for_relative(source, settings.data, settings.read_options)
    return tested.labelled(reframe(load_data(source, options, purpose="profile"), tested.framing))


def _require_enough(data: ImageSet) -> None:
    if data.labels is None:
        raise TooFewImagesError(f"{data.name} has no labels, so no referee can be learnt from it.", _ADVICE)
    enough = _classes_with_enough(data.labels)
    if enough < 2:
        raise TooFewImagesError(
            f"{data.name} has too few images to learn a referee from. That takes {LEAST_PER_CLASS} images each of at "
            f"least 2 classes, and {'only one' if enough else 'none'} of its classes has so many.",
            _ADVICE,
        )


def _classes_with_enough(labels: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(labels) >= LEAST_PER_CLASS))


def _ranks_within_classes(labels: np.ndarray) -> np.ndarray:
    """Each image's place among those of its class, from 0, in a random order that is the same for every run."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    sorted_labels = labels[by_class]
    ranks = np.empty(len(labels), np.int64)
    ranks[by_class] = np.arange(len(labels)) - np.searchsorted(sorted_labels, sorted_labels)
    return ranks


def _lowest(ranks: np.ndarray, count: int) -> np.ndarray:
    """The `count` rows of the lowest ranks, which are as evenly spread over the classes as they can be."""
    return np.sort(np.argsort(ranks, kind="stable")[:count])


def _doubts_about(data: ImageSet, tested: ModelUnderTest) -> list[Fact]:
    if data is tested.data:
        return []  # they are in the account already
    notes = [note for note in data.notes if note not in tested.data.notes]
    if data.skipped:
        notes.append(f"{plural(len(data.skipped), 'file')} of {data.name} could not be read.")
    return [Fact("Referee data", printable(f"In the referee's images: {note}"), doubtful=True) for note in notes]
