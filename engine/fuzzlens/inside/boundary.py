"""A map of the model's answer over a plane of images. It needs only logits."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from fuzzlens.inside.exemplars import is_small
from fuzzlens.inside.scene import Naming
from fuzzlens.inside.tracing import pixels_of
from fuzzlens.models import Classifier
from fuzzlens.models.outputs import predicted_classes
from fuzzlens.models.pixels import to_bytes, to_host
from fuzzlens.pictures import data_url, is_photograph
from fuzzlens.text import class_name

Point = tuple[float, float]

_STOPS = 25  # along each axis; with these counts, a seed and its finding lie on the grid
_STOPS_OF_A_LARGE_MODEL = 7
_THUMBNAIL_SIDE = 160
_MAX_CLASSES = 24  # that the map can draw; the rarest others are left to their neighbours


@dataclass(frozen=True)
class Axis:
    """One direction of the plane. A value is shown times `scale`, and followed by `unit`."""

    title: str
    low: float
    high: float
    scale: float = 1
    unit: str = ""


@dataclass(frozen=True)
class Plane:
    """Images over two axes. `images` makes uint8 `[N, C, H, W]` of N values of each.

    The `path` leads from the seed to the changed image, or holds only the seed.
    """

    x: Axis
    y: Axis
    images: Callable[[np.ndarray, np.ndarray], Tensor]
    path: Sequence[Point]


def attack_plane(model: Classifier, seed: np.ndarray, changed: np.ndarray, title: str) -> Plane:
    """The straight line from a seed through its changed copy, and across it a random change of the same size."""
    start = pixels_of(model, seed)
    change = pixels_of(model, changed) - start
    across = random_like(change)

    def images(x: np.ndarray, y: np.ndarray) -> Tensor:
        return to_bytes(start + per_image(x) * change + per_image(y) * across)

    x_axis = Axis(title, -1, 2, 100, "%")
    y_axis = Axis("random noise of the same size", -1.5, 1.5, 100, "%")
    return Plane(x_axis, y_axis, images, path=[(0, 0), (1, 0)])


def random_like(change: Tensor) -> Tensor:
    """The same values in random places and with random signs, so that every norm is the same."""
    generator = torch.Generator().manual_seed(0)
    shuffled = change.flatten()[torch.randperm(change.numel(), generator=generator)]
    signs = 2 * torch.randint(2, shuffled.shape, generator=generator) - 1
    return (shuffled * signs).view_as(change)


def per_image(values: np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.float32).view(-1, 1, 1, 1)


def boundary_map(model: Classifier, plane: Plane, image_shape: tuple[int, ...], naming: Naming) -> dict[str, Any]:
    """The model's answer at each point of a grid, row by row from the lowest y, with a sheet of the images.

    `margins` holds, for each class that wins somewhere, how far its logit is below the best at each point. The
    drawing interpolates those between the points.
    """
    stops = _STOPS if is_small(model, image_shape) else _STOPS_OF_A_LARGE_MODEL
    x, y = _grid(plane, stops)
    batch = model.batch_size_for(image_shape)
    parts = []
    thumbnails = []
    for start in range(0, len(x), batch):
        images = plane.images(x[start : start + batch], y[start : start + batch])
        parts.append(model.answer(images))
        thumbnails.append(_thumbnails(images))
    logits = torch.cat(parts)
    answers = predicted_classes(logits)
    # NaN or infinity is a class of its own, after the last.
    is_finite = logits.isfinite().all(1, keepdim=True)
    logits = torch.cat([logits.where(is_finite, -1e3), torch.where(is_finite, -1e9, 0)], 1)
    winners, counts = answers.unique(return_counts=True)
    drawn = winners[counts.argsort(descending=True, stable=True)[:_MAX_CLASSES]].tolist()
    margins = (logits - logits.amax(1, keepdim=True)).clamp_min(-1e3)[:, drawn].T
    names = {number: class_name(number, naming.class_names) for number in winners.tolist()}
    return {
        "x": vars(plane.x),
        "y": vars(plane.y),
        "stops": stops,
        "path": [list(point) for point in plane.path],
        "label": naming.label,
        "names": names | {model.classes: "no answer"},
        "classes": drawn,
        "margins": margins.double().round(decimals=2).tolist(),
        "answers": answers.tolist(),
        "confidence": logits.softmax(1).amax(1).double().round(decimals=3).tolist(),
        "sheet": _sheet(np.concatenate(thumbnails), stops),
        "smooth": is_photograph(image_shape),
        "aspect": image_shape[1] / image_shape[0],
    }


def nearest_mistake(plane: Plane, boundary: dict[str, Any]) -> Point | None:
    """The point of a map that is nearest to the seed, among those where the answer is not the label."""
    x, y = _grid(plane, boundary["stops"])
    seed_x, seed_y = plane.path[0]
    distances = np.hypot((x - seed_x) / np.ptp(x), (y - seed_y) / np.ptp(y))
    wrong = np.flatnonzero(np.array(boundary["answers"]) != boundary["label"])
    if len(wrong) == 0:
        return None
    nearest = wrong[distances[wrong].argmin()]
    return float(x[nearest]), float(y[nearest])


def _grid(plane: Plane, stops: int) -> tuple[np.ndarray, np.ndarray]:
    x, y = np.meshgrid(*(np.linspace(axis.low, axis.high, stops).round(9) for axis in (plane.x, plane.y)))
    return x.flatten(), y.flatten()


def _thumbnails(images: Tensor) -> np.ndarray:
    factor = _THUMBNAIL_SIDE / max(images.shape[2:])
    if factor < 1:
        images = F.interpolate(images.float(), scale_factor=factor, mode="area").round().byte()
    return to_host(images)


def _sheet(thumbnails: np.ndarray, stops: int) -> str:
    """All the images as one picture, in the order of the grid. Photographs would be megabytes as a PNG."""
    _, height, width, channels = thumbnails.shape
    rows = thumbnails.reshape(stops, stops, height, width, channels).swapaxes(1, 2)
    sheet = rows.reshape(stops * height, stops * width, channels)
    if not is_photograph((height, width)):
        return data_url(sheet, side=max(sheet.shape))
    file = io.BytesIO()
    Image.fromarray(sheet.squeeze()).save(file, "JPEG", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
