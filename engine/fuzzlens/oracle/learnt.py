"""A referee that is learnt from labelled images: linear classifiers on a frozen, pretrained backbone.

A classifier that has seen only clean images doubts any noisy one, and still names some class for an image that shows
nothing. So a referee also learns from mildly spoilt copies, which keep their class, and from ruined ones, which form a
class of their own.
"""

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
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
from fuzzlens.models.pixels import to_bytes, to_device, to_unit
from fuzzlens.oracle.referee import LEAST_PER_CLASS, Calibration, calibrate, opinion_from
from fuzzlens.paths import home, write_whole
from fuzzlens.records import Arrays

FOLDS = 10
_RIDGE = 1.0  # the penalty on the weights, for features of length 1
_SCALES = np.geomspace(1, 100, 81)  # what the scores may be multiplied by to become logits
_CPU = torch.device("cpu")
_MILD_COPIES = 72
_RUINED_COPIES = 48
_BATCH = 8
_THUMBNAIL_SIDE = 16
_CACHE_VERSION = 1  # raise it when the features, the thumbnails or the copies are made otherwise
# A blur is its standard deviation as a share of the image's shorter side. Noise is one for pixels from 0 to 1.
_MILD_BLUR = (0.01, 0.03)
_MILD_NOISE = (0.03, 0.1)
_RUINOUS_BLUR = (0.15, 0.3)
_RUINOUS_NOISE = (0.2, 0.8)


@dataclass(frozen=True)
class Probes:
    """A linear classifier for each fold, fitted on the features of all the other folds.

    Attributes:
        weights: float32 `[folds, features, outputs]`.
        biases: float32 `[folds, outputs]`.
    """

    weights: Tensor
    biases: Tensor

    @classmethod
    def fit(cls, features: Tensor, targets: Tensor, folds: Tensor, is_reliable: Tensor) -> "Probes":
        """Fit ridge regressions on one-hot targets, which have a closed form, so the result never depends on luck.

        Args:
            features: `[N, features]`.
            targets: each image's output, numbered from 0 with no gap.
            folds: each image's fold, below `FOLDS`.
            is_reliable: whether an image's class has enough others to be learnt without it. The scores are scaled so
                that their softmax is the best forecast for those images, each by the classifier that never saw it.
        """
        outputs = int(targets.max()) + 1
        fitted = [_ridge(features[folds != fold], targets[folds != fold], outputs) for fold in range(FOLDS)]
        weights = torch.stack([weights for weights, _ in fitted])
        biases = torch.stack([biases for _, biases in fitted])
        held_out = cls(weights, biases).logits(features, folds)
        scale = _best_scale(held_out[is_reliable], targets[is_reliable])
        return cls(scale * weights, scale * biases)

    def logits(self, features: Tensor, folds: Tensor) -> Tensor:
        """The `[N, outputs]` logits of each image, by the classifier that was fitted without its fold."""
        logits = features.new_empty((len(features), self.biases.shape[1]))
        for fold in folds.unique().tolist():
            rows = folds == fold
            logits[rows] = features[rows] @ self.weights[fold] + self.biases[fold]
        return logits


def _ridge(features: Tensor, targets: Tensor, outputs: int) -> tuple[Tensor, Tensor]:
    """The weights and biases of a ridge regression in which every class weighs the same, however few its images."""
    x = features.double()
    y = functional.one_hot(targets, outputs).double()
    importance = 1 / y.sum(0)[targets, None]
    importance /= importance.mean()
    x_mean = (importance * x).mean(0)
    y_mean = (importance * y).mean(0)
    weighted = (importance * (x - x_mean)).T
    penalty = _RIDGE * torch.eye(x.shape[1], dtype=x.dtype)
    weights = torch.linalg.solve(weighted @ (x - x_mean) + penalty, weighted @ (y - y_mean))
    return weights.float(), (y_mean - x_mean @ weights).float()


def _best_scale(scores: Tensor, targets: Tensor) -> float:
    """The scale with the least cross-entropy (temperature scaling).

    If no held-out image is wrong, that would be infinite, and the referee would be sure of anything. So, as in Platt's
    method, the targets leave room for one mistake.
    """
    smoothing = 1 / (len(targets) + 2)
    losses = [
        float(functional.cross_entropy(scale * scores, targets, label_smoothing=smoothing))
        for scale in _SCALES.tolist()
    ]
    return float(_SCALES[np.argmin(losses)])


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
    _features: dict[bytes, Tensor] = field(default_factory=dict)  # by a hash of the image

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

    def remember(self, data: ImageSet) -> None:
        """Spare `read` the images that were learnt from, whose features are in the cache."""
        features, _ = _read_with_cache(self.backbone, data, lambda share: None)
        for row in range(len(data)):
            self._features[_hash_of(to_device(data.images[row : row + 1], _CPU)[0])] = features[row]

    def read(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The `[batch, classes]` probabilities of unchanged uint8 images, and the backbone's features."""
        hashes = [_hash_of(image) for image in images.cpu()]
        if unknown := [row for row, key in enumerate(hashes) if key not in self._features]:
            new_features = self.backbone.features(images[unknown])
            self._features.update(zip([hashes[row] for row in unknown], new_features, strict=True))
        features = torch.stack([self._features[key] for key in hashes])
        return self._probabilities(features, self.folds_of(images)), features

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
        probes = Probes(tensors["weights"], tensors["biases"])
        return cls(backbone, probes, tensors["known"], classes, tensors["thumbnails"], tensors["folds"], calibration)


def _hash_of(image: Tensor) -> bytes:
    return hashlib.sha256(image.numpy().tobytes()).digest()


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
    yield from (_mildly_spoilt(image(row), rng) for row in mild_rows)
    yield from (_ruined(image(row), rng) for row in ruined_rows)


def _mildly_spoilt(image: Tensor, rng: np.random.Generator) -> Tensor:
    """A uint8 `[C, H, W]` image on the CPU with some noise or some blur, after which it still shows its class."""
    pixels = to_unit(image)
    if rng.random() < 1 / 3:
        return to_bytes(_blurred(pixels, rng.uniform(*_MILD_BLUR)))
    return to_bytes(_noisy(pixels, rng.uniform(*_MILD_NOISE), rng))


def _ruined(image: Tensor, rng: np.random.Generator) -> Tensor:
    """The image beyond recognition. It is always blurred, because a large image shows through almost any noise."""
    pixels = _blurred(to_unit(image), rng.uniform(*_RUINOUS_BLUR))
    if rng.random() < 1 / 2:
        pixels = _noisy(pixels, rng.uniform(*_RUINOUS_NOISE), rng)
    return to_bytes(pixels)


def _blurred(pixels: Tensor, share: float) -> Tensor:
    from torchvision.transforms.v2.functional import gaussian_blur  # here, since it takes over a second to import

    side = min(pixels.shape[1:])
    sigma = share * side
    length = 2 * min(int(3 * sigma) + 1, side - 1) + 1
    # One axis at a time, since a square kernel of this length would take seconds on a photograph.
    return gaussian_blur(gaussian_blur(pixels, [length, 1], [sigma]), [1, length], [sigma])


def _noisy(pixels: Tensor, sigma: float, rng: np.random.Generator) -> Tensor:
    return pixels + sigma * torch.from_numpy(rng.standard_normal(pixels.shape, np.float32))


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


def cache_path(backbone_digest: str, precision: str, data: ImageSet) -> Path:
    """Where the features of these images are kept. They take nearly all the time of learning."""
    identity = f"{_CACHE_VERSION} {backbone_digest} {precision} {data.digest}"
    return home() / "referees" / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.safetensors"


def _read_with_cache(backbone: Backbone, data: ImageSet, on_progress: Callable[[float], None]) -> tuple[Tensor, Tensor]:
    path = cache_path(backbone.digest, backbone.precision_setting, data)
    with contextlib.suppress(OSError, SafetensorError, KeyError):
        cached = load(path.read_bytes())
        return cached["features"], cached["thumbnails"]
    features, thumbnails = _read(backbone, data, on_progress)
    with contextlib.suppress(OSError):  # a read-only home only costs time
        write_whole(path, save({"features": features, "thumbnails": thumbnails}))
    return features, thumbnails
