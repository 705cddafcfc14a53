"""Class scores, out of whatever a model returns."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from fuzzlens.errors import ModelError
from fuzzlens.records import Top


def class_scores(output: Any, batch: int, name: str) -> Tensor:
    """`[batch, outputs]`, from a tensor, a tuple, a dict or an output object."""
    if isinstance(output, Mapping):
        keys = (key for key in ("logits", "logit", "out", "output", "scores", "probs") if key in output)
        output = output.get(next(keys, next(iter(output), None)))
    elif isinstance(output, tuple | list) and output:
        output = getattr(output, "logits", output[0])
    output = getattr(output, "logits", output)
    if isinstance(output, Tensor) and output.is_floating_point():
        # Undo a `squeeze()` of the batch or class axis, and the 1×1 map of an all-convolutional head.
        if output.ndim < 2 and (batch == 1 or output.numel() == batch):
            return output.reshape(batch, -1).float()
        if output.ndim >= 2 and output.shape[:2].numel() == output.numel() and len(output) == batch:
            return output.flatten(1).float()
    found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
    raise ModelError(f"{name} returns {found} for {batch} images. It must return class scores.")


def top_five(logits: Tensor) -> list[Top]:
    """For each row. A stable sort keeps `argmax`'s choice first in a tie."""
    probabilities, classes = logits.softmax(1).nan_to_num(), logits.argsort(dim=1, descending=True, stable=True)[:, :5]
    rows = zip(classes.tolist(), probabilities.gather(1, classes).double().round(decimals=6).tolist(), strict=True)
    return [list(zip(*row, strict=True)) for row in rows]


def are_probabilities(scores: Tensor) -> bool:
    within = bool(((scores >= 0) & (scores <= 1)).all())
    return within and (scores.shape[1] == 1 or bool(((scores.sum(1) - 1).abs() < 1e-3).all()))
