"""What a model's class scores mean, and how they become logits."""

from enum import StrEnum

import numpy as np
import torch
from torch import Tensor

from fuzzlens.records import Top

TOP_CLASSES = 5
_LEAST_PROBABILITY = 1e-30  # keeps a logarithm finite


class OutputKind(StrEnum):
    """What a model's scores are. Log-probabilities count as logits, since their softmax is the same."""

    LOGITS = "logits"
    PROBABILITIES = "probabilities"

    @classmethod
    def of(cls, scores: Tensor) -> "OutputKind":
        """The kind that a sample of `[batch, outputs]` scores looks like."""
        return cls.PROBABILITIES if are_probabilities(scores) else cls.LOGITS

    def to_logits(self, scores: Tensor) -> Tensor:
        """The `[batch, classes]` logits for these scores. A single output is the second of two classes."""
        has_one_output = scores.shape[1] == 1
        if self is OutputKind.LOGITS:
            return torch.cat([torch.zeros_like(scores), scores], 1) if has_one_output else scores
        if has_one_output:
            scores = torch.cat([1 - scores, scores], 1)
        return scores.clamp_min(_LEAST_PROBABILITY).log()


def are_probabilities(scores: Tensor) -> bool:
    """Whether the scores lie in [0, 1] and, if an image has several, add up to 1."""
    if not ((scores >= 0) & (scores <= 1)).all():
        return False
    if scores.shape[1] == 1:
        return True
    return bool(((scores.sum(1) - 1).abs() < 1e-3).all())


def top_five(logits: Tensor) -> list[Top]:
    """Each image's five likeliest classes, with their probabilities."""
    return as_tops(*likeliest_classes(logits))


def likeliest_classes(logits: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest classes in order and their probabilities, both `[batch, TOP_CLASSES]` if there are that many."""
    # Sorting thousands of classes is slow, and `topk` would not keep `argmax`'s choice first in a tie.
    remaining = logits.nan_to_num(torch.finfo(logits.dtype).max)
    ranked = []
    for _ in range(min(TOP_CLASSES, logits.shape[1])):
        best = remaining.argmax(1, keepdim=True)
        remaining.scatter_(1, best, -torch.inf)
        ranked.append(best)
    classes = torch.cat(ranked, 1)
    probabilities = logits.softmax(1).gather(1, classes).nan_to_num()
    return classes.cpu().numpy(), probabilities.detach().cpu().numpy()


def as_tops(classes: np.ndarray, probabilities: np.ndarray) -> list[Top]:
    rounded = probabilities.astype(np.float64).round(6)
    return [
        list(zip(image_classes, image_probabilities, strict=True))
        for image_classes, image_probabilities in zip(classes.tolist(), rounded.tolist(), strict=True)
    ]


def lead(values: Tensor, columns: Tensor) -> Tensor:
    """How far each row's chosen column is above the largest of its others, `[batch]`."""
    chosen = columns[:, None]
    largest_other = values.scatter(1, chosen, torch.finfo(values.dtype).min).amax(1)
    return values.gather(1, chosen)[:, 0] - largest_other


def predicted_classes(logits: Tensor) -> Tensor:
    """The class of each row. NaN or infinity is no answer: it gets a number past the last class, never right."""
    return torch.where(logits.isfinite().all(dim=1), logits.argmax(dim=1), logits.shape[1])
