"""Finding a model's neurons and reading them during a forward pass.

A neuron is one unit of a dense layer, or the mean of one channel over space or tokens. Each output is reduced as
soon as it exists, so a later in-place operation cannot change it and no feature map is kept.
"""

import difflib
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from fuzzlens.errors import ModelError
from fuzzlens.messages import Fix
from fuzzlens.models.batch_axes import TRIAL_BATCHES, BatchAxis, OutputSummary, find_batch_axis
from fuzzlens.records import Layer
from fuzzlens.text import join_truncated

_WEIGHTED = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)
_RECURRENT = (nn.RNNBase, nn.RNNCellBase)
_RECTIFIERS = {"relu", "relu6", "leaky_relu", "prelu", "elu", "selu", "celu", "gelu", "silu", "mish", "hardswish"}
_ACTIVATIONS = frozenset(_RECTIFIERS | {"softplus", "tanh", "hardtanh", "sigmoid"})
_ROOT_NAME = "model"  # PyTorch leaves the outermost module unnamed
_CHANNEL_AXIS = 1
_LAST_AXIS = -1
_BATCH_FIRST = BatchAxis()

_Call = tuple[str, int]  # what ran, and for which time in the pass


@dataclass(frozen=True)
class LayerOutput:
    """A layer's output at the moment when it exists. Later operations may overwrite it.

    Attributes:
        index: the layer's place among those that are read.
        axis: where its neurons lie, once the batch is first.
    """

    index: int
    tensor: Tensor
    axis: int
    batch_axis: BatchAxis
    batch: int

    def by_neuron(self, tensor: Tensor) -> Tensor:
        """A view of this output, or of its gradient, as `[batch, width, rows, ...]`.

        An image has several rows only if the model folds its windows into the batch.
        """
        front = tensor.movedim(self.batch_axis.axis, 0)
        if self.batch_axis.interleaved:
            by_image = front.unflatten(0, (-1, self.batch)).transpose(0, 1)
        else:
            by_image = front.unflatten(0, (self.batch, -1))
        return by_image.movedim(self.axis + 1, 1)


class NeuronReader:
    """Collects the neurons of one forward pass: run it inside `listening`, then call `finish`.

    The convention `weighted` listens to convolution, linear and recurrent modules. `deepxplore` listens to
    recurrent modules and to activation and pooling functions, so `F.relu` inside `forward` is seen just as `nn.ReLU`
    is. `fuzzgan` does the same, and averages absolute values. What runs several times in a pass is a layer each time:
    `relu`, `relu#2` and so on.

    Args:
        first_rules: read only convolution and linear modules, as runs of format 1 need.

    Attributes:
        layers: the layers that the last pass read, in the order in which they ran.
        feeders: for each of those, the last weighted module that ran up to it.
        measured: the names of the weighted modules whose work shows in some layer.
        tap: if set, it is given each layer's output before the neurons are read from it, and may overwrite it.
    """

    def __init__(self, module: nn.Module, convention: str, *, first_rules: bool = False) -> None:
        self._reads_functions = convention != "weighted"
        self._takes_absolute_values = convention == "fuzzgan"
        kinds = _WEIGHTED if first_rules else (*_WEIGHTED, *_RECURRENT)
        self._modules = [(name or _ROOT_NAME, child) for name, child in module.named_modules()]
        self._weighted_modules = [(name, child) for name, child in module.named_modules() if isinstance(child, kinds)]
        self.measured: set[str] = set()
        self.tap: Callable[[LayerOutput], None] | None = None
        self._wanted: set[str] | None = None  # None for every layer
        self._batch_axes: dict[_Call, BatchAxis | None] = {}
        self._summaries: dict[_Call, OutputSummary] | None = None  # what a trial pass collects in place of neurons
        self._feeder_shape: torch.Size | None = None  # of the last weighted module's output
        self._feeder_axis = _CHANNEL_AXIS
        self._start_pass(batch=0)

    def _start_pass(self, batch: int) -> None:
        self.layers: list[Layer] = []
        self.feeders: list[nn.Module | None] = []
        self._batch = batch
        self._values: list[Tensor] = []  # [batch, width] for each layer
        self._calls: Counter[str] = Counter()
        self._layer_counts: Counter[str] = Counter()
        self._running: list[tuple[str, nn.Module]] = []  # the modules entered and not yet left, outermost first
        self._feeder: nn.Module | None = None

    def find_batch_axes(self, read_images: Callable[[int], object]) -> None:
        """Learn where each layer has the batch. `read_images` reads the first so many of the same images."""
        trials = []
        for count in TRIAL_BATCHES:
            self._summaries = {}
            read_images(count)
            trials.append(self._summaries)
        self._summaries = None
        of_two, of_three = trials
        self._batch_axes = {call: find_batch_axis(of_two[call], of_three[call]) for call in of_two if call in of_three}

    def keep_only(self, patterns: Sequence[str]) -> list[Layer]:
        """Read from now on only those of the last pass's layers that match, and return them."""
        if not patterns:
            return self.layers
        names = [layer.name for layer in self.layers]
        self._wanted = {name for pattern in filter(None, patterns) for name in _matching(names, pattern)}
        kept = [index for index, name in enumerate(names) if name in self._wanted]
        self.layers = [self.layers[index] for index in kept]
        self.feeders = [self.feeders[index] for index in kept]
        return self.layers

    @contextmanager
    def listening(self, batch: int) -> Iterator[None]:
        """Hook the model for one pass over `batch` images. The hooks go when the block ends, even if it raises."""
        self._start_pass(batch)
        with ExitStack() as hooks:
            for name, module in self._weighted_modules:
                hooks.enter_context(module.register_forward_hook(partial(self._after_weighted, name)))
            if self._reads_functions:
                for name, module in self._modules:
                    hooks.enter_context(module.register_forward_pre_hook(partial(self._enter, name)))
                    hooks.enter_context(module.register_forward_hook(self._leave))
                hooks.enter_context(_ActivationRecorder(self._after_function))
            yield

    def finish(self, logits: Tensor) -> Tensor:
        """The `[batch, neurons]` matrix of the pass that gave `logits`."""
        if self._reads_functions:
            self._record("logits", "logits", logits, _CHANNEL_AXIS)
            self._record("softmax", "softmax", logits.softmax(1), _CHANNEL_AXIS)
        values = self._values
        self._values = []  # or they would keep the pass's graph alive
        if not values:
            return logits[:, :0]
        return torch.cat(values, 1)

    def incoming_weights(self, device: torch.device) -> Tensor:
        """Each neuron's mean incoming weight, `[neurons]`; zero where no weighted module of its width feeds it."""
        pairs = zip(self.layers, self.feeders, strict=True)
        return torch.cat([_mean_weights(feeder, layer.width).to(device) for layer, feeder in pairs])

    def _enter(self, name: str, module: nn.Module, inputs: Any) -> None:
        self._running.append((name, module))

    def _leave(self, module: nn.Module, inputs: Any, output: Any) -> None:
        self._running.pop()

    def _after_weighted(self, name: str, module: nn.Module, inputs: Any, output: Any) -> None:
        if isinstance(output, tuple):  # a recurrent module adds its state
            output = output[0]
        if not isinstance(output, Tensor):
            return
        axis = _LAST_AXIS if isinstance(module, (nn.Linear, *_RECURRENT)) else _CHANNEL_AXIS
        self._feeder = module
        self._feeder_shape = output.shape
        self._feeder_axis = axis
        # A recurrent module's activations run inside one operation, where no function can be listened to.
        is_left_to_functions = self._reads_functions and not isinstance(module, _RECURRENT)
        if is_left_to_functions or self._record(name or _ROOT_NAME, type(module).__name__, output, axis):
            self.measured.add(name)

    def _after_function(self, function: str, output: Tensor) -> None:
        # An activation keeps the layout of the layer that fed it.
        axis = self._feeder_axis if output.shape == self._feeder_shape else _CHANNEL_AXIS
        self._record(self._layer_name(function), function, output, axis)

    def _layer_name(self, function: str) -> str:
        """A function is named after the module that it runs in: `block.act` for an `nn.ReLU`, or else `block.relu`."""
        name, module = self._running[-1]
        if _is_torch_leaf(module):
            return name
        if name == _ROOT_NAME:
            return function
        return f"{name}.{function}"

    def _record(self, name: str, kind: str, output: Tensor, axis: int) -> bool:
        """Keep `output` as a layer, with its neurons along `axis` once the batch is first. Returns whether it is."""
        if output.ndim == self._batch == 1 and self._batch_axes.get((name, self._calls[name] + 1)):
            output = output[None]  # a model's bare `squeeze()` has dropped a batch of one
        if output.ndim < 2:
            return False
        self._calls[name] += 1
        call = (name, self._calls[name])
        if self._summaries is not None:
            self._summaries[call] = OutputSummary.of(output)
            return False
        batch_axis = self._batch_axes.get(call, _BATCH_FIRST)
        if batch_axis is None or output.shape[batch_axis.axis] % self._batch != 0:
            return False
        self._layer_counts[name] += 1
        if self._layer_counts[name] > 1:
            name = f"{name}#{self._layer_counts[name]}"
        if self._wanted is None or name in self._wanted:
            axis %= output.ndim
            if self.tap:
                self.tap(LayerOutput(len(self.layers), output, axis, batch_axis, self._batch))
            self._add_layer(name, kind, batch_axis.to_front(output, self._batch), axis)
        return True

    def _add_layer(self, name: str, kind: str, output: Tensor, axis: int) -> None:
        if self._takes_absolute_values:
            output = output.abs()
        self.layers.append(Layer(name, kind, output.shape[axis], axis))
        self.feeders.append(self._feeder)
        self._values.append(_channel_means(output, axis, self._batch))


class _ActivationRecorder(TorchFunctionMode):
    """Tells `on_output` the name and the output of each activation or pooling function that runs inside it."""

    def __init__(self, on_output: Callable[[str, Tensor], None]) -> None:
        super().__init__()
        self._on_output = on_output

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "").strip("_")
        if isinstance(output, Tensor) and (name in _ACTIVATIONS or "_pool" in name):
            self._on_output(name, output)
        return output


def _is_torch_leaf(module: nn.Module) -> bool:
    """Whether it is one of PyTorch's own modules, with no other inside it."""
    return type(module).__module__.startswith("torch.nn.modules") and next(module.children(), None) is None


def _matching(names: list[str], pattern: str) -> list[str]:
    """The layers that are called `pattern`, lie inside it, or fit its wildcards. Raises if there is none."""
    found = [name for name in names if name == pattern or name.startswith(f"{pattern}.") or fnmatchcase(name, pattern)]
    if not found:
        close = join_truncated(difflib.get_close_matches(pattern, names) or names, 8)
        raise ModelError(
            f"No layer matches {pattern!r}.", Fix(f"try {close}", "only_layers"), "`fuzzlens check` lists them all."
        )
    return found


def _channel_means(output: Tensor, axis: int, batch: int) -> Tensor:
    """The `[batch, width]` means of `output` over every axis but the batch's and `axis`."""
    other_axes = [other for other in range(1, output.ndim) if other != axis]
    if other_axes:
        # The gradient of `mean` is written out for the whole feature map, where that of `sum` is only a view.
        means = output.sum(other_axes, dtype=torch.float32) / math.prod(output.shape[other] for other in other_axes)
    else:
        means = output.to(torch.float32, copy=True)
    if len(means) == batch:
        return means
    # Windowed attention folds each image's windows into the batch axis.
    return means.reshape(batch, -1, means.shape[1]).mean(1)


def _mean_weights(feeder: nn.Module | None, width: int) -> Tensor:
    """The mean weight into each of a module's `width` outputs, or zeros if its weights are not arranged by them."""
    weight = getattr(feeder, "weight", None)
    if weight is None or len(weight) != width or getattr(feeder, "transposed", False):
        return torch.zeros(width)
    return weight.flatten(1).mean(1)


def spans(layers: Sequence[Layer]) -> list[slice]:
    """Each layer's columns in the neuron matrix."""
    columns = []
    start = 0
    for layer in layers:
        columns.append(slice(start, start + layer.width))
        start += layer.width
    return columns


def neuron_names(layers: Sequence[Layer]) -> list[str]:
    """A name such as `conv1[3]` for each column of the neuron matrix."""
    return [f"{layer.name}[{index}]" for layer in layers for index in range(layer.width)]
