"""The gradient of a model's loss with respect to its pixels, which attacks climb. Not every model has one."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fuzzlens.errors import ModelError, describe
from fuzzlens.models.devices import BatchLimit, full_precision
from fuzzlens.models.forward import ForwardPass
from fuzzlens.models.pixels import to_unit

GRADIENT_PASSES = 3  # what a gradient costs: one forward pass, and a backward one counted as two


def _log_odds_against(logits: Tensor, labels: Tensor) -> Tensor:
    """The cross-entropy is the softplus of this, so their gradients point the same way."""
    others = logits.scatter(1, labels[:, None], torch.finfo(logits.dtype).min)
    return others.logsumexp(1) - logits.gather(1, labels[:, None])[:, 0]


class LossGradient:
    """Gives the gradient of each image's cross-entropy, for `[batch, C, H, W]` floats in [0, 1] and their labels.

    Only its direction is kept, so that it does not round to zero where the model is confident.
    """

    def __init__(self, forward: ForwardPass, batch_limit: BatchLimit) -> None:
        self._forward = forward
        self._batch_limit = batch_limit

    def __call__(self, pixels: Tensor, labels: Tensor) -> Tensor:
        (gradient,) = self._batch_limit.run_in_parts(self._of_part, pixels, labels)
        return gradient

    def _of_part(self, pixels: Tensor, labels: Tensor) -> tuple[Tensor]:
        with torch.enable_grad(), full_precision(self._forward.device):
            pixels = pixels.detach().requires_grad_()
            logits = self._forward.logits(pixels.clone())  # a copy, since the model may overwrite its input
            if self._forward.network.follows_old_rules:
                loss = F.cross_entropy(logits, labels, reduction="sum")
            else:
                loss = _log_odds_against(logits, labels).sum()
            (gradient,) = torch.autograd.grad(loss, pixels)
        return (gradient.contiguous(),)

    def require(self, images: Tensor, user: str) -> None:
        """Try it on two of these uint8 images. If it fails, the error says that `user` needs it."""
        pixels = to_unit(images[:2])
        labels = torch.zeros(len(pixels), dtype=torch.long, device=pixels.device)
        try:
            self(pixels, labels)
        except (RuntimeError, ModelError) as error:
            network = self._forward.network
            if network.black_box:
                reason = f"is {network.black_box.kind} that gives none. Give the torch.nn.Module behind it"
            elif isinstance(error, ModelError):
                raise  # it has another cause, and advice of its own
            else:
                reason = f"gives none ({describe(error)}). Make its forward pass differentiable"
            raise ModelError(
                f"{user} needs gradients, and {network.name} {reason}, or use a scorecard, or the survey or adaptive "
                "strategy without attacks."
            ) from error
