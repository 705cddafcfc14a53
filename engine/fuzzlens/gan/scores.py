"""The few scores that are followed through a generator's training.

They mean something only together: a generator that has collapsed onto ten junk images can score perfectly on errors
and on label kept.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fuzzlens.data import ImageSet
from fuzzlens.gan.sampling import predictions_in, read
from fuzzlens.models import Classifier

NEIGHBOURHOOD = 50  # the most images of a class among which spread is measured


@dataclass(frozen=True)
class GeneratorScores:
    """The scores of one sample of generated images. A training stores them under the key `vitals`.

    Attributes:
        errors: the share of the images that the model gets wrong.
        label_kept: the share of those failures that the judge reads as the class asked for; None with no failure.
        drawn_as_asked: the same share, of all the images.
        spread: the variety of the least varied class, where real images score 1; None with too few images.
    """

    errors: float
    label_kept: float | None
    drawn_as_asked: float
    spread: float | None

    @classmethod
    def of(cls, failed: np.ndarray, kept_label: np.ndarray, spreads: dict[int, float]) -> "GeneratorScores":
        """The scores that follow from two booleans for each image, and from each class's spread."""
        return cls(
            errors=float(failed.mean()),
            label_kept=float(kept_label[failed].mean()) if failed.any() else None,
            drawn_as_asked=float(kept_label.mean()),
            spread=min(spreads.values(), default=None),
        )


def vitals(images: Tensor, labels: np.ndarray, model: Classifier, judge: Classifier, data: ImageSet) -> GeneratorScores:
    """Score uint8 images that were drawn to show `labels`. `judge` says what they do show, and `data` is real."""
    failed = predictions_in(read(model, images)) != labels
    kept_label = predictions_in(read(judge, images)) == labels
    return GeneratorScores.of(failed, kept_label, spread(images, labels, data))


def spread(images: Tensor, labels: np.ndarray, data: ImageSet) -> dict[int, float]:
    """The variety of each class: the mean distance to the nearest neighbour, over that of as many real images."""
    images = images.cpu()
    ratios = {}
    for label in np.unique(labels).tolist():
        generated_rows = np.flatnonzero(labels == label)
        real_rows = np.flatnonzero(data.labels == label)
        count = min(NEIGHBOURHOOD, len(generated_rows), len(real_rows))
        if count < 2:
            continue
        generated_distance = _mean_nearest_distance(images[generated_rows[:count]])
        real_distance = _mean_nearest_distance(torch.tensor(data.images[real_rows[:count]]))
        ratios[label] = generated_distance / real_distance if real_distance else 0.0
    return ratios


def _mean_nearest_distance(images: Tensor) -> float:
    points = images.flatten(1).double()
    distances = torch.cdist(points, points).fill_diagonal_(torch.inf)
    return distances.amin(1).mean().item()
