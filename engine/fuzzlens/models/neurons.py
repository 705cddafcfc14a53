"""Finding a model's neurons and reading them during a forward pass.

A neuron is one unit of a dense layer, or the mean of one channel over space or tokens. Each output is reduced as
soon as it exists, so a later in-place operation cannot change it and no feature map is kept.
"""

import difflib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from fuzzlens.errors import ModelError
from fuzzlens.records import Layer
from fuzzlens.text import join_truncated

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)
_ACTIVATIONS = frozenset(
    "relu relu6 leaky_relu prelu elu selu celu gelu silu mish tanh sigmoid hardtanh hardswish softplus".split()  # noqa: SIM905
)


class NeuronReader:
    """Collects the neurons of one forward pass, keyed by name and call number.

    `weighted` listens to convolution and linear modules. `deepxplore` listens to activation and pooling functions,
    so `F.relu` inside `forward` is seen just as `nn.ReLU` is. `fuzzgan` does the same, and averages absolute values.
    """

    def __init__(self, module: nn.Module, convention: str) -> None:
        self._convention = convention
        self._modules = [(name or "model", child) for name, child in module.named_modules()]
        self._weighted = [pair for pair in self._modules if isinstance(pair[1], (nn.Linear, *_CONVOLUTIONS))]
        self.layers: list[Layer] = []
        self.feeders: list[nn.Module | None] = []  # per layer, the last weighted module that ran up to it
        self._feeder: nn.Module | None = None
        self._values: list[Tensor] = []
        self._calls: Counter[str] = Counter()
        self._inside: list[tuple[str, nn.Module]] = []
        self._last_weighted: tuple[torch.Size, int] | None = None
        self._batch = 0
        self._wanted: set[str] | None = None

    def keep_only(self, patterns: Sequence[str]) -> list[Layer]:
        """Read from now on only those of the last pass's layers that match, and return them."""
        if not patterns:
            return self.layers
        names = [layer.name for layer in self.layers]
        matches = {pattern: {name for name in names if _matches(name, pattern)} for pattern in patterns}
        if stray := next((pattern for pattern, found in matches.items() if not found), None):
            close = join_truncated(difflib.get_close_matches(stray, names) or names, 8)
            raise ModelError(f"No layer matches {stray!r}. Try {close}; `fuzzlens check` lists them all.")
        self._wanted = set().union(*matches.values())
        kept = [place for place, name in enumerate(names) if name in self._wanted]
        self.layers, self.feeders = [self.layers[place] for place in kept], [self.feeders[place] for place in kept]
        return self.layers

    @contextmanager
    def listening(self, batch: int) -> Iterator[None]:
        """Hooks exist only inside this block, even if the model raises."""
        self.layers, self._values, self._calls, self._inside, self._batch = [], [], Counter(), [], batch
        self.feeders, self._feeder = [], None
        with ExitStack() as stack:
            for name, child in self._weighted:
                stack.enter_context(child.register_forward_hook(partial(self._after_weighted, name)))
            if self._convention != "weighted":
                for name, child in self._modules:
                    stack.enter_context(child.register_forward_pre_hook(partial(self._enter, name)))
                    stack.enter_context(child.register_forward_hook(self._leave))
                stack.enter_context(_ActivationRecorder(self._after_function))
            yield

    def finish(self, logits: Tensor) -> Tensor:
        """The `[batch, neurons]` matrix of the pass that gave `logits`."""
        if self._convention != "weighted":
            self._record("logits", "logits", logits, 1)
            self._record("softmax", "softmax", logits.softmax(1), 1)
        values, self._values = self._values, []
        return torch.cat(values, 1) if values else logits[:, :0]

    def _enter(self, name: str, module: nn.Module, inputs: Any) -> None:
        self._inside.append((name, module))

    def _leave(self, module: nn.Module, inputs: Any, output: Any) -> None:
        self._inside.pop()

    def _after_weighted(self, name: str, module: nn.Module, inputs: Any, output: Tensor) -> None:
        axis = output.ndim - 1 if isinstance(module, nn.Linear) else 1
        self._last_weighted, self._feeder = (output.shape, axis), module
        if self._convention == "weighted":
            self._record(name, type(module).__name__, output, axis)

    def _after_function(self, function: str, output: Tensor) -> None:
        name, module = self._inside[-1]
        if not type(module).__module__.startswith("torch.nn.modules") or next(module.children(), None) is not None:
            name = function if name == "model" else f"{name}.{function}"
        # An activation keeps the layout of the layer that fed it.
        fed = self._last_weighted
        self._record(name, function, output, fed[1] if fed and fed[0] == output.shape else 1)

    def _record(self, name: str, kind: str, output: Tensor, axis: int) -> None:
        if output.ndim < 2 or len(output) % self._batch:
            return  # not a function of each image: a learnt position table, say
        self._calls[name] += 1
        key = name if self._calls[name] == 1 else f"{name}#{self._calls[name]}"
        if self._wanted is not None and key not in self._wanted:
            return
        self.layers.append(Layer(key, kind, output.shape[axis], axis))
        self.feeders.append(self._feeder)
        self._values.append(
            _channel_means(output.abs() if self._convention == "fuzzgan" else output, axis, self._batch)
        )


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or name.startswith(f"{pattern}.") or fnmatchcase(name, pattern)


def _channel_means(output: Tensor, axis: int, batch: int) -> Tensor:
    others = [dim for dim in range(1, output.ndim) if dim != axis]
    means = output.mean(others, dtype=torch.float32) if others else output.to(torch.float32, copy=True)
    # Windowed attention folds each image's windows into the batch axis.
    return means if len(means) == batch else means.reshape(batch, -1, means.shape[1]).mean(1)


class _ActivationRecorder(TorchFunctionMode):
    def __init__(self, report: Callable[[str, Tensor], None]) -> None:
        super().__init__()
        self._report = report

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "").strip("_")
        if isinstance(output, Tensor) and (name in _ACTIVATIONS or "_pool" in name):
            self._report(name, output)
        return output


def spans(layers: Sequence[Layer]) -> list[slice]:
    """Each layer's columns in the neuron matrix."""
    ends = accumulate(layer.width for layer in layers)
    return [slice(end - layer.width, end) for layer, end in zip(layers, ends, strict=True)]


def neuron_names(layers: Sequence[Layer]) -> list[str]:
    return [f"{layer.name}[{index}]" for layer in layers for index in range(layer.width)]
