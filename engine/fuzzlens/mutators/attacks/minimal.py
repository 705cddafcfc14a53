"""Attacks that seek the smallest change that fools the model."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from fuzzlens.models.gradients import GRADIENT_PASSES
from fuzzlens.mutators.attacks.search import Attempts, Box, SearchingAttack, length, per_image
from fuzzlens.mutators.base import Parameters
from fuzzlens.settings.attacks import CarliniWagnerSettings, DeepFoolSettings, FmnSettings

_TINY = 1e-12
_FMN_STEP_SIZES = {"l2": 1.0, "linf": 10.0}  # at first; they fall to a hundredth
_FMN_BOUND_CHANGES = (0.05, 0.001)  # at first, and at last
_DEEPFOOL_SLACK = 0.02  # in logits: without it, the last steps are too small to survive rounding


def _cosine(first: float, last: float, progress: float) -> float:
    return last + (first - last) * (1 + math.cos(math.pi * progress)) / 2


def _usable(direction: Tensor, pixels: Tensor, box: Box) -> Tensor:
    """The direction, without the parts that would push a value out of the box."""
    is_blocked = torch.where(direction > 0, pixels >= box.high, pixels <= box.low)
    return direction.masked_fill(is_blocked, 0)


class Fmn(SearchingAttack[FmnSettings], settings=FmnSettings):
    """The fast minimum-norm attack (Pintor et al., 2021). Its bound shrinks whenever the model is fooled."""

    @property
    def cost(self) -> int:
        return GRADIENT_PASSES * self.settings.steps + 1

    def search(self, attempts: Attempts, parameters: Parameters) -> Iterator[None]:
        originals = attempts.originals
        box = Box(originals, parameters["eps"])
        order, dual_order = (2, 2) if self.settings.norm == "l2" else (math.inf, 1)
        first_step_size = _FMN_STEP_SIZES[self.settings.norm]
        current = originals
        bound = torch.full_like(parameters["eps"].flatten(), torch.inf)
        for step in range(self.settings.steps):
            progress = step / self.settings.steps
            logits, gradient = attempts.gradient(current, attempts.margin)
            attempts.offer(current, logits, order)
            margin = attempts.margin(logits)
            descent = _usable(-gradient, current, box)

            size = length(current - originals, order)
            bound_change = _cosine(*_FMN_BOUND_CHANGES, progress)
            shrunk = torch.minimum(bound, size) * (1 - bound_change)
            grown = bound * (1 + bound_change)
            estimated = (size + margin / length(descent, dual_order).clamp_min(_TINY)) * (1 + bound_change)
            bound = torch.where(margin < 0, shrunk, torch.where(attempts.fooled, grown, estimated))

            step_size = _cosine(first_step_size, first_step_size / 100, progress)
            moved = current + step_size * descent / per_image(length(descent).clamp_min(_TINY))
            current = box.clip(originals + self._within(box.clip(moved) - originals, per_image(bound)))
            yield
        attempts.offer(current, attempts.read(current), order)

    def _within(self, change: Tensor, bound: Tensor) -> Tensor:
        if self.settings.norm == "linf":
            return change.clamp(-bound, bound)
        return change * (bound / per_image(length(change)).clamp_min(_TINY)).clamp_max(1)


class DeepFool(SearchingAttack[DeepFoolSettings], settings=DeepFoolSettings):
    """DeepFool under the L2 norm (Moosavi-Dezfooli et al., 2016)."""

    @property
    def cost(self) -> int:
        return self.settings.steps * (1 + 2 * self.settings.candidates) + 1

    def search(self, attempts: Attempts, parameters: Parameters) -> Iterator[None]:
        box = Box(attempts.originals, parameters["eps"])

        def gaps_of(logits: Tensor) -> Tensor:
            """How far each candidate is above the label, `[batch, candidates]`."""
            candidates = attempts.wrong_classes(logits.detach(), self.settings.candidates)
            return logits.gather(1, candidates) - logits.gather(1, attempts.labels[:, None])

        current = attempts.originals
        for _ in range(self.settings.steps):
            logits, gradients = attempts.gradients(current, gaps_of)
            attempts.offer(current, logits, order=2)
            normals = _usable(gradients, current, box).transpose(0, 1).flatten(2)  # [batch, candidates, values]
            slopes = normals.norm(dim=2).clamp_min(_TINY)
            distance, nearest = ((gaps_of(logits).abs() + _DEEPFOOL_SLACK) / slopes).min(1)
            directions = normals / slopes[:, :, None]
            direction = directions.take_along_dim(nearest[:, None, None], dim=1).view_as(current)
            moved = box.clip(current + (1 + self.settings.overshoot) * per_image(distance) * direction)
            current = torch.where(per_image(attempts.fooled), current, moved)
            yield
        attempts.offer(current, attempts.read(current), order=2)


class CarliniWagner(SearchingAttack[CarliniWagnerSettings], settings=CarliniWagnerSettings):
    """The L2 attack of Carlini and Wagner (2017), which clips each step to the valid images.

    Their change of variables through tanh needs hundreds of steps before it moves a pixel that is black or white.
    """

    @property
    def cost(self) -> int:
        return GRADIENT_PASSES * self.settings.steps * self.settings.searches

    def search(self, attempts: Attempts, parameters: Parameters) -> Iterator[None]:
        originals = attempts.originals
        box = Box(originals, parameters["eps"])
        weight = torch.full_like(parameters["eps"].flatten(), self.settings.constant)
        too_small = torch.zeros_like(weight)
        enough = torch.full_like(weight, torch.inf)
        for _ in range(self.settings.searches):
            current = originals.clone()
            optimiser = torch.optim.Adam([current], lr=self.settings.rate)
            has_fooled = torch.zeros_like(attempts.fooled)
            for _ in range(self.settings.steps):
                logits, gradient = attempts.gradient(current, lambda logits: attempts.margin(logits).relu())
                attempts.offer(current, logits, order=2)
                has_fooled = has_fooled | (attempts.margin(logits) < 0)
                current.grad = 2 * (current - originals) + per_image(weight) * gradient
                optimiser.step()
                current.clamp_(box.low, box.high)
                yield
            enough = torch.where(has_fooled, weight, enough)
            too_small = torch.where(has_fooled, too_small, weight)
            weight = torch.where(enough.isinf(), 10 * weight, (too_small + enough) / 2)
