"""One criterion on one layer, an image at a time."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage import NeuronSpace, Profile, Tracker
from fuzzlens.coverage.activation import scale_layer
from fuzzlens.coverage.profile import profile_of
from fuzzlens.models import Reading
from fuzzlens.models.neurons import spans
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.teaching.lesson_model import LessonModel

_IDEAL_WIDTH = 16  # of a layer that fits on a screen
_READABLE_WIDTHS = range(5, 21)


@dataclass(frozen=True)
class Lesson:
    """A criterion's state after some images. Arrays have a row per neuron.

    Attributes:
        covered, fresh: bool `[neurons, cells]`; `fresh` are those that the last image was the first to hit.
        position: where the last image put each neuron, from 0 to 1 over the layer (NC, top-k) or over the neuron's
            profiled range, which it may leave. None before any image.
        curve: the share covered after each image.
    """

    covered: np.ndarray
    fresh: np.ndarray
    position: np.ndarray | None
    curve: list[float]


def first_layer(lesson_model: LessonModel, criterion: CriterionSettings) -> int:
    """The index of the layer that a lesson opens on: one that fits on a screen."""
    widths = [layer.width for layer in lesson_model.model.layers]
    # A criterion with no profile goes by ranks, which change little from image to image in an early layer.
    if not criterion.needs_profile and widths[-1] in _READABLE_WIDTHS:
        return len(widths) - 1
    return int(np.argmin([abs(width - _IDEAL_WIDTH) for width in widths]))


def lesson(lesson_model: LessonModel, criterion: CriterionSettings, layer: int, images: int, profiled: int) -> Lesson:
    """What the first `images` of the model's sample cover, with ranges taken from `profiled` training images."""
    model = lesson_model.model
    chosen_layer = model.layers[layer]
    span = spans(model.layers)[layer]
    profile = None
    if criterion.needs_profile:
        training_values = lesson_model.training_neurons[:profiled, span]
        error_message = f"{model.network.name} gives NaN or infinity on its training images."
        profile = profile_of(iter([training_values]), [chosen_layer], error_message)
    tracker = Tracker([criterion], NeuronSpace([chosen_layer], profile, model.device))

    values = lesson_model.reading.neurons[:images, span]
    earlier_gains = _add(tracker, values[:-1])
    covered_before_last = _covered_cells(tracker, criterion, chosen_layer.width)
    last_gain = _add(tracker, values[-1:])
    covered = _covered_cells(tracker, criterion, chosen_layer.width)
    return Lesson(
        covered=covered,
        fresh=covered & ~covered_before_last,
        position=_last_position(values, profile) if images else None,
        curve=(np.cumsum([0, *earlier_gains, *last_gain]) / covered.size).tolist(),
    )


def _add(tracker: Tracker, values: Tensor) -> list[int]:
    """Add `[images, neurons]` values to the coverage, and return the number of new cells that each image hit."""
    if len(values) == 0:
        return []
    reading = Reading(logits=values, neurons=values)  # no criterion of a lesson reads the logits
    (gains,) = tracker.update(reading, torch.ones(len(values), dtype=torch.bool))
    return gains.tolist()


def _covered_cells(tracker: Tracker, criterion: CriterionSettings, neurons: int) -> np.ndarray:
    """Which cells are covered, as bool `[neurons, cells]`."""
    packed = tracker.state()[f"{criterion.spelling}/covered"]
    bits = np.unpackbits(packed, count=neurons * criterion.cells_per_neuron)
    return bits.reshape(neurons, -1).astype(bool)


def _last_position(values: Tensor, profile: Profile | None) -> np.ndarray:
    if profile is None:
        return scale_layer(values)[-1].numpy()
    ranges = (profile.high - profile.low).clamp_min(1e-9)
    return ((values[-1] - profile.low) / ranges).numpy()
