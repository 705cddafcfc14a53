"""What each of a repair's three retrainings does to its training images. Nothing else differs between them."""

import math
from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms import v2

from fuzzlens.data import ImageSet
from fuzzlens.models import Classifier
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.repair.remedy import Remedy
from fuzzlens.repair.shortcuts import Shortcuts
from fuzzlens.training.job import seeded

_AUGMIX_GROUPS = 16

Batch = tuple[Tensor, Tensor]  # uint8 `[batch, C, H, W]` images, and their labels


class Augmentation(ABC):
    """A change to a batch of training images. `passes` is its cost for each image, in passes of the model."""

    passes = 0.0

    @abstractmethod
    def __call__(self, model: Classifier, images: Tensor, labels: Tensor, rng: np.random.Generator) -> Batch:
        """The images and labels that `model` is to learn from, in place of these clean ones."""


class NoAugmentation(Augmentation):
    def __call__(self, model: Classifier, images: Tensor, labels: Tensor, rng: np.random.Generator) -> Batch:
        return images, labels


class AugMix(Augmentation):
    """torchvision's AugMix (Hendrycks et al., 2020), with its defaults."""

    def __init__(self) -> None:
        self._transform = v2.AugMix()

    def __call__(self, model: Classifier, images: Tensor, labels: Tensor, rng: np.random.Generator) -> Batch:
        # One call picks the same operations for all its images. It works on the host, whose generator is seeded.
        with seeded(int(rng.integers(2**62))):
            groups = [self._transform(group) for group in images.cpu().chunk(_AUGMIX_GROUPS)]
        return torch.cat(groups).to(images.device), labels


class HardestDraw(Augmentation):
    """The hardest of several fresh draws of the mutators that broke the model."""

    def __init__(self, remedy: Remedy, draws: int) -> None:
        self._remedy = remedy
        self._draws = draws
        self.passes = remedy.passes(draws)

    def __call__(self, model: Classifier, images: Tensor, labels: Tensor, rng: np.random.Generator) -> Batch:
        return self._remedy.draw_hardest(model.logits, images, labels, self._draws, rng), labels


class WithFindings(Augmentation):
    """Random findings in place of a `share` of each batch."""

    def __init__(self, findings: ImageSet, share: float) -> None:
        self._findings = findings
        self._share = share

    def __call__(self, model: Classifier, images: Tensor, labels: Tensor, rng: np.random.Generator) -> Batch:
        assert self._findings.labels is not None
        count = math.ceil(self._share * len(images))
        rows = rng.integers(len(self._findings), size=count)
        found = to_device(self._findings.images[rows], images.device)
        their_labels = torch.tensor(self._findings.labels[rows], device=labels.device)
        return torch.cat([found, images[count:]]), torch.cat([their_labels, labels[count:]])


class ScatteredMarks(Augmentation):
    """An audit's marks, painted out and then pasted on images of every class alike."""

    def __init__(self, shortcuts: Shortcuts) -> None:
        self._shortcuts = shortcuts

    def __call__(self, model: Classifier, images: Tensor, labels: Tensor, rng: np.random.Generator) -> Batch:
        return to_device(self._shortcuts.scattered(to_host(images), rng), images.device), labels
