"""A universal perturbation: one pattern that fools the model on many images (Moosavi-Dezfooli et al., 2017)."""

import base64
import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzlens.models.gradients import GRADIENT_PASSES
from fuzzlens.mutators.attacks.search import Attempts, Box
from fuzzlens.mutators.base import Mutator, Parameters, Target
from fuzzlens.settings.attacks import UniversalSettings
from fuzzlens.settings.numbers import extremes

_FIRST_STEP = 0.5  # as a share of eps; the steps fall evenly to nothing
_LARGEST_LOSS = 9.0  # or one image that is already misread would outweigh all the others (Shafahi et al., 2020)


class Universal(Mutator, settings=UniversalSettings):
    """Adds eps times a pattern of ±1.

    Attributes:
        pattern: `[1, C, H, W]`. While it is None, each batch gets a pattern fitted to itself, which suits training and
            is no test.
    """

    settings: UniversalSettings
    pattern: Tensor | None = None

    @property
    def fitting_passes(self) -> int:
        """What each image that the pattern is fitted to costs."""
        return GRADIENT_PASSES * self.settings.epochs

    def passes(self, rows: np.ndarray) -> np.ndarray:
        return np.full(len(rows), self.fitting_passes if self.pattern is None else 0)

    def fit(self, batches: Sequence[Attempts]) -> Tensor:
        """The pattern that most raises the loss of these images, by signed steps on one batch at a time."""
        _, eps = extremes(self.settings.eps)
        pattern = torch.zeros_like(batches[0].originals[:1])
        steps = [*batches] * self.settings.epochs
        for step, batch in enumerate(steps):

            def loss(logits: Tensor, labels: Tensor = batch.labels) -> Tensor:
                return F.cross_entropy(logits, labels, reduction="none").clamp_max(_LARGEST_LOSS)

            changed = batch.originals + eps * pattern
            _, gradient = batch.gradient(changed.clamp(0, 1), loss)
            can_move = torch.where(gradient > 0, changed < 1, changed > 0)
            direction = torch.where(can_move, gradient, 0).sum(0, keepdim=True).sign()
            pattern = (pattern + _FIRST_STEP * (1 - step / len(steps)) * direction).clamp(-1, 1)
        return torch.ones_like(pattern).masked_fill(pattern < 0, -1)

    def apply(self, x: Tensor, parameters: Parameters, target: Target) -> Tensor:
        pattern = self.fit([Attempts(x, target)]) if self.pattern is None else self.pattern
        return x + Box(x, parameters["eps"]).radius * pattern


def pattern_to_text(pattern: Tensor) -> str:
    """A pattern as a run stores it: one bit for each value, in base 64."""
    return base64.b64encode(np.packbits((pattern > 0).cpu().numpy()).tobytes()).decode()


def give_pattern(mutator: Mutator, text: str, image_shape: tuple[int, int, int], device: torch.device) -> None:
    """Give a stored pattern, if there is one, to a mutator that is the universal perturbation."""
    if not (text and isinstance(mutator, Universal)):
        return
    height, width, channels = image_shape
    bits = np.unpackbits(np.frombuffer(base64.b64decode(text), np.uint8), count=math.prod(image_shape))
    mutator.pattern = torch.from_numpy(2 * bits.astype(np.float32) - 1).view(1, channels, height, width).to(device)
