"""The one place where images are judged: by the constraint, by the model's answer, and by the referee."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fuzzlens.models import Classifier, Reading
from fuzzlens.settings.constraints import AlphaBetaSettings, ConstraintSettings, L2Settings, LinfSettings

_SLACK = 1e-4  # of a grey level: 0.2 · 255 must be 51 and not a hair more or less


@dataclass(frozen=True)
class Distances:
    """Per image: how many values changed, and the largest and the Euclidean change in grey levels."""

    l0: Tensor
    linf: Tensor
    l2: Tensor

    @classmethod
    def between(cls, images: Tensor, references: Tensor) -> "Distances":
        change = images.flatten(1).float().sub_(references.flatten(1)).abs_()
        linf, l2 = change.amax(1), torch.linalg.vector_norm(change, dim=1)
        return cls(change.clamp_max_(1).sum(1), linf, l2)


def satisfies(constraint: ConstraintSettings, images: Tensor, references: Tensor) -> Tensor:
    """Bool `[batch]` for two uint8 batches of the same shape."""
    distances = Distances.between(images, references)
    match constraint:
        case AlphaBetaSettings(alpha=alpha, beta=beta):
            return (distances.l0 < alpha * images.shape[1:].numel()) | (distances.linf < beta * 255 - _SLACK)
        case LinfSettings(eps=eps):
            return distances.linf <= eps * 255 + _SLACK
        case L2Settings(radius=radius):
            return distances.l2 <= radius * 255 + _SLACK
    return torch.ones_like(distances.l0, dtype=torch.bool)


@dataclass(frozen=True)
class Judgement:
    """Per image. A valid image is `passed`, `failed`, or neither: wrong by a near-tie, which might not repeat, or
    wrong in every peer as well.

    `margin` is the expected class's logit minus the best other one, so it is negative for a failure.
    """

    valid: Tensor
    passed: Tensor
    failed: Tensor
    prediction: Tensor
    margin: Tensor
    non_finite: Tensor

    def counted(self, rule: str) -> Tensor:
        return {"passing": self.passed, "valid": self.valid, "failures": self.failed}[rule]

    def against(self, answers: Tensor, labels: Tensor) -> "Judgement":
        """DeepXplore's oracle: a failure needs a peer that is right. `answers` is `[batch, peers]`."""
        return replace(self, failed=self.failed & (answers == labels[:, None]).any(1))


def judge(reading: Reading, labels: Tensor, allowed: Tensor, tie: float) -> Judgement:
    """`allowed` is the constraint's answer. An image on which the model gives NaN or infinity is neither valid
    nor invalid, but `non_finite`."""
    logits = reading.logits
    valid = allowed & reading.finite
    best, prediction = logits.max(1)
    runner_up = logits.scatter(1, prediction[:, None], -torch.inf).amax(1)
    right = prediction == labels
    margin = logits.gather(1, labels[:, None])[:, 0] - torch.where(right, runner_up, best)
    failed = valid & ~right & (best - runner_up > tie)
    return Judgement(valid, valid & right, failed, prediction, margin, allowed & ~valid)


@dataclass(frozen=True)
class Referee:
    """A second model, which confirms a failure if it gives the expected label at least `confidence`."""

    model: Classifier
    confidence: float

    def opinion(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Its own class for each uint8 image, and its probability of the expected label."""
        probabilities = self.model.answer(images).softmax(1).nan_to_num()
        return probabilities.argmax(1), probabilities.gather(1, labels[:, None])[:, 0]
