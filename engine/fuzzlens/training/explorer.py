"""A trained generator beside its model and data: for playing with it, and for measuring it."""

import threading
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from fuzzlens.gan import quality
from fuzzlens.gan.generator_file import GeneratorFile
from fuzzlens.gan.learning import draw_noise
from fuzzlens.models.devices import pick_device
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.runs import locate_generator
from fuzzlens.settings.generator import GeneratorSettings
from fuzzlens.training.generator import GeneratorInputs


@dataclass(frozen=True)
class Samples:
    """uint8 `[N, H, W, C]` images, the model's classes for them, and the chosen neuron's scaled output."""

    images: np.ndarray
    predictions: np.ndarray
    outputs: np.ndarray


class GeneratorExplorer:
    """Safe to share between threads: the model's hooks are set by one caller at a time."""

    def __init__(self, source: str, device: str = "cpu") -> None:
        self._bundle = GeneratorFile.load(locate_generator(source), pick_device(device))
        self.metadata, self.settings = (
            self._bundle.metadata,
            GeneratorSettings.build({**self._bundle.metadata.settings, "device": device}),
        )
        self._materials, self._lock = GeneratorInputs.open(self.settings), threading.Lock()
        self._model, self.class_names = self._materials.model, self._materials.data.class_names
        stranger = self.metadata.mismatch(self._model)
        self.warnings = [*([stranger] if stranger else []), *self._materials.warnings()]

    def _samples(self, images: Tensor, neuron: int) -> Samples:
        with self._lock:
            outputs = quality.scaled_neurons(self._model, images)[:, neuron]
            return Samples(to_host(images), quality.predict(self._model, images), outputs)

    def _draw(self, noise: Tensor, label: int, neuron: int) -> Samples:
        labels, neurons = np.full(len(noise), label), np.full(len(noise), neuron)
        return self._samples(quality.draw(self._bundle.steered, noise, labels, neurons), neuron)

    def generated(self, label: int, neuron: int, seed: int, count: int) -> Samples:
        return self._draw(draw_noise(np.random.default_rng(seed), count, self._model.device), label, neuron)

    def real(self, label: int, neuron: int, count: int) -> Samples:
        rows = np.flatnonzero(self._materials.labels == label)[:count]
        return self._samples(to_device(self._materials.data.images[rows], self._model.device), neuron)

    def most_raised(self, label: int) -> int:
        """Of up to 64 neurons spread over the model, the one whose output aiming lifts most above real images'."""
        total = sum(layer.width for layer in self.metadata.layers)
        neurons = np.unique(np.linspace(0, total - 1, 64).round().astype(int)).tolist()
        gains = [
            self.generated(label, neuron, 0, 8).outputs.mean() - self.real(label, neuron, 8).outputs.mean()
            for neuron in neurons
        ]
        return neurons[int(np.argmax(gains))]

    def between(self, label: int, neuron: int, seed: int, stops: int) -> Samples:
        """From the first to the second of `generated`'s images, along an arc, which keeps the noise's usual length."""
        start, end = draw_noise(np.random.default_rng(seed), 2, self._model.device)
        angles = start.new_tensor(np.linspace(0, np.pi / 2, stops))[:, None]
        return self._draw(angles.cos() * start + angles.sin() * end, label, neuron)

    def lineup(self, seed: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """For the naked-eye test: real and generated images of the same classes, and which are generated."""
        rng, data = np.random.default_rng(seed), self._materials.data
        rows = rng.integers(len(data), size=count // 2)
        drawn, _ = quality.draw_any(self._bundle.steered, self._materials.labels[rows], rng)
        order = rng.permutation(2 * len(rows))
        return np.concatenate([data.images[rows], to_host(drawn)])[order], order >= len(rows)

    def assess(self) -> quality.Quality:
        with self._lock:
            judge = self._materials.judge(self._bundle.keeper)
            return quality.assess(self._bundle.steered, self.metadata.classes, self._model, judge, self._materials.data)
