"""A model with a few of its images, to change and read one at a time."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzlens.campaign.search.universal_pattern import PatternFitting
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.data import decoding, load_data
from fuzzlens.data.folders import reframe
from fuzzlens.errors import DataError
from fuzzlens.inside.exemplars import Exemplars, is_small
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.messages import Fix
from fuzzlens.models import Reading
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.mutators import Target, build_mutator, choose_fill
from fuzzlens.settings import bundled
from fuzzlens.settings.attacks import UniversalSettings
from fuzzlens.settings.ladders import MAX_SEVERITY
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.stats.intervals import wilson

_MISS_RATE = 0.001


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
        """The value at which it changes nothing."""
        return MutatorSettings.members[self.mutator].neutral[self.parameters[0]]

    @property
    def help(self) -> str:
        return MutatorSettings.members[self.mutator].summary()

    def parameters_at(self, value: float) -> dict[str, float]:
        """All the mutator's parameters, with the slider at this value."""
        return MutatorSettings.members[self.mutator].neutral | dict.fromkeys(self.parameters, value)


# The playground's sliders, in the order in which they are applied.
SLIDERS = (
    Slider("Rotate", "rotate", ("angle",), -90, 90, 1),
    Slider("Shift across", "translate", ("x",), -0.4, 0.4, 0.01),
    Slider("Shift down", "translate", ("y",), -0.4, 0.4, 0.01),
    Slider("Scale", "scale", ("x", "y"), 0.3, 1.8, 0.02),
    Slider("Blur", "blur", ("radius",), 0, 4, 0.1),
    Slider("Contrast", "contrast", ("factor",), 0, 2, 0.05),
    Slider("Noise", "noise", ("std",), 0, 0.8, 0.01),
    Slider("FGSM attack", "fgsm", ("eps",), 0, 0.3, 0.005),
)


def condition_slider(name: str) -> Slider:
    """A slider for a condition's severity."""
    return Slider(MutatorSettings.members[name].title, name, ("severity",), 0, MAX_SEVERITY, 0.1)


@dataclass(frozen=True)
class SliderSweep:
    """The model's probabilities, `[stops, classes]`, at each of the values that one slider was swept through."""

    stops: np.ndarray
    beliefs: np.ndarray


class LessonModel:
    """A model on the CPU, with a fixed sample of its data. It is safe to share between threads.

    `values` are the settings that name the model and the data.

    Attributes:
        small: whether the model is quick, and so gets more images in each demonstration.
        images, labels, reading: the sample. Where the data has no labels, the model's own classes stand in.
        lock: held by whoever runs the model.
    """

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.settings = CampaignSettings.build({**values, "device": "cpu"})
        self.settings.require_same_task()
        self._tested = ModelUnderTest.open(self.settings, InMemoryInputs(), self.settings.layers)
        self.lock = threading.RLock()  # reading a model sets hooks on it
        self.model = self._tested.model
        data = self._tested.data
        self.class_names = data.class_names or tuple(str(label) for label in range(self.model.classes))
        self.small = is_small(self.model, data.shape)

        count = 100 if self.small else 24
        rows = np.random.default_rng(0).permutation(len(data))[:count]
        self._rows = rows
        self.images = data.images[rows]
        self._fill = choose_fill(self.images)
        self.reading = self.read(to_device(self.images, self.model.device))
        self._predictions = self.reading.logits.argmax(1).numpy()
        self.labels = self._predictions if data.labels is None else data.labels[rows]
        self._require_same_task()

    def _require_same_task(self) -> None:
        """Bundled labels go by number, so another task's model would get them, and be called right by chance."""
        right = int((self._predictions == self.labels).sum())
        is_in_doubt = self.settings.data in bundled.DATA and self.settings.model not in bundled.MODELS
        if is_in_doubt and wilson(right, len(self.labels), _MISS_RATE).low <= 1 / self.model.classes:
            raise DataError(
                f"The model reads {right} of {len(self.labels)} images of {self.settings.data} rightly, as guessing "
                "would, so they are not of its task.",
                Fix("choose its own images", "data"),
            )

    def read(self, images: Tensor) -> Reading:
        """One reading of any number of uint8 `[N, C, H, W]` images."""
        with self.lock:
            readings = [self.model.read(batch) for batch in images.split(self._tested.batch_size)]
        logits = torch.cat([reading.logits for reading in readings])
        neurons = torch.cat([reading.neurons for reading in readings])
        return Reading(logits, neurons)

    def varied(self, count: int) -> np.ndarray:
        """Rows of `images` that the model gets right, if it gets any right, of as many classes as possible."""
        rows = np.flatnonzero(self._predictions == self.labels)
        if len(rows) == 0:
            rows = np.arange(len(self.labels))
        _, first_of_each_class = np.unique(self.labels[rows], return_index=True)
        return np.concatenate([rows[first_of_each_class], np.delete(rows, first_of_each_class)])[:count]

    def require_neurons(self) -> None:
        self.model.require_neurons("This lesson", Fix("open the Playground, or choose another model"))

    @cached_property
    def exemplars(self) -> Exemplars:
        """Of a sample of the training data or, with none known, of the data itself."""
        source = self.settings.profile_source
        data = reframe(load_data(source), self._tested.framing) if source else self._tested.data
        count = 1000 if self.small else 40
        rows = np.random.default_rng(1).permutation(len(data))[:count]
        with self.lock:
            return Exemplars(self.model, data.images[rows])

    @property
    def training_neurons(self) -> Tensor:
        return self.exemplars.neurons

    def pattern_fitting(self, settings: UniversalSettings, row: int) -> PatternFitting:
        """The fitting of a universal perturbation to other images than this row of `images`."""
        return PatternFitting.beside([self._rows[row]], settings, self._tested)

    def frame(self, content: bytes) -> np.ndarray:
        """A user's image file, in the shape of the data."""
        try:
            decoding.measure(content)
        except decoding.UnreadableError as error:
            raise DataError(f"That file cannot be used: it is {error}. Choose a JPEG or a PNG.") from None
        return self._tested.framing.apply(decoding.decode(content))

    def mutate(self, images: Tensor, label: int, name: str, rows: np.ndarray) -> Tensor:
        """Apply the mutator `name` to uint8 images of the class `label`, with one of its `rows` for each."""
        mutator = build_mutator(MutatorSettings.parse(name), self._fill)
        target = Target.of(self.model, torch.full((len(images),), label))
        with self.lock:
            if mutator.settings.kind == "gradient":
                self.model.require_gradient(images, mutator.settings.title)
            return mutator.mutate(images, rows, target).images

    def slid(self, image: np.ndarray, label: int, positions: Mapping[Slider, np.ndarray]) -> Tensor:
        """Copies of an image, each with the sliders at positions of its own. Conditions come just before the attack."""
        count = len(next(iter(positions.values())))
        images = to_device(image[None], self.model.device).repeat(count, 1, 1, 1)
        *before_attack, attack = SLIDERS
        conditions = [slider for slider in positions if slider not in SLIDERS]
        for slider in (*before_attack, *conditions, attack):
            if slider in positions and (positions[slider] != slider.neutral).any():
                images = self._slide(images, label, slider, positions[slider])
        return images

    def changed(self, image: np.ndarray, label: int, values: Mapping[Slider, float]) -> np.ndarray:
        """The image with the sliders at these values."""
        return to_host(self.slid(image, label, {slider: np.array([value]) for slider, value in values.items()}))[0]

    def sweep(self, image: np.ndarray, label: int, values: Mapping[Slider, float], swept: Slider) -> SliderSweep:
        """One slider from end to end and through its own value, with the others at theirs."""
        stops = np.union1d(np.linspace(swept.low, swept.high, 31 if self.small else 7), [values[swept]])
        positions = {slider: np.full(len(stops), value) for slider, value in values.items()} | {swept: stops}
        logits = self.read(self.slid(image, label, positions)).logits
        return SliderSweep(stops, logits.softmax(1).numpy())

    def answer(self, image: np.ndarray) -> int:
        return int(self.read(to_device(image[None], self.model.device)).logits.argmax())

    def _slide(self, images: Tensor, label: int, slider: Slider, positions: np.ndarray) -> Tensor:
        """Apply one slider, at its own position for each image."""
        mutator = build_mutator(MutatorSettings.parse(slider.mutator))
        keys = np.zeros(len(images))  # the same noise at every position, so that only its strength changes
        rows = mutator.rows_for(keys, [slider.parameters_at(position) for position in positions])
        return self.mutate(images, label, slider.mutator, rows)
