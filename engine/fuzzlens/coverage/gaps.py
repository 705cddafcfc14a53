"""Gaps in a test set: groups of training images that lie, in some layer, where hardly any test image does.

Both sets are pooled, and neighbourhoods are formed without regard to which set an image is from. If the two were alike,
the test images would fall into them by chance alone. A neighbourhood is a gap if it has too few for that, by more than
the emptiest of all neighbourhoods has in 98 of 100 random divisions of the pool (Westfall and Young's method).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzlens.models.neurons import spans
from fuzzlens.records import Layer

MAX_GAPS = 5
_LAYERS = 8  # that are searched, evenly spaced
_NEURONS = 512  # of each
_CENTRES = 1000
_SIZES = (12, 16, 24, 32, 48, 64, 96, 128, 192)  # of neighbourhoods
_MOST_TEST_IMAGES = 0.15  # as a share of those expected; a place with more is only thinly tested
_DIVISIONS = 99
_FALSE_ALARMS = 0.02
_MOST_OVERLAP = 0.2  # of a gap's images with those of stronger gaps


@dataclass(frozen=True)
class Gap:
    """`size` training images that lie together in a layer.

    Attributes:
        rows: those of them that are in no stronger gap, the most typical first.
        test_images, expected: how many test images lie among them, and how many would if the sets were alike.
        score: −log10 of the chance of so few in one neighbourhood of this size.
    """

    layer: str
    size: int
    rows: list[int]
    test_images: int
    expected: float
    score: float


def searched_columns(layers: Sequence[Layer]) -> dict[str, Tensor]:
    """The neurons in which gaps are sought, by layer. There are few enough to keep for thousands of images."""
    columns = spans(layers)
    chosen = _spread(0, len(layers), _LAYERS).tolist()
    return {layers[index].name: _spread(columns[index].start, columns[index].stop, _NEURONS) for index in chosen}


def _spread(start: int, stop: int, most: int) -> Tensor:
    return torch.linspace(start, stop - 1, min(most, stop - start)).round().long()


def find_gaps(train: Mapping[str, Tensor], test: Mapping[str, Tensor]) -> list[Gap]:
    """The gaps, the surest first. Each mapping has `[images, neurons]` values by layer.

    Example:
        >>> values = torch.randn(600, 3, generator=torch.Generator().manual_seed(0))
        >>> train, test = values[:300], values[300:]
        >>> find_gaps({"fc": train}, {"fc": test})
        []
        >>> first, *_ = find_gaps({"fc": train}, {"fc": test[test[:, 0] < 1]})
        >>> bool(train[first.rows[:10], 0].min() > 1)
        True
    """
    train_count = len(next(iter(train.values())))
    count = train_count + len(next(iter(test.values())))
    sizes = [size for size in _SIZES if size <= count]
    if not sizes:
        return []
    generator = torch.Generator().manual_seed(0)
    shuffled = torch.randperm(count, generator=generator)  # or ties would all go to the training images
    # The first column marks the real test images, and each other those of a random division.
    is_test = (torch.arange(count) >= train_count).float()
    at_random = [is_test[torch.randperm(count, generator=generator)] for _ in range(_DIVISIONS)]
    divisions = torch.stack([is_test, *at_random], 1)
    table = _scores_by_count(sizes, count, count - train_count)

    searches = []
    by_chance = torch.zeros(_DIVISIONS)
    for name in train:
        pooled = torch.cat([train[name], test[name]]).nan_to_num(0, 0, 0)
        for places in _orders(pooled[shuffled], sizes[-1]):
            order = shuffled[places]
            scores = _scores(order, sizes, divisions, table)
            by_chance = by_chance.maximum(scores[..., 1:].amax((0, 1)))
            searches.append((name, order, scores[..., 0]))
    threshold = float(by_chance.topk(round(_FALSE_ALARMS * (_DIVISIONS + 1))).values[-1])

    candidates = [
        (float(scores[size, centre]), name, order[centre, : sizes[size]])
        for name, order, scores in searches
        for size, centre in (scores > threshold).nonzero().tolist()
    ]
    candidates.sort(key=lambda candidate: -candidate[0])
    return _different_gaps(candidates, train_count, test_share=1 - train_count / count)


def _orders(values: Tensor, most: int) -> list[Tensor]:
    """For each of the first images, `[centres, most]`: those nearest to it, and those furthest out in its direction.

    The first finds a kind that clusters, such as a class. The second finds an extreme, such as the darkest images,
    which lie far from each other.
    """
    standard = (values - values.mean(0)) / values.std(0).clamp_min(1e-6)
    along = standard[:_CENTRES] @ standard.T
    nearness = along - standard.square().sum(1) / 2
    return [nearness.topk(most).indices, along.topk(most).indices]


def _scores_by_count(sizes: list[int], images: int, test_images: int) -> Tensor:
    """The score of a neighbourhood of each size with each number of test images. It is 0 if there are too many."""
    from scipy.stats import hypergeom  # here, since every campaign would wait a second for it

    counts = np.arange(sizes[-1] + 1)
    rows = []
    for size in sizes:
        chance = hypergeom.pmf(counts, images, test_images, size).cumsum()
        is_few = (counts <= _MOST_TEST_IMAGES * size * test_images / images) & (chance > 0)
        rows.append(-np.log10(np.where(is_few, chance, 1)))
    return torch.tensor(np.array(rows), dtype=torch.float32)


def _scores(order: Tensor, sizes: list[int], divisions: Tensor, table: Tensor) -> Tensor:
    """`[sizes, centres, divisions]`"""
    counts = torch.zeros(len(order), divisions.shape[1])
    scores = []
    for row, (inner, outer) in enumerate(zip([0, *sizes], sizes, strict=False)):
        counts += F.embedding_bag(order[:, inner:outer].contiguous(), divisions, mode="sum")
        scores.append(table[row][counts.long()])
    return torch.stack(scores)


def _different_gaps(candidates: list[tuple[float, str, Tensor]], train_count: int, test_share: float) -> list[Gap]:
    gaps: list[Gap] = []
    taken: set[int] = set()
    for score, layer, members in candidates:
        rows = [row for row in members.tolist() if row < train_count]
        if len(taken.intersection(rows)) <= _MOST_OVERLAP * len(rows):
            own_rows = [row for row in rows if row not in taken]
            gaps.append(Gap(layer, len(rows), own_rows, len(members) - len(rows), test_share * len(members), score))
            taken.update(rows)
        if len(gaps) == MAX_GAPS:
            break
    return gaps
