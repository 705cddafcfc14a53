"""Drawing test inputs for one model: with which stage of a generator, and with how much refinement."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fuzzlens.gan.generator_file import GeneratorFile
from fuzzlens.gan.learning import draw_noise
from fuzzlens.gan.networks import TRUNCATION
from fuzzlens.gan.refinement import Refinement, Render
from fuzzlens.models import Classifier
from fuzzlens.models.devices import full_precision
from fuzzlens.models.gradients import GRADIENT_PASSES
from fuzzlens.models.pixels import to_bytes
from fuzzlens.models.transfers import upload

_REFINED_AT_ONCE = 64  # a backward pass keeps every feature map of four networks
_PHOTO_WIDENING = 1.2  # of the noise; narrowed, it draws photographs with no subject
_HEAD_START = 0.6  # the share of a transformer's shift of the noise that refinement starts with; more costs variety


class Drawing:
    """Draws images for a model to misread, each aimed at one of its neurons, which count across its layers.

    Args:
        steps: the steps of refinement for each image; by default, as many as the generator was made for.
    """

    def __init__(self, file: GeneratorFile, model: Classifier, steps: int | None = None) -> None:
        self.steps = file.metadata.refinement_steps(steps)
        self._is_steered = file.metadata.draws_steered(model, self.steps)
        self._device = model.device
        self._file = file
        self._refinement = Refinement(file.plain, file.critic, file.keeper, model) if self.steps else None

    @property
    def passes(self) -> int:
        """What an image costs in passes of the model, before it is read."""
        if self.steps == 0:
            return 0
        return GRADIENT_PASSES * self.steps + 1  # the last step's result is scored too

    @torch.no_grad()
    def draw(self, noise: Tensor, labels: Tensor, neurons: np.ndarray) -> Tensor:
        """The uint8 `[batch, C, H, W]` images for this noise."""
        with full_precision(self._device):
            return self._draw(noise, labels, neurons)

    def _draw(self, noise: Tensor, labels: Tensor, neurons: np.ndarray) -> Tensor:
        if self._refinement is None:
            return to_bytes(self._file.steered(noise, labels, neurons))
        parts = []
        for start in range(0, len(noise), _REFINED_AT_ONCE):
            rows = slice(start, start + _REFINED_AT_ONCE)
            first_noise, render = self._start(noise[rows], labels[rows], neurons[rows])
            targets = upload(neurons[rows], noise.device)
            refined = self._refinement.refine(first_noise, render, labels[rows], targets, self.steps)
            parts.append(to_bytes(refined.pixels))
        return torch.cat(parts)

    def draw_any(self, labels: np.ndarray, neurons: np.ndarray, rng: np.random.Generator) -> Tensor:
        """Like `draw`, from new noise."""
        noise = draw_noise(rng, len(labels), self._device, self._file.plain.canvas.noise)
        return self.draw(noise, upload(labels, self._device), neurons)

    def path(self, noise: Tensor, labels: Tensor, neurons: np.ndarray) -> Iterator[Tensor]:
        """The uint8 images before refinement, and after each step of it."""
        if self._refinement is None:
            yield self.draw(noise, labels, neurons)
            return
        first_noise, render = self._start(noise, labels, neurons)
        targets = upload(neurons, noise.device)
        for state in self._refinement.path(first_noise, render, labels, targets, self.steps):
            yield to_bytes(state.pixels)

    @torch.no_grad()
    def _start(self, noise: Tensor, labels: Tensor, neurons: np.ndarray) -> tuple[Tensor, Render]:
        """The noise that refinement starts from, and how it draws.

        The first stage draws, because a transformer's change to the latent map can leave stray marks.
        """
        assert self._refinement is not None
        render = partial(self._file.plain, labels=labels)
        if self._file.plain.canvas.photo:
            noise = first_noise = self._refinement.plainest(_PHOTO_WIDENING * noise, render, labels)
        else:
            first_noise = TRUNCATION * noise
        if self._is_steered:
            steered_noise, _ = self._file.steered.aim(noise, labels, neurons)
            first_noise = torch.lerp(first_noise, steered_noise, _HEAD_START)
        return first_noise, render
