"""A model with a few of its images, to change and read one at a time."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzlens.campaign.model_under_test import InMemoryInputs, ModelUnderTest
from fuzzlens.coverage.activation import scale_layer
from fuzzlens.data import decoding, load_data
from fuzzlens.data.folders import reframe
from fuzzlens.errors import DataError
from fuzzlens.models import Reading
from fuzzlens.models.neurons import spans
from fuzzlens.models.outputs import top_five
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.mutators import Target, build_mutator
from fuzzlens.records import Top
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.mutators import MutatorSettings


@dataclass(frozen=True)
class Slider:
    """One slider: it sets these parameters of a mutator, and leaves the others neutral."""

    title: str
    mutator: str
    parameters: tuple[str, ...]
    low: float
    high: float
    step: float

    @property
    def neutral(self) -> float:
        return MutatorSettings.members[self.mutator].neutral[self.parameters[0]]

    @property
    def help(self) -> str:
        return MutatorSettings.members[self.mutator].summary()


DIALS = (
    Slider("Rotate", "rotate", ("angle",), -90, 90, 1),
    Slider("Shift across", "translate", ("x",), -0.4, 0.4, 0.01),
    Slider("Shift down", "translate", ("y",), -0.4, 0.4, 0.01),
    Slider("Scale", "scale", ("x", "y"), 0.3, 1.8, 0.02),
    Slider("Blur", "blur", ("radius",), 0, 4, 0.1),
    Slider("Contrast", "contrast", ("factor",), 0, 2, 0.05),
    Slider("Noise", "noise", ("std",), 0, 0.8, 0.01),
    Slider("FGSM attack", "fgsm", ("eps",), 0, 0.3, 0.005),
)


@dataclass(frozen=True)
class Trial:
    """`active` holds each layer's neurons scaled to [0, 1]; the sweep's arrays, a value per stop of one dial."""

    image: np.ndarray
    top: Top
    active: list[np.ndarray]
    stops: np.ndarray
    beliefs: np.ndarray  # [stops, classes]


class LessonModel:
    """Safe to share between threads. `values` are the settings that name the model and the data."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.settings = CampaignSettings.build({**values, "device": "cpu"})
        self._subject, self._lock = ModelUnderTest.open(self.settings, InMemoryInputs(), ()), threading.RLock()
        self.model, data = self._subject.model, self._subject.data
        self.class_names = data.class_names or tuple(map(str, range(self.model.classes)))
        self.small = self._subject.batch_size >= 64
        rows = np.random.default_rng(0).permutation(len(data))[: 100 if self.small else 24]
        self.images = data.images[rows]
        self.reading = self.read(to_device(self.images, self.model.device))
        self.labels = self.reading.logits.argmax(1).numpy() if data.labels is None else data.labels[rows]

    def read(self, images: Tensor) -> Reading:
        with self._lock:
            parts = [self.model.read(batch) for batch in images.split(self._subject.batch_size)]
        return Reading(torch.cat([each.logits for each in parts]), torch.cat([each.neurons for each in parts]))

    def varied(self, count: int) -> np.ndarray:
        """Rows of `images` that the model gets right, of as many classes as possible."""
        right = np.flatnonzero(self.reading.logits.argmax(1).numpy() == self.labels)
        rows = right if len(right) else np.arange(len(self.labels))
        firsts = np.unique(self.labels[rows], return_index=True)[1]
        return np.concatenate([rows[firsts], np.delete(rows, firsts)])[:count]

    @cached_property
    def training_neurons(self) -> Tensor:
        """The neurons on a sample of the training data or, with none known, on the data itself."""
        source = self.settings.profile_source
        data = reframe(load_data(source), self._subject.framing) if source else self._subject.data
        rows = np.random.default_rng(1).permutation(len(data))[: 1000 if self.small else 40]
        return self.read(to_device(data.images[rows], self.model.device)).neurons

    def frame(self, content: bytes) -> np.ndarray:
        """A user's image file, in the shape of the data."""
        try:
            decoding.measure(content)
        except decoding.UnreadableError as error:
            raise DataError(f"That file cannot be used: it is {error}. Choose a JPEG or a PNG.") from None
        return self._subject.framing.apply(decoding.decode(content))

    def mutate(self, images: Tensor, label: int, name: str, rows: np.ndarray) -> Tensor:
        """`rows` as a mutator draws them, one for each of the uint8 images."""
        mutator, labels = build_mutator(MutatorSettings.parse(name)), torch.full((len(images),), label)
        with self._lock:
            if mutator.settings.kind == "gradient":
                self.model.require_gradient(images, mutator.settings.title)
            return mutator.mutate(images, rows, Target(labels, self.model.loss_gradient)).images

    def glance(self, image: np.ndarray) -> Trial:
        """The image as it is."""
        return self.trial(image, 0, {}, None)

    def trial(self, image: np.ndarray, label: int, values: Mapping[Slider, float], swept: Slider | None) -> Trial:
        """The image under every dial and, in the same batch, under each stop of the one that is `swept`."""
        stops = np.linspace(swept.low, swept.high, 31 if self.small else 7) if swept else np.empty(0)
        images = to_device(image[None], self.model.device).repeat(1 + len(stops), 1, 1, 1)
        for dial in DIALS:
            column = np.full(len(images), float(values.get(dial, dial.neutral)))
            column[1:] = stops if dial == swept else column[0]
            if (column != dial.neutral).any():
                member = MutatorSettings.members[dial.mutator]
                columns = [
                    column if key in dial.parameters else 0 * column + member.neutral[key]
                    for key in member.model_fields
                ]
                images = self.mutate(images, label, dial.mutator, np.stack([0 * column, *columns], 1))
        reading = self.read(images)
        active = [scale_layer(reading.neurons[:1, span])[0].numpy() for span in spans(self.model.layers)]
        return Trial(
            to_host(images[:1])[0],
            top_five(reading.logits[:1])[0],
            active,
            stops,
            reading.logits[1:].softmax(1).numpy(),
        )
