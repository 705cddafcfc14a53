"""Reading the logits behind a model's last sigmoid or softmax.

A confident model's probabilities round to 0 and 1. Their logarithms are then flat, so an attack on them finds nothing,
and the model seems robust. The logits that went in are not flat, and they give the same answers.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from fuzzlens.models.outputs import OutputKind

_SOFTMAXES = ("softmax", "_softmax", "log_softmax", "_log_softmax")
_ALL = slice(None)


@dataclass(frozen=True)
class Activation:
    """One call of a sigmoid or a softmax: what went in and what came out, both `[images, width]`."""

    is_sigmoid: bool
    logits: Tensor
    probabilities: Tensor

    @property
    def width(self) -> int:
        return self.logits.shape[1]


class ActivationLog(TorchDispatchMode):
    """Records the sigmoids and softmaxes that run inside it. At this level, those inside TorchScript are seen too."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: list[tuple[str, Tensor, Tensor]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or its first use would import the compiler, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__
        if (name == "sigmoid" or name in _SOFTMAXES) and _is_of_scores(result, axis=args[1] if args[1:] else None):
            probabilities = result.exp() if "log" in name else result.clone()  # the model may overwrite the result
            self._calls.append((name, args[0], probabilities))
        return result

    def activations(self, scores: Tensor) -> Iterator[Activation]:
        """Those with a row for each row of `scores`. Calls on the parts of a batch count as one."""
        groups: dict[tuple[bool, int], list[tuple[Tensor, Tensor]]] = {}
        for name, logits, probabilities in self._calls:
            is_sigmoid = name == "sigmoid"
            if logits.ndim > 1:
                width = logits.shape[1:].numel()
            else:  # the model squeezed away the class axis, or the batch axis
                width = 1 if is_sigmoid and scores.shape[1] <= 2 else logits.numel()
            call = logits.reshape(-1, width).to(scores), probabilities.reshape(-1, width).to(scores)
            groups.setdefault((is_sigmoid, width), []).append(call)
        for (is_sigmoid, _), calls in groups.items():
            joined = torch.cat([logits for logits, _ in calls]), torch.cat([result for _, result in calls])
            for logits, probabilities in [joined, *calls] if len(calls) > 1 else calls:
                if len(logits) >= len(scores):  # a graph's last part is padded
                    yield Activation(is_sigmoid, logits[: len(scores)], probabilities[: len(scores)])


def _is_of_scores(result: Tensor, axis: int | None) -> bool:
    """Whether an activation's result has one row of values for each image, along which any softmax was taken."""
    if result.ndim < 2:
        return True
    return result.shape[1:].numel() == (max(result.shape[1:]) if axis is None else result.shape[axis]) and axis != 0


@dataclass(frozen=True)
class Ending:
    """The activation whose result a model returns, or some `columns` of it."""

    is_sigmoid: bool
    width: int
    columns: slice

    @classmethod
    def find(cls, log: ActivationLog, scores: Tensor) -> "Ending | None":
        """The ending that gave all these `[batch, outputs]` scores, if one did."""
        for activation in log.activations(scores):
            choices = [_ALL]
            if activation.is_sigmoid and scores.shape[1] == 1:  # one of several tags
                choices += [slice(column, column + 1) for column in range(activation.width)]
            for columns in choices:
                ending = cls(activation.is_sigmoid, activation.width, columns)
                taken = activation.logits[:, columns].shape[1]
                if max(2, taken) == max(2, scores.shape[1]) and ending._gave(activation, scores).all():
                    return ending
        return None

    @property
    def name(self) -> str:
        return "sigmoid" if self.is_sigmoid else "softmax"

    @property
    def gives_tags(self) -> bool:
        """Whether the model returns several sigmoids, each of which says yes or no by itself."""
        return self.is_sigmoid and self.width > 1 and self.columns == _ALL

    def logits(self, log: ActivationLog, scores: Tensor) -> Tensor:
        """The `[batch, classes]` logits. An image whose scores came about in another way gets their logarithms."""
        logits = OutputKind.PROBABILITIES.to_logits(scores)
        for activation in log.activations(scores):
            if (activation.is_sigmoid, activation.width) == (self.is_sigmoid, self.width):
                behind = OutputKind.LOGITS.to_logits(activation.logits[:, self.columns])
                # A class that the model masks out has a logit of minus infinity, which would count as no answer.
                is_usable = self._gave(activation, scores) & behind.isfinite().all(1)
                logits = torch.where(is_usable[:, None], behind, logits)
        return logits

    def _gave(self, activation: Activation, scores: Tensor) -> Tensor:
        """For each image, whether its scores are that result. One probability stands for the second of two."""
        probabilities = activation.probabilities[:, self.columns]
        shared = min(probabilities.shape[1], scores.shape[1])
        return ((probabilities[:, -shared:] - scores[:, -shared:]).abs() <= 1e-6).all(1)
