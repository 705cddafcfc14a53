"""One criterion on one layer, an image at a time."""

from dataclasses import dataclass

import numpy as np
import torch

from fuzzlens.coverage import NeuronSpace, Tracker
from fuzzlens.coverage.activation import scale_layer
from fuzzlens.coverage.profile import profile_of
from fuzzlens.models import Reading
from fuzzlens.models.neurons import spans
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.teaching.lesson_model import LessonModel


@dataclass(frozen=True)
class Lesson:
    """The state after some images. Arrays have a row per neuron.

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
    """One that fits on a screen. Ranks change little from image to image in an early layer, so they get the last."""
    widths = [layer.width for layer in lesson_model.model.layers]
    if not criterion.needs_profile and 5 <= widths[-1] <= 20:
        return len(widths) - 1
    return int(np.argmin([abs(width - 16) for width in widths]))


def lesson(lesson_model: LessonModel, criterion: CriterionSettings, layer: int, images: int, profiled: int) -> Lesson:
    """The lab's first `images`, against ranges taken from `profiled` training images."""
    span, layers = spans(lesson_model.model.layers)[layer], [lesson_model.model.layers[layer]]
    complaint = f"{lesson_model.model.network.name} gives NaN or infinity on its training images."
    profile = (
        profile_of(iter([lesson_model.training_neurons[:profiled, span]]), layers, complaint)
        if criterion.needs_profile
        else None
    )
    tracker = Tracker([criterion], NeuronSpace(layers, profile, lesson_model.model.device))
    values, states, gains = lesson_model.reading.neurons[:images, span], [], [0]
    for part in (values[:-1], values[-1:]):
        if len(part):
            gains += tracker.update(Reading(part, part), torch.ones(len(part), dtype=torch.bool))[0].tolist()
        bits = np.unpackbits(
            tracker.state()[f"{criterion.spelling}/covered"], count=layers[0].width * criterion.cells_per_neuron
        )
        states.append(bits.reshape(layers[0].width, -1).astype(bool))
    position = None
    if images:
        last = (
            (values[-1] - profile.low) / (profile.high - profile.low).clamp_min(1e-9)
            if profile
            else scale_layer(values)[-1]
        )
        position = last.numpy()
    return Lesson(states[1], states[1] & ~states[0], position, (np.cumsum(gains) / states[1].size).tolist())
