"""One image's way through a model, with every layer's feature maps kept."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from fuzzlens.errors import ModelError
from fuzzlens.inside.stages import POINT, MapShape
from fuzzlens.models import Classifier, Reading
from fuzzlens.models.neurons import LayerOutput
from fuzzlens.models.outputs import predicted_classes
from fuzzlens.models.pixels import to_device, to_unit

_MAX_EXTRA_TOKENS = 16  # class, distillation and register tokens, which come before the patches


@dataclass(frozen=True)
class Edit:
    """Some neurons of one layer, and the values that replace theirs. With no `source` they are silenced.

    `source` is that layer's output for another image, as a `Trace` has it.
    """

    layer: int
    channels: list[int]
    source: Tensor | None = None

    def apply(self, output: LayerOutput) -> None:
        if output.index == self.layer:
            values = output.by_neuron(output.tensor)
            values[:, self.channels] = 0 if self.source is None else self.source[self.channels]


@dataclass(frozen=True)
class Trace:
    """What a model computed for one image.

    Attributes:
        outputs: each layer's whole output, `[width, rows, ...]`.
        gradients: the gradient of some lead in each of them, by the layer's index. Empty if the model gives none.
    """

    image: np.ndarray
    reading: Reading
    outputs: list[Tensor]
    gradients: dict[int, Tensor] = field(default_factory=dict)

    @property
    def prediction(self) -> int:
        return int(predicted_classes(self.reading.logits))

    @cached_property
    def shapes(self) -> list[MapShape]:
        return map_shapes([output.shape[1:] for output in self.outputs])

    def map_of(self, layer: int) -> Tensor:
        """A layer's output as pictures, `[width, H, W]`."""
        return as_maps(self.outputs[layer][None], self.shapes[layer])[0]


def pixels_of(model: Classifier, image: np.ndarray) -> Tensor:
    return to_unit(to_device(image[None], model.device))


@torch.no_grad()
def trace(model: Classifier, image: np.ndarray, edit: Edit | None = None) -> Trace:
    """The pass of a uint8 `[H, W, C]` image, with an `edit` made on the way."""
    outputs = []

    def keep(output: LayerOutput) -> None:
        if edit:
            edit.apply(output)
        outputs.append(output.by_neuron(output.tensor)[0].to("cpu", copy=True))

    return Trace(image, model.probe(pixels_of(model, image), keep), outputs)


@torch.no_grad()
def answer_with(model: Classifier, image: np.ndarray, edit: Edit) -> int:
    """The class that the model gives the image when the edit is made."""
    return int(predicted_classes(model.probe(pixels_of(model, image), edit.apply).logits))


def trace_with_gradients(model: Classifier, image: np.ndarray, lead: Callable[[Tensor], Tensor]) -> Trace:
    """Like `trace`, with the gradients of `lead`, which makes one number of the `[classes]` logits."""
    outputs = []
    gradients = {}

    def keep_gradient(output: LayerOutput, gradient: Tensor) -> None:
        gradients[output.index] = output.by_neuron(gradient)[0]

    def keep(output: LayerOutput) -> None:
        outputs.append(output.by_neuron(output.tensor.detach())[0].clone())
        if output.tensor.requires_grad:
            # The hook must not hold its own tensor, or the pass's memory would never be freed.
            layout = replace(output, tensor=torch.empty(0))
            output.tensor.register_hook(partial(keep_gradient, layout))

    pixels = pixels_of(model, image).requires_grad_()
    with torch.enable_grad(), suppress(RuntimeError, ModelError):  # a black box, or a model that detaches on the way
        reading = model.probe(pixels, keep)
        torch.autograd.grad(lead(reading.logits[0]), pixels)
        return Trace(image, reading.detached(), outputs, gradients)
    return trace(model, image)


def map_shapes(layouts: list[torch.Size]) -> list[MapShape]:
    """The height and width in which each layer is drawn, given the `[rows, ...]` of one of its neurons.

    Tokens are laid out as the image that they were cut from. What has no such layout is drawn as one point, its mean.
    """
    shapes = []
    grid: MapShape | None = None  # of the last layer that had one
    for rows, *sides in layouts:
        shape = None
        if rows == 1 and len(sides) == 2:
            shape = (sides[0], sides[1])
        elif rows == 1 and len(sides) == 1:
            shape = _grid_of_tokens(sides[0], grid)
        if shape and shape != POINT:
            grid = shape
        shapes.append(shape or POINT)
    return shapes


def _grid_of_tokens(tokens: int, earlier: MapShape | None) -> MapShape | None:
    if earlier:
        height, width = earlier
        for rows, columns in ((height, width), (height // 2, width // 2)):
            if 0 <= tokens - rows * columns <= min(_MAX_EXTRA_TOKENS, rows):
                return rows, columns
    side = math.isqrt(tokens)
    return (side, side) if tokens - side * side <= 1 else None


def as_maps(values: Tensor, shape: MapShape) -> Tensor:
    """`[batch, width, rows, ...]` values as `[batch, width, H, W]`."""
    flat = values.flatten(2)
    if shape == POINT:
        return flat.mean(2)[..., None, None]
    return flat[..., -math.prod(shape) :].unflatten(2, shape)


def hidden_layers(model: Classifier, shapes: list[MapShape]) -> int:
    """How many of the model's layers come before those that only hold its answer."""
    count = len(model.layers)
    while count and shapes[count - 1] == POINT and model.layers[count - 1].width in (1, model.classes):
        count -= 1
    return count
