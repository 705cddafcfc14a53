"""What a neuron responds to: the patches of real images that excite it most and least, and its usual values."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzlens.inside.stages import POINT, MapShape
from fuzzlens.inside.tracing import as_maps, pixels_of, trace
from fuzzlens.models import Classifier
from fuzzlens.models.neurons import LayerOutput
from fuzzlens.models.pixels import to_bytes, to_device, to_host, to_unit
from fuzzlens.pictures import data_url, is_photograph

PATCHES = 8  # at each end
_FIELD_SHARE = 0.9  # of a unit's gradient that its patch holds
_LEAST_SIDE = 5  # pixels
_PICTURE_SIDE = 96
_SMALL_MODEL_BATCH = 64


def is_small(model: Classifier, image_shape: tuple[int, ...]) -> bool:
    """Whether the model is quick enough to read hundreds of images while someone waits."""
    return model.batch_size_for(image_shape) >= _SMALL_MODEL_BATCH


@dataclass(frozen=True)
class _Extremes:
    """For each image and neuron, `[images, width]`: the strongest value at one end, and its place in the flat map."""

    values: Tensor
    places: Tensor


class Exemplars:
    """Reads some uint8 `[N, H, W, C]` images once, and keeps only where each neuron peaks and dips in each.

    Attributes:
        neurons: the neurons' values, `[images, neurons]`.
    """

    def __init__(self, model: Classifier, images: np.ndarray) -> None:
        self._model = model
        self._images = images
        self._shapes = trace(model, images[0]).shapes
        self._fields: dict[int, int] = {}
        peaks = defaultdict(list)
        dips = defaultdict(list)

        def keep(output: LayerOutput) -> None:
            maps = as_maps(output.by_neuron(output.tensor), self._shapes[output.index]).flatten(2)
            peaks[output.index].append(maps.max(2))
            dips[output.index].append(maps.min(2))

        batches = to_device(images, model.device).split(model.batch_size_for(images.shape[1:]))
        with torch.no_grad():
            self.neurons = torch.cat([model.probe(to_unit(batch), keep).neurons for batch in batches])
        self._peaks = {layer: _joined(parts) for layer, parts in peaks.items()}
        self._dips = {layer: _joined(parts) for layer, parts in dips.items()}

    def patches(self, layer: int, channel: int, *, most: bool) -> list[np.ndarray]:
        """The patches on which the neuron is highest, or lowest, each from another image."""
        extremes = (self._peaks if most else self._dips)[layer]
        count = min(PATCHES, max(1, len(self._images) // 2))
        rows = extremes.values[:, channel].topk(count, largest=most).indices.tolist()
        return [self._patch(row, layer, int(extremes.places[row, channel])) for row in rows]

    def plain(self, layer: int, channel: int) -> dict[str, Any]:
        """The patches, as a neuron's card shows them."""
        most = self.patches(layer, channel, most=True)
        least = self.patches(layer, channel, most=False)
        return {
            "most": [data_url(patch, _PICTURE_SIDE) for patch in most],
            "least": [data_url(patch, _PICTURE_SIDE) for patch in least],
            "smooth": is_photograph(most[0].shape),
            "images": len(self._images),
        }

    def _patch(self, row: int, layer: int, place: int) -> np.ndarray:
        """The part of an image that one place of the layer's maps looks at, in the model's own size."""
        image = to_host(to_bytes(self._model.resized(pixels_of(self._model, self._images[row]))))[0]
        shape = self._shapes[layer]
        if shape == POINT:
            return image
        if layer not in self._fields:
            share = _field_share(self._model, self._images[0], layer, shape)
            self._fields[layer] = max(_LEAST_SIDE, round(share * max(image.shape[:2])))
        side = self._fields[layer]
        window = []
        for cell, cells, pixels in zip(divmod(place, shape[1]), shape, image.shape[:2], strict=True):
            start = round((cell + 0.5) * pixels / cells - side / 2)
            start = max(0, min(start, pixels - side))
            window.append(slice(start, start + side))
        return image[tuple(window)]


def _joined(parts: list[Any]) -> _Extremes:
    return _Extremes(torch.cat([part.values for part in parts]), torch.cat([part.indices.int() for part in parts]))


def _field_share(model: Classifier, image: np.ndarray, layer: int, shape: MapShape) -> float:
    """The share of the image's side that one place of a layer depends on, by the gradient of its middle place.

    That is the effective receptive field, which in a deep layer is far smaller than the theoretical one. It is at
    most half the image, so that a patch of a transformer, which sees all of it, still points somewhere.
    """
    height, width = shape
    middles = []

    def keep(output: LayerOutput) -> None:
        if output.index == layer:
            maps = as_maps(output.by_neuron(output.tensor), shape)
            middles.append(maps[0, :, height // 2, width // 2].clone())

    pixels = pixels_of(model, image).requires_grad_()
    with torch.enable_grad(), suppress(RuntimeError):
        model.probe(pixels, keep)
        (gradient,) = torch.autograd.grad(middles[0].abs().sum(), pixels)
        by_column = gradient[0].abs().sum((0, 1))
        strongest_first = by_column.sort(descending=True).values.cumsum(0)
        columns = int((strongest_first < _FIELD_SHARE * by_column.sum()).sum()) + 1
        return max(1 / width, min(columns / len(by_column), 0.5))
    return min(3 / width, 0.5)  # with no gradient, the place and its neighbours
