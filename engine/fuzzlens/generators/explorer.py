"""A trained generator beside its model and data: for playing with it, and for measuring it."""

import threading
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fuzzlens.data import ImageSet
from fuzzlens.gan import quality, sampling
from fuzzlens.gan.drawing import Drawing
from fuzzlens.gan.generator_file import REFINEMENT_STEPS, GeneratorFile
from fuzzlens.gan.learning import draw_noise
from fuzzlens.generators.diagnosis import diagnose
from fuzzlens.generators.inputs import GeneratorInputs, generator_warnings, training_facts
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.generators.store import locate_generator, training_of
from fuzzlens.models.devices import pick_device
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.records import warnings_in
from fuzzlens.settings import bundled
from fuzzlens.settings.model_options import with_loading_rules

_OF_VERSION_1 = {"architecture": "small", "pose": True}  # what such a file does not say of its training
_NEURONS_TRIED = 64
_IMAGES_PER_NEURON = 8
_ASSESSED = 2000
_ASSESSED_WITH_REFINEMENT = 500


@dataclass(frozen=True)
class Samples:
    """Some uint8 `[N, H, W, C]` images, the model's class for each, and the chosen neuron's scaled output on each."""

    images: np.ndarray
    predictions: np.ndarray
    outputs: np.ndarray


class GeneratorExplorer:
    """A generator, opened with the model and data that it was trained for. It is safe to share between threads.

    `source` is a bundled generator's name, a training's id or a file. Neurons are numbered across all layers.
    """

    def __init__(self, source: str, device: str = "cpu") -> None:
        self._file = GeneratorFile.load(locate_generator(source), pick_device(device))
        self.metadata = self._file.metadata
        stored = {**_OF_VERSION_1, **with_loading_rules(self.metadata.settings)}
        if training := training_of(source):
            stored = training.as_it_ran(stored)
        self.settings = GeneratorSettings.from_stored({**stored, "device": device})
        self._inputs = GeneratorInputs.open(self.settings)
        self._model = self._inputs.model
        self._lock = threading.Lock()  # reading a model sets hooks on it
        self.class_names = self._inputs.data.class_names
        self.facts = training_facts(self._inputs)
        warnings = [*warnings_in(self.facts), *self._inputs.warnings(), *generator_warnings(source, self.metadata)]
        self.warnings = list(dict.fromkeys(warnings))
        if mismatch := self.metadata.mismatch(self._model):
            self.warnings.insert(0, mismatch)
        self._drawing = Drawing(self._file, self._model)

    def generated(self, label: int, neuron: int, seed: int, count: int) -> Samples:
        """Images of one class that aim at one neuron, from the noise of a random seed, in one pass."""
        return self._draw(self._noise(seed, count), label, neuron)

    def refined(self, label: int, neuron: int, seed: int, count: int) -> list[Samples]:
        """The same images before refinement and after each step. A generator with a pose uses its first stage."""
        steps = self._drawing.steps or REFINEMENT_STEPS[self.metadata.canvas.architecture]
        labels = torch.full((count,), label, device=self._model.device)
        with self._lock:
            drawing = Drawing(self._file, self._model, steps)
            path = list(drawing.path(self._noise(seed, count), labels, np.full(count, neuron)))
        return [self._read(images, neuron) for images in path]

    def _noise(self, seed: int, count: int) -> Tensor:
        return draw_noise(np.random.default_rng(seed), count, self._model.device, self.metadata.canvas.noise)

    def real(self, label: int, neuron: int, count: int) -> Samples:
        """The data's first images of one class."""
        rows = np.flatnonzero(self._inputs.labels == label)[:count]
        return self._read(to_device(self._inputs.data.images[rows], self._model.device), neuron)

    def most_raised(self, label: int) -> int:
        """The neuron whose output aiming lifts most above real images', of up to 64 spread over the model."""
        last_neuron = sum(layer.width for layer in self.metadata.layers) - 1
        candidates = np.unique(np.linspace(0, last_neuron, _NEURONS_TRIED).round().astype(int)).tolist()

        def gain(neuron: int) -> float:
            generated = self.generated(label, neuron, seed=0, count=_IMAGES_PER_NEURON)
            real = self.real(label, neuron, count=_IMAGES_PER_NEURON)
            return generated.outputs.mean() - real.outputs.mean()

        return max(candidates, key=gain)

    def between(self, label: int, neuron: int, seed: int, stops: int) -> Samples:
        """Images on the way from the first to the second of those that `generated` gives."""
        start, end = self._noise(seed, 2)
        # An arc keeps the noise's usual length, which a straight line would shorten.
        angles = start.new_tensor(np.linspace(0, np.pi / 2, stops))[:, None]
        return self._draw(angles.cos() * start + angles.sin() * end, label, neuron)

    def lineup(self, seed: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The naked-eye test: real and generated images of the same classes, shuffled, and which are generated."""
        rng = np.random.default_rng(seed)
        data = self._inputs.data
        rows = rng.integers(len(data), size=count // 2)
        neurons = rng.integers(sum(self._file.steered.widths), size=len(rows))
        with self._lock:
            generated = self._drawing.draw_any(self._inputs.labels[rows], neurons, rng)
        images = np.concatenate([data.images[rows], to_host(generated)])
        is_generated = np.repeat([False, True], len(rows))
        order = rng.permutation(len(images))
        return images[order], is_generated[order]

    def assess(self, count: int | None = None) -> quality.Quality:
        """The quality of `count` images as a campaign draws them; by default, fewer if each is refined."""
        refining = self._drawing if self._drawing.steps else None
        if count is None:
            count = _ASSESSED_WITH_REFINEMENT if refining else _ASSESSED
        with self._lock:
            judge = self._inputs.judge(self._file.keeper)
            classes = self.metadata.classes
            data, real_images = self._real_images()
            measured = quality.assess(self._file.steered, classes, self._model, judge, data, count, refining)
        return replace(measured, real_images=real_images)

    def diagnosis(self, measured: quality.Quality) -> list[str]:
        """What the measures say is wrong, unless its training warned of the same, and so knows the cause better."""
        known = {warning.partition(":")[0] for warning in self.warnings}
        return [note for note in diagnose(measured.vitals, steered=True) if note.partition(":")[0] not in known]

    def _real_images(self) -> tuple[ImageSet, str]:
        """The images to compare with, and which they are. A model does better on those that it was trained on."""
        test_data = bundled.held_out_data_for(self.settings.data)
        if test_data is None:
            return self._inputs.data, "those that the generator learnt, on which the model may have been trained too"
        return GeneratorInputs.open(self.settings.model_copy(update={"data": test_data})).data, f"from {test_data}"

    def _draw(self, noise: Tensor, label: int, neuron: int) -> Samples:
        labels = np.full(len(noise), label)
        neurons = np.full(len(noise), neuron)
        return self._read(sampling.draw(self._file.steered, noise, labels, neurons), neuron)

    def _read(self, images: Tensor, neuron: int) -> Samples:
        with self._lock:
            reading = sampling.read(self._model, images)
        return Samples(
            images=to_host(images),
            predictions=sampling.predictions_in(reading),
            outputs=sampling.scaled_neurons_in(reading, self._model)[:, neuron],
        )
