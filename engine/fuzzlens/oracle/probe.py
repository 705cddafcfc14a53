"""Linear classifiers on a backbone's features, cross-fitted so that each image has one that never saw it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

FOLDS = 10
_RIDGE = 1.0  # the penalty on the weights, for features of length 1
_SCALES = np.geomspace(1, 100, 81)  # what the scores may be multiplied by to become logits


@dataclass(frozen=True)
class Probes:
    """A linear classifier for each fold, fitted on the images of all the other folds.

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
    y = torch.nn.functional.one_hot(targets, outputs).double()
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
        float(torch.nn.functional.cross_entropy(scale * scores, targets, label_smoothing=smoothing))
        for scale in _SCALES.tolist()
    ]
    return float(_SCALES[np.argmin(losses)])
