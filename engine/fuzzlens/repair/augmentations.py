"""What each of a weakness repair's three retrainings does to its training images. Nothing else differs between them."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms import v2

from fuzzlens.models import Classifier
from fuzzlens.repair.remedy import Remedy
from fuzzlens.training.job import seeded

_AUGMIX_GROUPS = 16


class Augmentation(ABC):
    """A change to a batch of training images. `passes` is its cost for each image, in passes of the model."""

    passes = 0.0

    @abstractmethod
    def __call__(self, model: Classifier, images: Tensor, labels: Tensor, rng: np.random.Generator) -> Tensor:
        """The uint8 `[batch, C, H, W]` images as `model` is to be trained on them."""


class NoAugmentation(Augmentation):
    def __call__(self, model: Classifier, images: Tensor, labels: Tensor, rng: np.random.Generator) -> Tensor:
        return images


class AugMix(Augmentation):
    """torchvision's AugMix (Hendrycks et al., 2020), with its defaults."""

    def __init__(self) -> None:
        self._transform = v2.AugMix()

    def __call__(self, model: Classifier, images: Tensor, labels: Tensor, rng: np.random.Generator) -> Tensor:
        # One call picks the same operations for all its images. It works on the host, whose generator is seeded.
        with seeded(int(rng.integers(2**62))):
            groups = [self._transform(group) for group in images.cpu().chunk(_AUGMIX_GROUPS)]
        return torch.cat(groups).to(images.device)


class HardestDraw(Augmentation):
    """The hardest of several fresh draws of the mutators that broke the model."""

    def __init__(self, remedy: Remedy, draws: int) -> None:
        self._remedy = remedy
        self._draws = draws
        self.passes = remedy.passes(draws)

    def __call__(self, model: Classifier, images: Tensor, labels: Tensor, rng: np.random.Generator) -> Tensor:
        return self._remedy.draw_hardest(model.logits, images, labels, self._draws, rng)
