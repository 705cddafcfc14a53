"""A run's map: the model's last hidden layer, projected onto the plane in which real images differ most."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzlens.data import ImageSet
from fuzzlens.models import Classifier
from fuzzlens.models.neurons import spans
from fuzzlens.records import Arrays

LANDMARKS = 600  # the real images that the map is fitted on, and shows


class FeatureProjection:
    """The first two principal components of a model's features.

    Being linear, it places a finding as it arrives, and distances on the map are real, if flattened.

    Args:
        neurons: the `[N, neurons]` readings of real images. For a model with no neurons, logits stand in throughout.
        labels: their `[N]` classes.
    """

    def __init__(self, model: Classifier, neurons: Tensor, labels: np.ndarray) -> None:
        self._columns = _last_hidden_layer(model)
        features = self._features(neurons).cpu().double()
        axes = torch.linalg.svd(features - features.mean(0), full_matrices=False).Vh[:2]
        largest_entries = axes.gather(1, axes.abs().argmax(1, keepdim=True))
        axes *= largest_entries.sign()  # SVD leaves the signs to chance
        missing_axes = 2 - len(axes)  # one image, or one feature, gives only one
        self._axes = F.pad(axes, (0, 0, 0, missing_axes)).T.float().to(model.device)
        self.landmarks: Arrays = {"places": self.place(neurons).cpu().numpy(), "labels": labels.astype(np.int64)}

    @classmethod
    def of_sample(cls, model: Classifier, data: ImageSet, batch_size: int) -> "FeatureProjection":
        """The projection fitted on a fixed random sample of the data, for a campaign that has no seeds."""
        sample = data.subset(np.random.default_rng(0).permutation(len(data))[:LANDMARKS])
        readings = list(model.read_all(sample.images, batch_size))
        labels = sample.labels
        if labels is None:
            labels = torch.cat([reading.logits.argmax(1) for reading in readings]).cpu().numpy()
        return cls(model, torch.cat([reading.features for reading in readings]), labels)

    def _features(self, neurons: Tensor) -> Tensor:
        # Only the direction is kept, or one bright image would stretch the whole map.
        return F.normalize(neurons[:, self._columns].nan_to_num(0, 0, 0))

    def place(self, neurons: Tensor) -> Tensor:
        """The images' positions on the map, `[batch, 2]`, from their `[batch, neurons]` readings."""
        return self._features(neurons) @ self._axes


def _last_hidden_layer(model: Classifier) -> slice:
    """The columns of the last layer that is read before the logits or, if there is none, of the last layer."""
    if not model.layers:
        return slice(None)
    columns = spans(model.layers)
    hidden = [
        span for span, layer in zip(columns, model.layers, strict=True) if layer.kind not in ("logits", "softmax")
    ]
    ends_with_head = model.convention == "weighted" and model.layers[-1] == model.all_layers[-1]
    if ends_with_head:
        hidden = hidden[:-1]
    return hidden[-1] if hidden else columns[-1]
