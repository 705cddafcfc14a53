"""A caller's model and arrays, in whichever layout and scale they have, as the engine reads them."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fuzzlens.models import Network, Reading
from fuzzlens.models.devices import pick_device
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.output_choice import class_scores
from fuzzlens.models.pixels import to_bytes, to_host
from fuzzlens.records import Layer

_SAMPLE_IMAGES = 16
_MAX_UNIT_SCALE_VALUE = 16  # normalised pixels stay well below it, and pixels from 0 to 255 do not


class Model(nn.Module):
    """A stand-in for MindSpore's `Model(net)`. It is optional: the classes here take a bare module too."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> Any:
        return self.network(x)


@dataclass(frozen=True)
class Layout:
    """How the caller holds an image.

    Attributes:
        axis: that of the channels: 0 for C×H×W, 2 for H×W×C, and None for H×W.
        scale: the value of white, 1 or 255.
    """

    axis: int | None
    scale: float

    @classmethod
    def of(cls, name: str, images: np.ndarray) -> "Layout":
        """The layout of a batch of images. `name` is the argument that they came in, for the error message."""
        is_bytes = images.dtype.kind in "iu" or images.max() > _MAX_UNIT_SCALE_VALUE
        scale = 255 if is_bytes else 1
        shape = images.shape[1:]
        match shape:
            case (_, _):
                return cls(axis=None, scale=scale)
            case (1 | 3, _, _):
                return cls(axis=0, scale=scale)
            case (_, _, 1 | 3):
                return cls(axis=2, scale=scale)
        raise ValueError(f"An image of {name} has shape {shape}. Give H×W, 1×H×W, 3×H×W or H×W×3.")

    def to_pixels(self, images: np.ndarray, device: torch.device) -> Tensor:
        """The caller's images as `[N, C, H, W]` floats, with white at 1."""
        pixels = torch.from_numpy(np.array(images, np.float32)).to(device) / self.scale
        if self.axis is None:
            return pixels[:, None]
        axis_in_batch = self.axis + 1
        return pixels.movedim(axis_in_batch, 1).contiguous()

    def from_pixels(self, x: Tensor) -> Tensor:
        """The reverse of `to_pixels`, as a tensor."""
        if self.axis is None:
            return x[:, 0] * self.scale
        axis_in_batch = self.axis + 1
        return x.movedim(1, axis_in_batch).contiguous() * self.scale


class _Adapter(nn.Module):
    """Feeds the model pixels in the layout of its training data, and keeps its last output as it came."""

    def __init__(self, network: Network, layout: Layout) -> None:
        super().__init__()
        self.inner = network.module
        self.output = torch.empty(0)
        self._name = network.name
        self._layout = layout

    def forward(self, x: Tensor) -> Tensor:
        scores = class_scores(self.inner(self._layout.from_pixels(x)), len(x), self._name)
        self.output = scores.detach()
        return scores


class Reader:
    """Reads a copy of the caller's model, and the last `neuron_num` of its neurons, which `layers` describes."""

    def __init__(self, model: Any, train_dataset: np.ndarray, neuron_num: int) -> None:
        if not isinstance(model, nn.Module):
            raise TypeError(f"The model must be a torch.nn.Module, not {type(model).__name__}.")
        network = Network.copy_of(type(model).__name__, model)
        self.device = pick_device("auto")
        self.layout = Layout.of("train_dataset", train_dataset)
        self._adapter = _Adapter(network, self.layout)
        self._neuron_num = neuron_num

        sample = self.layout.to_pixels(train_dataset[:_SAMPLE_IMAGES], self.device)
        _, channels, height, width = sample.shape
        adapted = replace(network, module=self._adapter, shape=(channels, height, width))
        spec = ModelSpec(adapted.name, in_memory=adapted, convention="weighted")
        self.model = spec.open(to_host(to_bytes(sample)), self.device)
        self.layers = _last_neurons(self.model.layers, neuron_num)

    @torch.no_grad()
    def read(self, pixels: Tensor) -> tuple[Reading, Tensor]:
        """The reading of `[N, C, H, W]` floats, which are not rounded, and the model's own output for them."""
        reading = self.model.probe(pixels)
        measured = reading.neurons[:, -self._neuron_num :]
        return replace(reading, neurons=measured), self._adapter.output


def _last_neurons(layers: list[Layer], count: int) -> list[Layer]:
    """The layers that hold the last `count` neurons, the first of them narrowed to its share."""
    kept: list[Layer] = []
    for layer in reversed(layers):
        if count <= 0:
            break
        kept.insert(0, replace(layer, width=min(count, layer.width)))
        count -= layer.width
    return kept


def require_count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}.")
    if int(value) <= 0:
        raise ValueError(f"{name} must be above 0, not {value}.")
    return int(value)


def require_array(name: str, value: Any) -> np.ndarray:
    if not isinstance(value, np.ndarray):
        raise TypeError(f"{name} must be a numpy.ndarray, not {type(value).__name__}.")
    if value.size == 0:
        raise ValueError(f"{name} is empty. Give at least one value.")
    return value
