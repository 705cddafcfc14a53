"""Drawing a campaign's seeds from its data."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from fuzzlens.campaign.settings import LEAST_TO_MEASURE, CampaignSettings
from fuzzlens.errors import DataError, SettingsError
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.models.outputs import TOP_CLASSES, as_tops, likeliest_classes
from fuzzlens.models.pixels import to_device
from fuzzlens.records import Seed

MAX_SEED_BYTES = 2**29
_LEAST_OF_AN_EVEN_SHARE = 0.25
_TRIES_PER_SEED = 50  # a class that the model gets right more rarely than once in so many may be left short
_READ_AT_ONCE = 8


def draw_seeds(tested: ModelUnderTest, settings: CampaignSettings, *, keeps_back: bool = False) -> list[Seed]:
    """A random sample of the data, in the data's order, in which every class has usable seeds if it can.

    With `keeps_back`, half of the images are left to measure weaknesses on, unless that would be too few anyway.
    """
    data = tested.data
    shuffled = np.random.default_rng(settings.random_seed).permutation(tested.held_out_rows)
    count = min(settings.seeds, len(shuffled))
    if keeps_back and len(shuffled) >= 2 * LEAST_TO_MEASURE:
        count = min(count, len(shuffled) // 2)
    limit = MAX_SEED_BYTES // math.prod(data.shape)
    if count > limit:
        raise SettingsError(f"{count:,} seeds of this size take more than the limit of 512 MB. Draw at most {limit:,}.")

    seeds = read_seeds(tested, np.sort(shuffled[:count]))
    if not any(seed.is_usable for seed in seeds):
        raise DataError(
            f"There is no usable seed: {tested.model.network.name} already misclassifies all {count} images drawn "
            f"from {data.name}. `fuzzlens check` looks for the cause; or draw more seeds."
        )
    return _with_every_class(tested, seeds, shuffled[count:])


def _with_every_class(tested: ModelUnderTest, seeds: list[Seed], spare_rows: np.ndarray) -> list[Seed]:
    """Give a class that has too few usable seeds more, in the place of seeds of the best supplied classes.

    Otherwise a rare class, or the very one that the model is worst at, would go untested and look healthy.
    """
    labels = tested.data.labels
    if labels is None:
        return seeds
    by_class: dict[int, list[Seed]] = {label: [] for label in np.unique(labels[tested.held_out_rows]).tolist()}
    for seed in seeds:
        if seed.is_usable:
            by_class[seed.label].append(seed)
    least = max(1, int(_LEAST_OF_AN_EVEN_SHARE * len(seeds) / len(by_class)))
    for label, own in by_class.items():
        rows = spare_rows[labels[spare_rows] == label][: _TRIES_PER_SEED * least] if len(own) < least else []
        for seed in _usable_among(tested, rows):
            richest = max(by_class.values(), key=len)
            if len(richest) <= least:
                break
            richest.pop()
            own.append(seed)
            if len(own) == least:
                break
        if all(len(others) <= least for others in by_class.values()):
            break
    wrong = [seed for seed in seeds if not seed.is_usable]
    return sorted(chain(wrong, *by_class.values()), key=lambda seed: seed.id)


def _usable_among(tested: ModelUnderTest, rows: Sequence[int] | np.ndarray) -> Iterator[Seed]:
    """It reads a few at a time, and only for as long as more are asked for."""
    for start in range(0, len(rows), _READ_AT_ONCE):
        yield from (
            seed for seed in read_seeds(tested, np.array(rows[start : start + _READ_AT_ONCE])) if seed.is_usable
        )


def read_seeds(tested: ModelUnderTest, ids: np.ndarray) -> list[Seed]:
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
