"""Whether the gaps are the kind of image that was left out: `python -m benchmarks.gaps SCENES`.

SCENES has `train` and `val` folders of photographs, with a folder for each class. ResNet-18 is downloaded. Each
criterion ranks the training images by how many cells each would add to those of the test images.
"""

import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage.activation import scale_layer, top_k
from fuzzlens.coverage.gaps import find_gaps, searched_columns
from fuzzlens.data import load_data
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.neurons import spans
from fuzzlens.records import Layer

IMAGES = 2000  # of each set, at most
KIND_SHARE = 0.07  # of the images, that are the darkest, the boldest and so on
NULL_RUNS = 20
FIRST = 10


@dataclass(frozen=True)
class Pool:
    """The neurons of some training images and, after them, of some test images, with each kind's members."""

    name: str
    layers: list[Layer]
    neurons: Tensor
    is_test: np.ndarray
    kinds: dict[str, np.ndarray]


def pool(name: str, spec: ModelSpec, sources: tuple[str, str]) -> Pool:
    images = []
    labels = []
    for source in sources:
        model, data = spec.open_with_data(load_data(source), torch.device("cpu"))
        data = data.subset(np.random.default_rng(1).permutation(len(data))[:IMAGES])
        assert data.labels is not None
        images.append(data.images[:])
        labels.append(data.labels)
    pooled = np.concatenate(images)
    neurons = torch.cat([reading.neurons for reading in model.read_all(pooled, 64)])
    is_test = np.arange(len(pooled)) >= len(images[0])
    return Pool(name, model.layers, neurons, is_test, _kinds(pooled, np.concatenate(labels)))


def _kinds(images: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    def most(values: np.ndarray) -> np.ndarray:
        return values >= np.quantile(values, 1 - KIND_SHARE)

    grey = images.mean(3, dtype=np.float32)
    light = grey.mean((1, 2))
    kinds = {f"class {label}": labels == label for label in (1, 4)}
    kinds["the lighter half of class 3"] = (labels == 3) & (light > np.median(light[labels == 3]))
    if images.shape[3] == 1:
        slant = _slant(grey)
        return kinds | {"bold": most(light), "thin": most(-light), "upright": most(slant), "slanted": most(-slant)}
    warmth = images[..., 0].mean((1, 2)) - images[..., 2].mean((1, 2))
    return kinds | {
        "dark": most(-light),
        "bright": most(light),
        "flat": most(-grey.std((1, 2))),
        "colourless": most(-np.ptp(images, axis=3).mean((1, 2))),
        "warm": most(warmth),
        "blue": most(-warmth),
    }


def _slant(grey: np.ndarray) -> np.ndarray:
    """How far the ink moves to the right for each pixel down."""
    ink = grey / grey.sum((1, 2), keepdims=True)
    y, x = (axis - (ink * axis).sum((1, 2), keepdims=True) for axis in np.indices(grey.shape[1:]))
    return (ink * x * y).sum((1, 2)) / (ink * y * y).sum((1, 2))


def gap_rows(images: Pool, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    columns = searched_columns(images.layers)
    of_train, of_test = ({name: images.neurons[rows][:, at] for name, at in columns.items()} for rows in (train, test))
    return train[[row for gap in find_gaps(of_train, of_test) for row in gap.rows[:FIRST]]]


def cells_added(images: Pool, train: np.ndarray, test: np.ndarray) -> Iterator[tuple[str, Tensor]]:
    """For each criterion, how many cells each training image would add. It never adds any to NBC or SNAC."""
    values = images.neurons
    low, high = values[train].aminmax(dim=0)
    for k in (10, 1000):
        sections = ((values - low) / (high - low).clamp_min(1e-9) * k).floor().clamp(-1, k).long() + 1
        sections[train] = sections[train].clamp_max(k)  # the high bound lies in the last section
        covered = torch.zeros((k + 2, values.shape[1]), dtype=torch.bool).scatter_(0, sections[test], True)
        yield f"kmnc:{k}", (~covered.gather(0, sections[train])).sum(1)
    by_layer = [values[:, span] for span in spans(images.layers)]
    is_on = torch.cat([scale_layer(layer) > 0.75 for layer in by_layer], 1)
    is_top = torch.cat([torch.zeros_like(layer).scatter_(1, top_k(layer, 3), 1) > 0 for layer in by_layer], 1)
    for name, hits in (("nc:0.75", is_on), ("tknc:3", is_top)):
        yield name, (hits[train] & ~hits[test].any(0)).sum(1)


def measure(images: Pool, found: dict[str, list[float]]) -> None:
    train = np.flatnonzero(~images.is_test)
    for kind, is_of_kind in images.kinds.items():
        test = np.flatnonzero(images.is_test & ~is_of_kind)
        hits = {"gaps": float(is_of_kind[gap_rows(images, train, test)[:FIRST]].sum())}
        for name, added in cells_added(images, train, test):
            # The training images are in a random order, which settles ties.
            hits[name] = float(is_of_kind[train[added.argsort(descending=True, stable=True)[:FIRST]]].sum())
        hits["chance"] = FIRST * float(is_of_kind[train].mean())
        for name, count in hits.items():
            found[name].append(count)
        print(f"{images.name}, {kind}:", *(f"{name} {count:.0f}" for name, count in hits.items()), flush=True)


def false_alarms(images: Pool) -> None:
    """Both with the pool divided at random, and with samples of the real training and test images."""
    rng = np.random.default_rng(0)
    at_random = 0
    as_published = 0
    for _ in range(NULL_RUNS):
        rows = rng.permutation(len(images.is_test))
        at_random += len(gap_rows(images, rows[~images.is_test], rows[images.is_test])) > 0
        half = rows[: len(rows) // 2]
        as_published += len(gap_rows(images, half[~images.is_test[half]], half[images.is_test[half]])) > 0
    print(f"{images.name}, nothing left out: gaps in {at_random} of {NULL_RUNS} random divisions,", end=" ")
    print(f"and in {as_published} of {NULL_RUNS} samples of its own two sets", flush=True)


if __name__ == "__main__":
    scenes = sys.argv[1]
    resnet = ModelSpec("timm:resnet18.a1_in1k", {"size": "128"}, convention="weighted")
    found: dict[str, list[float]] = defaultdict(list)
    for arguments in (
        ("digits", ModelSpec("lenet4", convention="weighted"), ("mnist:train", "mnist:test")),
        ("CIFAR-10", ModelSpec("cifar10-cnn", convention="weighted"), ("cifar10:train", "cifar10:test")),
        ("scenes", resnet, (f"{scenes}/train", f"{scenes}/val")),
    ):
        images = pool(*arguments)
        measure(images, found)
        false_alarms(images)
    for name, counts in found.items():
        print(f"{name}: {statistics.mean(counts):.1f} of the first {FIRST}, over {len(counts)} cases")
