"""The Jacobian saliency map attack (Papernot et al., 2016)."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from fuzzlens.mutators.attacks.search import Attempts, SearchingAttack, per_image
from fuzzlens.mutators.base import Parameters
from fuzzlens.settings.attacks import JsmaSettings

_SHORTLIST = 128  # values among which pairs are formed; a photograph has 10¹⁰ pairs in all


def most_salient_pair(for_target: Tensor, for_others: Tensor, is_free: Tensor) -> Tensor:
    """`[batch, 2]`: the free values that together most raise the target's logit and lower the others' sum.

    The arguments are `[batch, values]`: the two gradients, and which values may still change. If no pair does both,
    the result is the two that most raise the target against the others.
    """
    promise = (for_target - for_others).masked_fill(~is_free, -torch.inf)
    shortlist = promise.topk(min(_SHORTLIST, promise.shape[1])).indices
    size = shortlist.shape[1]

    def pair_sums(values: Tensor) -> Tensor:
        listed = values.gather(1, shortlist)
        return listed[:, :, None] + listed[:, None, :]

    raising = pair_sums(for_target)
    lowering = -pair_sums(for_others)
    is_pair = ~torch.eye(size, dtype=torch.bool, device=promise.device) & pair_sums(promise).isfinite()
    saliency = (raising * lowering).masked_fill(~(is_pair & (raising > 0) & (lowering > 0)), 0)
    highest, pair = saliency.flatten(1).max(1)
    pair = pair.masked_fill(highest == 0, min(1, size - 1))  # which is the first of the shortlist with the second
    return shortlist.gather(1, torch.stack([pair // size, pair % size], dim=1))


def _target_and_others(logits: Tensor, targets: Tensor) -> Tensor:
    own = logits.gather(1, targets)
    return torch.cat([own, logits.sum(1, keepdim=True) - own], dim=1)


class Jsma(SearchingAttack[JsmaSettings], settings=JsmaSettings):
    """JSMA towards the likeliest wrong class. The result is the image with the fewest changes that fools the model."""

    @property
    def cost(self) -> int:
        return 5 * self.settings.steps + 2

    def search(self, attempts: Attempts, parameters: Parameters) -> Iterator[None]:
        current = attempts.originals
        targets = attempts.wrong_classes(attempts.read(current), 1)
        for _ in range(self.settings.steps):
            logits, gradients = attempts.gradients(current, partial(_target_and_others, targets=targets))
            attempts.offer(current, logits, order=0)
            for_target, for_others = gradients.flatten(2)
            pair = most_salient_pair(for_target, for_others, is_free=current.flatten(1) < 1)
            is_chosen = torch.zeros_like(for_target).scatter(1, pair, 1.0).view_as(current)
            raised = (current + parameters["theta"] * is_chosen).clamp_max(1)
            current = torch.where(per_image(attempts.fooled), current, raised)
            yield
        attempts.offer(current, attempts.read(current), order=0)
