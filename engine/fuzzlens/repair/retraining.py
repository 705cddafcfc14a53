"""One retraining of a copy of a model, which is held close to the original so that it forgets little."""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fuzzlens.data import ImageSet
from fuzzlens.errors import ModelError
from fuzzlens.messages import Fix
from fuzzlens.models import Classifier
from fuzzlens.models.devices import reduced_precision
from fuzzlens.models.outputs import predicted_classes
from fuzzlens.models.pixels import to_device, to_host, to_unit
from fuzzlens.mutators.geometric import warp
from fuzzlens.records import Arrays
from fuzzlens.repair.augmentations import Augmentation
from fuzzlens.repair.layers import TrainedLayers, inputs_of
from fuzzlens.repair.shortcuts import PAINTED_OUT, Shortcuts
from fuzzlens.training.job import from_arrays, to_arrays

# An image and its reminder each take a pass through the original, and one through the copy and back, counted as three.
PASSES_FOR_EACH_IMAGE = 8

# One step may move a layer's weights by about this share of their size, so one rate suits any model.
_RELATIVE_RATE = 0.0025
_RATE_FOR_SHORTCUTS = 0.0005  # for each image of a batch. It is higher, as the model has a whole class to learn
_SMALLEST_SIZE = 0.01  # or weights that start at zero could never move
_WARM_UP_SHARE = 0.1
_LONGEST_GRADIENT = 1.0
# The weights of the parts of the loss, against 1 for the labels.
_FEATURES = 2.0
_REMINDERS = 4.0
_OTHER_CLASSES = 2.0
_SMALLEST_CROP = 0.8
_CROP_OVERHANG = 0.1
# Each kind of random choice has a stream of its own, so that all retrainings get the same images and reminders.
_SHUFFLE_STREAM = 1
_REMINDER_STREAM = 2
_AUGMENTATION_STREAM = 3


@dataclass(frozen=True)
class Recipe:
    """What all the retrainings of one repair share.

    Attributes:
        rate: None suits each layer's to its weights.
        is_anchored: whether the loss holds the model close to the original. A repair on findings goes without, as in
            FuzzGAN's paper: findings lie so near to real images that an anchored model learns few of them.
        shortcuts: if there are any, the anchor holds only what has nothing to do with them.
    """

    original: Classifier
    layers: TrainedLayers
    training: ImageSet
    batch_size: int
    rate: float | None
    random_seed: int
    is_anchored: bool
    shortcuts: Shortcuts | None = None


class Retraining:
    """The training of `model`, which it first sets back to the original's weights.

    An anchored loss has three parts. An augmented image should get its label. Its features, which are the inputs of
    the last layer, should be those that the original has for the clean image. And for a reminder, which is a random
    crop of the training images with no label, the features and the answer should stay as the original's.

    The model stays in evaluation mode: no dropout, and batch statistics as they were.
    """

    def __init__(self, recipe: Recipe, model: Classifier, augmentation: Augmentation, steps: int) -> None:
        self._recipe = recipe
        self._model = model
        self._augmentation = augmentation
        self._steps = steps
        module = model.network.module
        module.load_state_dict(recipe.original.network.module.state_dict())
        self._weights = nn.ParameterList(recipe.layers.unfreeze(module).values())
        relative_rate = _RATE_FOR_SHORTCUTS * recipe.batch_size if recipe.shortcuts else _RELATIVE_RATE
        self._peak_rates = [recipe.rate or relative_rate * _size(weight) for weight in self._weights]
        self._optimiser = torch.optim.Adam([{"params": [weight]} for weight in self._weights])

    def step(self, number: int) -> float:
        """Train on one batch. Returns the share of its augmented images that the model read rightly beforehand."""
        images, labels = self._batch(number)
        augmented, labels = self._augmentation(self._model, images, labels, self._rng(_AUGMENTATION_STREAM, number))
        if self._recipe.shortcuts:
            logits, loss = self._loss_without_shortcuts(self._recipe.shortcuts, images, augmented, labels, number)
        elif self._recipe.is_anchored:
            reminders = _reminders(images, self._rng(_REMINDER_STREAM, number))
            logits, loss = self._anchored_loss(images, augmented, reminders, labels)
        else:
            logits = self._logits(self._model, to_unit(augmented))
            loss = F.cross_entropy(logits, labels)
        self._descend(loss, number)
        return float((predicted_classes(logits) == labels).float().mean())

    def _anchored_loss(
        self, images: Tensor, augmented: Tensor, reminders: Tensor, labels: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The logits of the augmented images, and the loss."""
        with torch.no_grad():
            original_logits, original_features = self._read(self._recipe.original, [to_unit(images), reminders])
        logits, features = self._read(self._model, [to_unit(augmented), reminders])

        count = len(images)
        drift = (features - original_features).square().mean(dim=1) / original_features.var(dim=0).mean().clamp(1e-6)
        original_answers = original_logits[count:].softmax(dim=1)
        forgetting = F.kl_div(logits[count:].log_softmax(dim=1), original_answers, reduction="batchmean")
        learning = F.cross_entropy(logits[:count], labels) + _FEATURES * drift[:count].mean()
        return logits[:count], learning + _REMINDERS * (drift[count:].mean() + forgetting)

    def _loss_without_shortcuts(
        self, shortcuts: Shortcuts, images: Tensor, augmented: Tensor, labels: Tensor, number: int
    ) -> tuple[Tensor, Tensor]:
        """The logits of the augmented images, and a loss that holds no feature, since the shortcut lives in those.

        All that stays as the original's is how it chooses among the other classes, on crops that have no mark.
        """
        rng = self._rng(_REMINDER_STREAM, number)
        unmarked = to_device(shortcuts.changed(PAINTED_OUT, to_host(images), rng), images.device)
        reminders = _reminders(unmarked, rng)
        others = [label for label in range(self._model.classes) if label not in shortcuts.labels]
        with torch.no_grad():
            original_answers = self._logits(self._recipe.original, reminders)[:, others].softmax(dim=1)
        logits, reminded = self._logits(self._model, torch.cat([to_unit(augmented), reminders])).chunk(2)
        forgetting = F.kl_div(reminded[:, others].log_softmax(dim=1), original_answers, reduction="batchmean")
        return logits, F.cross_entropy(logits, labels) + _OTHER_CLASSES * forgetting

    def _rng(self, stream: int, number: int) -> np.random.Generator:
        return np.random.default_rng([self._recipe.random_seed, stream, number])

    def _batch(self, number: int) -> tuple[Tensor, Tensor]:
        """The step's images and labels. Each epoch is shuffled afresh, and a batch may straddle two."""
        training = self._recipe.training
        assert training.labels is not None
        size = self._recipe.batch_size
        epochs, places = np.divmod(number * size + np.arange(size), len(training))
        rows = np.empty(size, np.int64)
        for epoch in np.unique(epochs).tolist():
            order = self._rng(_SHUFFLE_STREAM, epoch).permutation(len(training))
            rows[epochs == epoch] = order[places[epochs == epoch]]
        device = self._model.device
        return to_device(training.images[rows], device), torch.tensor(training.labels[rows], device=device)

    def _logits(self, model: Classifier, pixels: Tensor) -> Tensor:
        """The weights and the loss stay in float32, whatever the models compute in."""
        with reduced_precision(model.device, self._recipe.original.rough_precision):
            return model.logits(pixels).float()

    def _read(self, model: Classifier, batches: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The logits and the features. Where the last layer is not given one row for each image, logits stand in."""
        pixels = torch.cat(batches)
        with inputs_of(model.network.module, self._recipe.layers.last) as inputs:
            logits = self._logits(model, pixels)
        has_features = inputs and inputs[-1].ndim > 1 and len(inputs[-1]) == len(pixels) and self._recipe.layers.last
        return logits, (inputs[-1].flatten(1).float() if has_features else logits)

    def _descend(self, loss: Tensor, number: int) -> None:
        name = self._model.network.name
        if not loss.isfinite():
            raise ModelError(
                f"The loss of {name} became NaN or infinite.", Fix("start a repair with a lower rate", "rate")
            )
        if not loss.requires_grad:
            raise ModelError(f"The chosen layers of {name} have no effect on its answer. Choose others to train.")
        is_anchored = self._recipe.is_anchored
        warm_up = min(1, (number + 1) / (_WARM_UP_SHARE * self._steps)) if is_anchored else 1
        decay = (1 + math.cos(math.pi * number / self._steps)) / 2
        for group, peak_rate in zip(self._optimiser.param_groups, self._peak_rates, strict=True):
            group["lr"] = peak_rate * warm_up * decay
        self._optimiser.zero_grad()
        loss.backward()
        if is_anchored:
            nn.utils.clip_grad_norm_(self._weights.parameters(), _LONGEST_GRADIENT)
        self._optimiser.step()

    def state(self) -> Arrays:
        """The weights that change, and the optimiser's moments."""
        return to_arrays(self._weights, {"adam": self._optimiser})

    def restore(self, state: Arrays) -> None:
        from_arrays(state, self._weights, {"adam": self._optimiser})


def _size(weight: Tensor) -> float:
    return max(_SMALLEST_SIZE, float(weight.detach().square().mean().sqrt()))


def _reminders(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Random crops and mirror images as floats in [0, 1], of which every second is joined to a part of its neighbour.

    A few training images thus give many different pictures. They need not keep their labels, which are not used.
    """
    count = len(images)
    sides = rng.uniform(_SMALLEST_CROP, 1, count)
    matrices = np.zeros((count, 2, 3), np.float32)
    matrices[:, 0, 0] = sides * rng.choice([-1, 1], count)
    matrices[:, 1, 1] = sides
    matrices[:, :, 2] = rng.uniform(-1, 1, (count, 2)) * (1 + _CROP_OVERHANG - sides[:, None])
    crops = warp(to_unit(images), torch.from_numpy(matrices).to(images.device), "reflect")
    axis = int(rng.choice([2, 3]))
    cut = round(crops.shape[axis] * rng.uniform(0.25, 0.75))
    crops[::2].narrow(axis, 0, cut).copy_(crops.roll(1, dims=0)[::2].narrow(axis, 0, cut))
    return crops
