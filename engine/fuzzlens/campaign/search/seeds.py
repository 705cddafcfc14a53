"""Drawing a campaign's seeds from its data."""

import math

import numpy as np

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.errors import DataError, SettingsError
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.models.outputs import TOP_CLASSES, as_tops, likeliest_classes
from fuzzlens.models.pixels import to_device
from fuzzlens.records import Seed

MAX_SEED_BYTES = 2**29


def draw_seeds(tested: ModelUnderTest, settings: CampaignSettings, *, is_resumed: bool = False) -> list[Seed]:
    """A random sample of the data, in the data's order. A new run's model must get at least one of them right."""
    data = tested.data
    shuffled = np.random.default_rng(settings.random_seed).permutation(tested.held_out_rows)
    ids = np.sort(shuffled[: settings.seeds])
    limit = MAX_SEED_BYTES // math.prod(data.shape)
    if len(ids) > limit:
        raise SettingsError(
            f"{len(ids):,} seeds of this size take more than the limit of 512 MB. Draw at most {limit:,}."
        )

    seeds = _read_seeds(tested, ids)
    if not is_resumed and not any(seed.is_usable for seed in seeds):
        raise DataError(
            f"There is no usable seed: {tested.model.network.name} already misclassifies all {len(ids)} images drawn "
            f"from {data.name}. `fuzzlens check` looks for the cause; or draw more seeds."
        )
    return seeds


def _read_seeds(tested: ModelUnderTest, ids: np.ndarray) -> list[Seed]:
    """The images at these places in the data, with the model's answers. Without labels, its answers stand in."""
    images = tested.data.images[ids]
    # The logits of all of them can take gigabytes. So can the gaps that small results of each batch would leave in the
    # heap, which is why the results go into arrays that are made beforehand.
    shape = (len(ids), min(TOP_CLASSES, tested.model.classes))
    classes = np.empty(shape, np.int64)
    probabilities = np.empty(shape, np.float32)
    for start in range(0, len(ids), tested.batch_size):
        rows = slice(start, start + tested.batch_size)
        logits = tested.model.read(to_device(images[rows], tested.model.device)).logits
        classes[rows], probabilities[rows] = likeliest_classes(logits)

    predictions = classes[:, 0].tolist()
    confidences = probabilities[:, 0].tolist()
    labels = predictions if tested.data.labels is None else tested.data.labels[ids].tolist()
    tops = as_tops(classes, probabilities)
    return [
        Seed(
            id=seed_id,
            label=labels[row],
            prediction=predictions[row],
            confidence=confidences[row],
            image=images[row],
            top=tops[row],
        )
        for row, seed_id in enumerate(ids.tolist())
    ]
