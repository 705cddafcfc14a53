"""A caller's model and arrays, in whichever layout and scale they have, as the engine reads them."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fuzzlens.models import Classifier, Network, Reading
from fuzzlens.models.devices import pick_device
from fuzzlens.models.outputs import class_scores
from fuzzlens.models.pixels import to_bytes, to_host
from fuzzlens.records import Layer


class Model(nn.Module):
    """Stands where MindSpore's `Model(net)` stood. The bare module does as well."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> Any:
        return self.network(x)


@dataclass(frozen=True)
class Layout:
    """How an image is held: H×W (`axis` None), C×H×W (0) or H×W×C (2), with white at `scale`."""

    axis: int | None
    scale: float

    @classmethod
    def of(cls, name: str, images: np.ndarray) -> "Layout":
        shape, scale = images.shape[1:], 255 if images.dtype.kind in "iu" or images.max() > 16 else 1
        if len(shape) == 2:
            return cls(None, scale)
        if len(shape) != 3 or not {shape[0], shape[2]} & {1, 3}:
            raise ValueError(f"An image of {name} has shape {shape}. Give H×W, 1×H×W, 3×H×W or H×W×3.")
        return cls(0 if shape[0] in (1, 3) else 2, scale)

    def to_pixels(self, images: np.ndarray, device: torch.device) -> Tensor:
        """`[N, C, H, W]` floats, with white at 1."""
        x = torch.from_numpy(np.array(images, np.float32)).to(device) / self.scale
        return x[:, None] if self.axis is None else x.movedim(1 + self.axis, 1).contiguous()

    def from_pixels(self, x: Tensor) -> Tensor:
        return (x[:, 0] if self.axis is None else x.movedim(1, 1 + self.axis).contiguous()) * self.scale


class _Adapter(nn.Module):
    """Feeds the model as its training data was held, and keeps its last output as it came."""

    def __init__(self, network: Network, layout: Layout) -> None:
        super().__init__()
        self.inner, self._name, self._layout, self.output = network.module, network.name, layout, torch.empty(0)

    def forward(self, x: Tensor) -> Tensor:
        scores = class_scores(self.inner(self._layout.from_pixels(x)), len(x), self._name)
        self.output = scores.detach()
        return scores


class Reader:
    """A copy of the model, and the last `neuron_num` of its neurons."""

    def __init__(self, model: Any, train_dataset: np.ndarray, neuron_num: int) -> None:
        if not isinstance(model, nn.Module):
            raise TypeError(f"The model must be a torch.nn.Module, not {type(model).__name__}.")
        network, self.device = Network.copy_of(type(model).__name__, model), pick_device("auto")
        self.layout = Layout.of("train_dataset", train_dataset)
        self._adapter, sample = _Adapter(network, self.layout), self.layout.to_pixels(train_dataset[:16], self.device)
        adapted = replace(network, module=self._adapter, shape=tuple(sample.shape[1:]))  # type: ignore[arg-type]
        self.model = Classifier(adapted, to_host(to_bytes(sample)), self.device, "weighted")
        self.layers: list[Layer] = []
        left = neuron_num
        for layer in reversed(self.model.layers):
            self.layers[:0] = [replace(layer, width=min(left, layer.width))] * (left > 0)
            left -= layer.width
        self._count = neuron_num

    @torch.no_grad()
    def read(self, pixels: Tensor) -> tuple[Reading, Tensor]:
        """The reading, and the model's own output. The pixels are not rounded."""
        reading = self.model.probe(pixels)
        return replace(reading, neurons=reading.neurons[:, -self._count :]), self._adapter.output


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
