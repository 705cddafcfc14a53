"""Other ways to feed a model, each of which puts right some of the usual mistakes, and its answers when so fed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from fuzzlens.data.folders import FileStream
from fuzzlens.health.answers import CleanAnswers, Guesses
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.network import Origin
from fuzzlens.models.pixels import to_device
from fuzzlens.settings.model_options import MAX_SIDE, NORMALISATIONS

_NEGATIVE = "negative"  # stands where a setting would: none inverts the images
_USUAL_SIDES = (16, 32, 48, 64, 96, 128, 160, 224, 299)
_NEAR = 2.4  # times a side, or a part of it
_CIFAR_SIDE = 64  # above this, CIFAR-10's normalisation would only be mistaken for ImageNet's, which is much like it
_LEAST_GAIN = 0.03
_LEAST_GAIN_BY_SIZE = 0.06  # a model often gains a few points at a somewhat larger size than it was trained on


@dataclass(frozen=True)
class Adjustment:
    """One setting with another value.

    Attributes:
        diagnosis: the sentence that names the mistake.
        change: what is done about it, as it reads after "With".
        least_gain: the accuracy that it must add to be worth naming.
        is_far: whether it is too unlikely, or too slow, to try on a model that works fairly well.
    """

    setting: str
    value: str
    diagnosis: str
    change: str
    least_gain: float = _LEAST_GAIN
    is_far: bool = False


Feeding = frozenset[Adjustment]
"""Adjustments for different settings. With none, the model is fed as it is."""


def settings_of(feeding: Feeding) -> dict[str, str]:
    return dict(
        sorted((adjustment.setting, adjustment.value) for adjustment in feeding if adjustment.setting != _NEGATIVE)
    )


def adjustments(tested: ModelUnderTest) -> Iterator[Adjustment]:
    """All that is worth a try. What was published with the model's own weights is not in doubt."""
    network = tested.model.network
    channels, height, width = network.shape or (tested.data.shape[2], *tested.data.shape[:2])
    if network.origin("normalise") != Origin.PUBLISHED:
        unsuited = {"mnist": channels != 1, "cifar10": channels == 1 or max(height, width) > _CIFAR_SIDE}
        for name, normalisation in NORMALISATIONS.items():
            if not unsuited.get(name) and normalisation != (network.normalisation or NORMALISATIONS["none"]):
                yield Adjustment("normalise", name, "The normalisation is likely wrong.", f"the normalisation {name!r}")
    if channels == 3 and network.channel_order == "rgb":
        yield Adjustment("channels", "bgr", "The model seems to expect BGR, as OpenCV reads.", "red and blue swapped")
    elif channels == 3:
        yield Adjustment("channels", "rgb", "The model seems to expect RGB, and is given BGR.", "red and blue swapped")
    yield Adjustment(
        _NEGATIVE, "", "The model seems to expect the negative of these images.", "black and white swapped"
    )
    if network.origin("size") != Origin.PUBLISHED:
        yield from _other_sizes(tested, (height, width))


def _other_sizes(tested: ModelUnderTest, given: tuple[int, int]) -> Iterator[Adjustment]:
    images = tested.data.images
    own = (images.files.usual_shape if isinstance(images, FileStream) else tested.data.shape)[:2]
    for height, width in dict.fromkeys([own, *((side, side) for side in _USUAL_SIDES)]):
        if (height, width) != given and max(height, width) <= MAX_SIDE:
            is_far = (height, width) != own and not 1 / _NEAR <= height / given[0] <= _NEAR
            change = f"images of {height}×{width}"
            yield Adjustment(
                "size", f"{height}x{width}", "The size is likely wrong.", change, _LEAST_GAIN_BY_SIZE, is_far
            )


class FedModel:
    """A model that is loaded with the very settings that would be advised. Raises `ModelError` if it refuses them."""

    def __init__(self, feeding: Feeding, clean: CleanAnswers) -> None:
        tested = clean.tested
        network = tested.model.network
        spec = ModelSpec(network.name, options=settings_of(feeding), in_memory=network)
        self._model, data = spec.open_like(tested.model, tested.data)
        self._images = data.images
        self._rows = clean.rows
        self._batch_size = self._model.answering_batch_size(data.shape)
        self._is_negative = any(adjustment.setting == _NEGATIVE for adjustment in feeding)
        self._parts: list[Guesses] = []

    def first(self, count: int) -> Guesses:
        """Its rough answers for the first `count` of the clean images. None is read twice."""
        done = sum(map(len, self._parts))
        wanted = self._rows[done:count]
        for start in range(0, len(wanted), self._batch_size):
            logits = self._model.rough_answer(self._batch(wanted[start : start + self._batch_size]))
            self._parts.append(Guesses.of(logits))
        return Guesses.joined(self._parts).first(count)

    def exact_answers(self, count: int) -> np.ndarray:
        """The classes that a run with these settings would get for them."""
        if self._model.rough_precision == "float32":
            return self.first(count).answers
        batches = np.array_split(self._rows[:count], math.ceil(count / self._batch_size))
        return np.concatenate([self._model.predict(self._batch(rows)).cpu().numpy() for rows in batches])

    def _batch(self, rows: np.ndarray) -> Tensor:
        images = self._images[rows]
        return to_device(np.invert(images) if self._is_negative else images, self._model.device)
