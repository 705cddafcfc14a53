"""A run's map: the model's last hidden layer, projected onto the plane in which real images differ most."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzlens.models import Classifier
from fuzzlens.models.neurons import spans
from fuzzlens.records import Arrays

LANDMARKS = 600


class FeatureProjection:
    """Being linear, the projection places a finding as it arrives, and distances on it are real, if flattened.

    Args:
        neurons, labels: the readings of real images, and their classes.
    """

    def __init__(self, model: Classifier, neurons: Tensor, labels: np.ndarray) -> None:
        hidden = [
            span
            for span, layer in zip(spans(model.layers), model.layers, strict=True)
            if layer.kind not in ("logits", "softmax")
        ]
        head = model.convention == "weighted" and model.layers[-1] == model.all_layers[-1]
        self._columns = (hidden[: len(hidden) - head] or spans(model.layers))[-1]
        features = self._features(neurons).cpu().double()
        axes = torch.linalg.svd(features - features.mean(0), full_matrices=False).Vh[:2]
        axes *= axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()  # SVD leaves the signs to chance
        self._axes = F.pad(axes, (0, 0, 0, 2 - len(axes))).T.float().to(model.device)
        self.landmarks: Arrays = {"places": self.place(neurons).cpu().numpy(), "labels": labels.astype(np.int64)}

    def _features(self, neurons: Tensor) -> Tensor:
        """By direction alone, or one bright image would stretch the whole map."""
        return F.normalize(neurons[:, self._columns].nan_to_num(0, 0, 0))

    def place(self, neurons: Tensor) -> Tensor:
        """`[batch, 2]`."""
        return self._features(neurons) @ self._axes
