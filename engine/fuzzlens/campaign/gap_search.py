"""Reading a sample of the training images, to compare a test set with them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fuzzlens.campaign.gaps import GAP_IMAGES, ShownGap, TrainingComparison
from fuzzlens.campaign.search.inputs import open_tested
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.coverage import Tracker
from fuzzlens.coverage.gaps import Gap, find_gaps, searched_columns
from fuzzlens.data import ImageSet
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.progress import ProgressCallback
from fuzzlens.records import Measurement
from fuzzlens.settings.criteria import CriterionSettings, KmncSettings

_MOST_SEARCHED = 3000  # of each set
_LEAST_TRAINING_IMAGES = 1000
_PICTURE_SIDE = 128


def measure_and_compare(
    settings: CampaignSettings, on_progress: ProgressCallback
) -> tuple[Measurement, TrainingComparison | None]:
    """The coverage of all the data, and its comparison with the profile data."""
    settings.require_same_task()
    criteria = settings.criteria or settings.tracked
    objects = InMemoryInputs()
    tested = with_training_data(open_tested(settings, objects, criteria), settings, objects)
    measurement = replace(tested.measure(criteria, settings.layers, on_progress), tested=tested.facts)
    rows = np.arange(len(tested.data))
    return measurement, compare_with_training(tested, criteria, rows, len(rows), on_progress)


def with_training_data(tested: ModelUnderTest, settings: CampaignSettings, objects: InMemoryInputs) -> ModelUnderTest:
    """Profile data that was given is compared with, even if no criterion needs a profile."""
    if tested.profile_data is None and settings.profile_data:
        return tested.with_profile_data(settings.profile_data, settings, objects)
    return tested


def compare_with_training(
    tested: ModelUnderTest,
    criteria: Sequence[CriterionSettings],
    test_rows: np.ndarray,
    counted: int,
    on_progress: ProgressCallback,
) -> TrainingComparison | None:
    """Compare these rows of the data with the profile data. None if there is none, or the model has no neurons.

    `counted` is how many images the test set's coverage rests on, and so how many the reference gets.
    """
    train = tested.profile_data
    if train is None or not tested.model.layers:
        return None
    rng = np.random.default_rng(0)
    test_rows = rng.permutation(test_rows)[:_MOST_SEARCHED]
    # Beside many more training images than test images, even a large group could be empty by chance.
    searched = min(len(train), _MOST_SEARCHED, max(_LEAST_TRAINING_IMAGES, 2 * len(test_rows)))
    reference_images = min(len(train), counted)
    train_rows = rng.permutation(len(train))[: max(searched, reference_images)]

    fair = list(filter(_has_reference, criteria))
    needs_profile = any(criterion.needs_profile for criterion in fair)
    tracker = Tracker(fair, (tested if needs_profile else replace(tested, profile_data=None)).space(on_progress))
    of_train = _read(tested, train.subset(train_rows), searched, on_progress, tracker, reference_images)
    of_test = _read(tested, tested.data.subset(test_rows), len(test_rows), on_progress)
    gaps = [_shown(gap, train, train_rows) for gap in find_gaps(of_train, of_test)]
    return TrainingComparison(tracker.compute(), reference_images, (searched, len(test_rows)), gaps)


def _has_reference(criterion: CriterionSettings) -> bool:
    """Training images never leave their own range, and are no surprise to themselves."""
    return not criterion.needs_parents and (not criterion.needs_profile or isinstance(criterion, KmncSettings))


def _read(
    tested: ModelUnderTest,
    data: ImageSet,
    kept: int,
    on_progress: ProgressCallback,
    tracker: Tracker | None = None,
    tracked: int = 0,
) -> dict[str, Tensor]:
    """The searched neurons of the first `kept` images, by layer. The first `tracked` are added to the tracker."""
    columns = searched_columns(tested.model.layers)
    values = {name: torch.empty(kept, len(indices)) for name, indices in columns.items()}
    start = 0
    for reading in tested.model.read_all(data.images, tested.batch_size):
        if tracker and start < tracked:
            counted = reading.first(tracked - start)
            tracker.update(counted, counted.finite)
        if start < kept:
            neurons = reading.neurons[: kept - start].cpu()
            for name, indices in columns.items():
                values[name][start : start + len(neurons)] = neurons[:, indices]
        start += len(reading.logits)
        on_progress("Looking for gaps", start / len(data))
    return values


def _shown(gap: Gap, train: ImageSet, train_rows: np.ndarray) -> ShownGap:
    rows = train_rows[gap.rows[:GAP_IMAGES]]
    names = [f"row {row}" for row in rows] if train.files is None else list(map(str, train.files[rows]))
    pictures = np.stack([_thumbnail(image) for image in train.images[rows]])
    return ShownGap(gap.layer, gap.size, gap.test_images, gap.expected, gap.score, rows.tolist(), names, pictures)


def _thumbnail(image: np.ndarray) -> np.ndarray:
    picture = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    return np.atleast_3d(np.asarray(picture))
