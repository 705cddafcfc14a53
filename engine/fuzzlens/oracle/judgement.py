"""Whether the model passed or failed on each image of a batch."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fuzzlens.models import Reading


@dataclass(frozen=True)
class Judgement:
    """The verdicts on a batch. Every field is `[batch]`.

    A valid image can be neither passed nor failed: the model is wrong by a near-tie, which might not repeat, or
    every peer is wrong as well.
    """

    valid: Tensor  # within the constraint, with finite outputs
    passed: Tensor
    failed: Tensor
    prediction: Tensor
    margin: Tensor  # the expected class's logit minus the best other one, so negative for a failure
    non_finite: Tensor  # within the constraint, but the model gave NaN or infinity

    def counted(self, rule: str) -> Tensor:
        """Which images count towards coverage, under a value of the `counted` setting."""
        return {"passing": self.passed, "valid": self.valid, "failures": self.failed}[rule]

    def against(self, answers: Tensor, labels: Tensor) -> "Judgement":
        """The verdicts under DeepXplore's rule that a failure needs a right peer. `answers` is `[batch, peers]`."""
        a_peer_is_right = (answers == labels[:, None]).any(1)
        return replace(self, failed=self.failed & a_peer_is_right)


def judge(reading: Reading, labels: Tensor, allowed: Tensor, tie: float) -> Judgement:
    """Compare the model's answers with the expected labels.

    `allowed` says which images satisfy the constraint. A wrong class must lead by more than `tie` to be a failure.
    """
    logits = reading.logits
    best_logit, prediction = logits.max(1)
    second_logit = logits.scatter(1, prediction[:, None], -torch.inf).amax(1)
    label_logit = logits.gather(1, labels[:, None])[:, 0]
    is_right = prediction == labels
    is_clear = best_logit - second_logit > tie
    valid = allowed & reading.finite
    return Judgement(
        valid=valid,
        passed=valid & is_right,
        failed=valid & ~is_right & is_clear,
        prediction=prediction,
        margin=label_logit - torch.where(is_right, second_logit, best_logit),
        non_finite=allowed & ~valid,
    )
