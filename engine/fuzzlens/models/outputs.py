"""What a model's output means: where its class scores are, and how they become logits."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

import torch
from torch import Tensor

from fuzzlens.errors import ModelError
from fuzzlens.records import Top

_SCORE_KEYS = ("logits", "logit", "out", "output", "scores", "probs")  # in order of preference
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


def class_scores(output: Any, batch: int, name: str) -> Tensor:
    """The `[batch, outputs]` scores in what the model `name` returned: a tensor, a tuple, a dict or an object."""
    scores = _unwrap(output)
    if isinstance(scores, Tensor) and scores.is_floating_point():
        if scores.ndim < 2:
            # The model squeezed away the batch axis or the class axis.
            if batch == 1 or scores.numel() == batch:
                return scores.reshape(batch, -1).float()
        elif len(scores) == batch and scores.shape[:2].numel() == scores.numel():
            # An all-convolutional head leaves a 1×1 map.
            return scores.flatten(1).float()
    found = f"shape {tuple(scores.shape)}" if isinstance(scores, Tensor) else f"a {type(scores).__name__}"
    raise ModelError(f"{name} returns {found} for {batch} images. It must return class scores.")


def _unwrap(output: Any) -> Any:
    """The part of an output that is named as its scores, or else its first part."""
    if isinstance(output, Mapping) and output:
        keys = [key for key in _SCORE_KEYS if key in output] or list(output)
        output = output[keys[0]]
    elif isinstance(output, tuple | list) and output:
        output = getattr(output, "logits", output[0])
    return getattr(output, "logits", output)


def top_five(logits: Tensor) -> list[Top]:
    """Each image's five likeliest classes, with their probabilities."""
    # A stable sort keeps `argmax`'s choice first in a tie.
    classes = logits.argsort(dim=1, descending=True, stable=True)[:, :5]
    probabilities = logits.softmax(1).nan_to_num().gather(1, classes).double().round(decimals=6)
    return [
        list(zip(image_classes, image_probabilities, strict=True))
        for image_classes, image_probabilities in zip(classes.tolist(), probabilities.tolist(), strict=True)
    ]
