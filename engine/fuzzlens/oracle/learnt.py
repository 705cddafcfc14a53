"""A referee that is learnt from labelled images: linear classifiers on a frozen, pretrained backbone."""

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor
from torch.nn import functional

from fuzzlens.data import ImageSet
from fuzzlens.models.backbone import Backbone
from fuzzlens.models.pixels import to_device
from fuzzlens.oracle import spoiling
from fuzzlens.oracle.calibration import LEAST_PER_CLASS, Calibration, calibrate
from fuzzlens.oracle.probe import FOLDS, Probes
from fuzzlens.oracle.referee import opinion_from
from fuzzlens.paths import home, write_whole
from fuzzlens.records import Arrays

_CPU = torch.device("cpu")
_MILD_COPIES = 72
_RUINED_COPIES = 48
_BATCH = 8
_THUMBNAIL_SIDE = 16
_CACHE_VERSION = 1  # raise it when the features, the thumbnails or the copies are made otherwise


@dataclass(frozen=True)
class LearntReferee:
    """A referee that never judges an image with a classifier that learnt from that image's seed.

    The images that it learnt from are split into folds, and it has a classifier that lacks each fold. A finding goes to
    the one that lacks the image most like its seed. That holds wherever the images came from, so a seed that is also in
    the training set, even at another size or as another file, is left out too.

    Attributes:
        known: int64 `[outputs − 1]`, the class of each output of the `probes`. The last output is for ruined images.
        classes: how many classes the model under test has.
        thumbnails: uint8 `[N, pixels]`, of the images that it learnt from.
        folds: int64 `[N]`, the fold of each of those.
    """

    backbone: Backbone
    probes: Probes
    known: Tensor
    classes: int
    thumbnails: Tensor
    folds: Tensor
    calibration: Calibration

    @classmethod
    def learn(
        cls, backbone: Backbone, data: ImageSet, classes: int, confidence: float, on_progress: Callable[[float], None]
    ) -> "LearntReferee":
        """Learn from all of `data`, whose labels are below `classes`. `on_progress` is told the share that is done."""
        assert data.labels is not None
        features, thumbnails = _read_with_cache(backbone, data, on_progress)
        known, outputs = torch.tensor(data.labels).unique(return_inverse=True)
        folds = _assign_folds(thumbnails, outputs)
        is_reliable = outputs.bincount()[outputs] >= LEAST_PER_CLASS

        # A copy is in the fold of its original, so no classifier that lacks an image has seen a copy of it.
        mild_rows, ruined_rows = _rows_to_copy(len(data))
        rows = torch.tensor([*range(len(data)), *mild_rows, *ruined_rows])
        targets = outputs[rows]
        targets[-len(ruined_rows) :] = len(known)
        probes = Probes.fit(features, targets, folds[rows], is_reliable[rows])

        referee = cls(backbone, probes, known, classes, thumbnails, folds, Calibration(confidence))
        held_out = referee._probabilities(features[: len(data)], folds)
        return replace(referee, calibration=calibrate(held_out.numpy(), data.labels, confidence, is_learnt=True))

    @property
    def name(self) -> str:
        return f"learnt on {self.backbone.name}"

    @property
    def digest(self) -> str:
        """A hash of the backbone, which is all of this referee that a run does not store."""
        return self.backbone.digest

    def opinion(self, images: Tensor, labels: Tensor, seeds: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Its own class for each uint8 image, and its probability of the expected label, on the CPU.

        `seeds` are the images that they were made from. By default, each image is its own.
        """
        folds = self.folds_of(images if seeds is None else seeds)
        return opinion_from(self._probabilities(self.backbone.features(images), folds), labels)

    def folds_of(self, seeds: Tensor) -> Tensor:
        """For each uint8 image, the fold of the image most like it among those that were learnt from."""
        known = self.thumbnails.int()
        nearest = [(known - thumbnail).square().sum(1).argmin() for thumbnail in _thumbnails(seeds.cpu())]
        return self.folds[torch.stack(nearest)]

    def _probabilities(self, features: Tensor, folds: Tensor) -> Tensor:
        """`[N, classes]`. What a row lacks of 1 is the probability that the image shows nothing."""
        probabilities = torch.zeros((len(features), self.classes))
        probabilities[:, self.known] = self.probes.logits(features, folds).softmax(1)[:, :-1].nan_to_num()
        return probabilities

    def arrays(self) -> Arrays:
        """All that was learnt, for a run to store."""
        tensors = {**vars(self.probes), "known": self.known, "thumbnails": self.thumbnails, "folds": self.folds}
        return {name: tensor.contiguous().numpy() for name, tensor in tensors.items()}

    @classmethod
    def from_arrays(cls, backbone: Backbone, arrays: Arrays, classes: int, calibration: Calibration) -> "LearntReferee":
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        probes = Probes(tensors.pop("weights"), tensors.pop("biases"))
        return cls(backbone, probes, classes=classes, calibration=calibration, **tensors)


def _thumbnails(images: Tensor) -> Tensor:
    """Small grey versions of uint8 `[batch, C, H, W]` images, as uint8 `[batch, pixels]`."""
    small = functional.adaptive_avg_pool2d(images.double(), _THUMBNAIL_SIDE).mean(1)
    return small.round().to(torch.uint8).flatten(1)


def _assign_folds(thumbnails: Tensor, outputs: Tensor) -> Tensor:
    """Each image's fold. A class's images are dealt out in turn, and images with the same thumbnail stay together."""
    _, first_rows, groups = np.unique(thumbnails.numpy(), axis=0, return_index=True, return_inverse=True)
    by_class = np.lexsort((first_rows, outputs.numpy()[first_rows]))
    fold_of_group = np.empty(len(first_rows), np.int64)
    fold_of_group[by_class] = np.arange(len(first_rows)) % FOLDS
    return torch.from_numpy(fold_of_group[groups.reshape(-1)])


def _rows_to_copy(count: int) -> tuple[list[int], list[int]]:
    """The images that get a mildly spoilt copy, and those that get a ruined one."""
    order = np.random.default_rng(0).permutation(count).tolist()
    return order[:_MILD_COPIES], order[-_RUINED_COPIES:]


def _images_and_copies(data: ImageSet) -> Iterator[Tensor]:
    """The uint8 `[C, H, W]` images, then the mildly spoilt copies, and then the ruined ones."""

    def image(row: int) -> Tensor:
        return to_device(data.images[row : row + 1], _CPU)[0]

    rng = np.random.default_rng(0)
    mild_rows, ruined_rows = _rows_to_copy(len(data))
    yield from map(image, range(len(data)))
    yield from (spoiling.mildly_spoilt(image(row), rng) for row in mild_rows)
    yield from (spoiling.ruined(image(row), rng) for row in ruined_rows)


def _read(backbone: Backbone, data: ImageSet, on_progress: Callable[[float], None]) -> tuple[Tensor, Tensor]:
    """The features of `_images_and_copies`, and the thumbnails of the images alone."""
    total = len(data) + sum(map(len, _rows_to_copy(len(data))))
    images = _images_and_copies(data)
    features = []
    thumbnails = []
    for start in range(0, total, _BATCH):
        on_progress(start / total)
        batch = torch.stack(list(islice(images, _BATCH)))
        features.append(backbone.features(batch))
        thumbnails.append(_thumbnails(batch))
    return torch.cat(features), torch.cat(thumbnails)[: len(data)].clone()


def cache_path(backbone_digest: str, data: ImageSet) -> Path:
    """Where the features of these images are kept. They take nearly all the time of learning."""
    identity = f"{_CACHE_VERSION} {backbone_digest} {data.digest}"
    return home() / "referees" / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.safetensors"


def _read_with_cache(backbone: Backbone, data: ImageSet, on_progress: Callable[[float], None]) -> tuple[Tensor, Tensor]:
    path = cache_path(backbone.digest, data)
    with contextlib.suppress(OSError, SafetensorError, KeyError):
        cached = load(path.read_bytes())
        return cached["features"], cached["thumbnails"]
    features, thumbnails = _read(backbone, data, on_progress)
    with contextlib.suppress(OSError):  # a read-only home only costs time
        write_whole(path, save({"features": features, "thumbnails": thumbnails}))
    return features, thumbnails
