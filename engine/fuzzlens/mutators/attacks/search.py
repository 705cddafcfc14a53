"""What the attacks that read the model's logits share.

Each image that the model sees is rounded to 8 bits, and the best of those is the result, so one that fooled the model
still does once it is stored. An attack takes all its steps, and so never waits for the device to learn how it is doing.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from fuzzlens.errors import SettingsError
from fuzzlens.models.devices import full_precision
from fuzzlens.models.outputs import lead
from fuzzlens.mutators.base import Mutator, Parameters, Target
from fuzzlens.settings.attacks import AttackMutatorSettings

S = TypeVar("S", bound=AttackMutatorSettings)
_UNFOOLED = 1e4  # more than the size of any change


def per_image(values: Tensor) -> Tensor:
    """`[batch]` values as `[batch, 1, 1, 1]`, to broadcast over images."""
    return values.view(-1, 1, 1, 1)


def length(change: Tensor, order: float = 2) -> Tensor:
    """The norm of each image's change, `[batch]`."""
    return torch.linalg.vector_norm(change.flatten(1), order, dim=1)


def rounded(pixels: Tensor) -> Tensor:
    return (pixels * 255).round_().div_(255)


class Box:
    """The valid images within `eps` of the originals. `radius` is `eps` in whole grey levels, so rounding keeps it."""

    def __init__(self, originals: Tensor, eps: Tensor) -> None:
        self.radius = (eps * 255 + 1e-3).floor() / 255
        self.low = (originals - self.radius).clamp_min(0)
        self.high = (originals + self.radius).clamp_max(1)

    def clip(self, pixels: Tensor) -> Tensor:
        return pixels.clamp(self.low, self.high)


class Attempts:
    """A batch under attack: the way to the model, and the best image so far for each original.

    Attributes:
        best: the fooling image with the smallest `size`, or else the one nearest to fooling the model.
        fooled: bool `[batch]`, whether `best` fools it.
    """

    def __init__(self, originals: Tensor, target: Target) -> None:
        if target.logits is None:
            raise SettingsError("This attack reads the model's logits. Give it a target made by Target.of.")
        self.originals = originals
        self.labels = target.labels
        self.best = originals
        self._logits = target.logits
        self._tie = target.tie
        self._cost = torch.full_like(target.labels, torch.inf, dtype=originals.dtype)
        self.fooled = torch.zeros_like(target.labels, dtype=torch.bool)

    @torch.no_grad()
    def read(self, pixels: Tensor) -> Tensor:
        """The logits of the rounded pixels. It costs one pass."""
        return self._logits(rounded(pixels))

    def gradients(self, pixels: Tensor, losses: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """The logits of the rounded pixels, and the gradients `[k, batch, C, H, W]` of their `[batch, k]` losses.

        It costs one pass, and two more for each loss.
        """
        with torch.enable_grad(), full_precision(pixels.device):
            seen = rounded(pixels.detach()).requires_grad_()
            logits = self._logits(seen.clone())  # a copy, since the model may overwrite its input
            totals = losses(logits).sum(0)
            gradients = [torch.autograd.grad(total, seen, retain_graph=True)[0] for total in totals]
        return logits.detach(), torch.stack(gradients)

    def gradient(self, pixels: Tensor, loss: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """Like `gradients`, for one `[batch]` loss."""
        logits, gradients = self.gradients(pixels, lambda logits: loss(logits)[:, None])
        return logits, gradients[0]

    def margin(self, logits: Tensor) -> Tensor:
        """How far the label is ahead, counting a near-tie for it: below zero, the model is clearly wrong."""
        return lead(logits, self.labels) + 2 * self._tie

    def wrong_classes(self, logits: Tensor, count: int) -> Tensor:
        """`[batch, count]`: the wrong classes from the likeliest down, and from the top again if there are fewer."""
        without_label = logits.scatter(1, self.labels[:, None], -torch.inf)
        ranked = without_label.topk(min(count, logits.shape[1] - 1)).indices
        return ranked.repeat(1, count)[:, :count]

    def offer(self, pixels: Tensor, logits: Tensor, order: float | None = None) -> None:
        """Keep each image that beats the best. `order` names the norm of its `size`; with none, the margin is that."""
        margin = self.margin(logits)
        seen = rounded(pixels)
        fools = margin < 0
        cost = margin
        if order is not None:
            cost = torch.where(fools, length(seen - self.originals, order), _UNFOOLED + margin)
        is_better = cost < self._cost
        self.best = torch.where(per_image(is_better), seen, self.best)
        self._cost = torch.where(is_better, cost, self._cost)
        self.fooled = self.fooled | fools


class SearchingAttack(Mutator, Generic[S]):
    """An attack that tries many images for each original, and gives the best. A subclass offers them in `search`."""

    settings: S

    @property
    @abstractmethod
    def cost(self) -> int:
        """The passes that one image takes."""

    @abstractmethod
    def search(self, attempts: Attempts, parameters: Parameters) -> Iterator[None]:
        """Offer images to `attempts`. It yields after each step, so that a long attack can be paused."""

    def passes(self, rows: np.ndarray) -> np.ndarray:
        return np.full(len(rows), self.cost)

    def apply(self, x: Tensor, parameters: Parameters, target: Target) -> Tensor:
        def attack(originals: Tensor, labels: Tensor, rows: Tensor) -> tuple[Tensor]:
            attempts = Attempts(originals, replace(target, labels=labels))
            for _ in self.search(attempts, Parameters(self.names, rows.numpy(), x.device)):
                pass
            return (attempts.best,)

        (best,) = target.batch_limit.run_in_parts(attack, x.detach(), target.labels, torch.from_numpy(parameters.rows))
        return best
