"""Auto-PGD under the L∞ norm (Croce and Hein, 2020)."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzlens.models.gradients import GRADIENT_PASSES
from fuzzlens.mutators.attacks.search import Attempts, Box, SearchingAttack, per_image
from fuzzlens.mutators.base import Parameters
from fuzzlens.mutators.noise import KEYS, noise
from fuzzlens.settings.attacks import ApgdSettings

_NEW_STEP_WEIGHT = 0.75
_LEAST_SHARE_IMPROVING = 0.75
_KEY_STRIDE = 7919  # from one target's random start to the next


def checkpoints(steps: int) -> dict[int, int]:
    """The steps after which the step size is reconsidered, each with the number of steps since the one before."""
    gap = max(1, int(0.22 * steps))
    shortening = max(1, int(0.03 * steps))
    shortest = max(1, int(0.06 * steps))
    gaps = {}
    step = gap
    while step < steps:
        gaps[step] = gap
        gap = max(gap - shortening, shortest)
        step += gap
    return gaps


def targeted_loss(logits: Tensor, labels: Tensor, targets: Tensor) -> Tensor:
    """The difference of logits ratio, `[batch]`. Its scale needs four classes, so with fewer it is the plain margin."""
    gain = (logits.gather(1, targets[:, None]) - logits.gather(1, labels[:, None]))[:, 0]
    if logits.shape[1] < 4:
        return gain
    first, _, third, fourth = logits.topk(4).values.unbind(1)
    return gain / (first - (third + fourth) / 2 + 1e-12)


class Apgd(SearchingAttack[ApgdSettings], settings=ApgdSettings):
    """Signed gradient steps with momentum. When the loss stalls, the step is halved and the best point taken up."""

    @property
    def cost(self) -> int:
        one_run = GRADIENT_PASSES * self.settings.steps + 1
        if self.settings.targets == 0:
            return one_run
        return 1 + self.settings.targets * one_run

    def search(self, attempts: Attempts, parameters: Parameters) -> Iterator[None]:
        box = Box(attempts.originals, parameters["eps"])
        keys = parameters["key"]
        if self.settings.targets == 0:
            yield from self._climb(
                attempts, box, keys, partial(F.cross_entropy, target=attempts.labels, reduction="none")
            )
            return
        wrong_classes = attempts.wrong_classes(attempts.read(attempts.originals), self.settings.targets)
        for run, targets in enumerate(wrong_classes.unbind(1)):
            loss = partial(targeted_loss, labels=attempts.labels, targets=targets)
            yield from self._climb(attempts, box, (keys + run * _KEY_STRIDE) % KEYS, loss)

    def _climb(self, attempts: Attempts, box: Box, keys: Tensor, loss_of: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """One run from a random start."""
        gaps = checkpoints(self.settings.steps)
        start = 2 * noise("uniform", keys, attempts.originals.shape[1:]) - 1
        current = previous = best = box.clip(attempts.originals + box.radius * start)
        step_size = 2 * box.radius
        best_direction = torch.zeros_like(current)
        best_loss = last_loss = best_at_checkpoint = torch.full_like(keys.flatten(), -torch.inf)
        improvements = torch.zeros_like(best_loss)
        was_halved = torch.ones_like(best_loss, dtype=torch.bool)

        for step in range(self.settings.steps):
            logits, gradient = attempts.gradient(current, loss_of)
            attempts.offer(current, logits)
            direction = gradient.sign()
            loss = loss_of(logits)
            if step > 0:
                improvements = improvements + (loss > last_loss)
            last_loss = loss
            is_best = loss > best_loss
            best = torch.where(per_image(is_best), current, best)
            best_direction = torch.where(per_image(is_best), direction, best_direction)
            best_loss = torch.where(is_best, loss, best_loss)

            if step in gaps:
                oscillates = improvements <= _LEAST_SHARE_IMPROVING * gaps[step]
                has_stalled = ~was_halved & (best_loss <= best_at_checkpoint)
                was_halved = oscillates | has_stalled
                step_size = torch.where(per_image(was_halved), step_size / 2, step_size)
                current = torch.where(per_image(was_halved), best, current)
                direction = torch.where(per_image(was_halved), best_direction, direction)
                best_at_checkpoint = best_loss
                improvements = torch.zeros_like(improvements)

            stepped = box.clip(current + step_size * direction)
            if step > 0:
                carried_on = 2 * current - previous
                stepped = box.clip(torch.lerp(carried_on, stepped, _NEW_STEP_WEIGHT))
            previous = current
            current = stepped
            yield
        attempts.offer(current, attempts.read(current))
