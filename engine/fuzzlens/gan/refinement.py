"""Refining a generator's noise by gradient, until the model misreads an image that still shows its class.

Only the noise moves, so every image on the way is one that the generator draws: the handwriting changes, and no pixel
noise is added. The steps may be taken in reduced precision, since whoever gets an image reads it again in float32.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fuzzlens.gan.learning import draw_noise
from fuzzlens.gan.likeness import Centring
from fuzzlens.gan.networks import AnyDiscriminator, AnyLabelClassifier, Generator
from fuzzlens.models import Classifier, Reading
from fuzzlens.models.devices import precision_for, reduced_precision
from fuzzlens.models.outputs import lead


class _Limits(NamedTuple):
    """What keeps the class plain. A photograph's is soon lost.

    Attributes:
        rate: the root mean square of a first step, in standard deviations of the noise.
        label_margin: the lead in logits that the label classifier should give the class.
        anchor: the weight of the squared distance from the first noise.
        candidates: the draws among which a photograph's first noise is chosen.
    """

    rate: float
    label_margin: float
    anchor: float
    candidates: int = 1


_LIMITS = {"small": _Limits(0.3, 6, 0.1), "photo": _Limits(0.08, 10, 0.3, 32), "large-photo": _Limits(0.06, 3, 0.2, 16)}
_LAST_RATE = 0.03
_MOMENTUM = 0.6
_ERROR_MARGIN = 0.5  # in logits
_NEURON_GOAL = 0.75  # of the range of the layer's other neurons; NC counts a neuron from 0.6
_NEURON_WEIGHT = 3.0
_CENTRE_WEIGHT = 2.0
_NOISE_WEIGHT = 0.02
_ORDINARY_IMAGES = 128

Render = Callable[[Tensor], Tensor]
"""Draws `[batch, C, H, W]` pixels from `[batch, length]` noise, differentiably."""


@dataclass(frozen=True)
class Refined:
    """Each image's best state so far: its noise, its pixels in [0, 1], and its `[batch]` loss."""

    noise: Tensor
    pixels: Tensor
    loss: Tensor

    def improved_by(self, other: "Refined") -> "Refined":
        is_better = other.loss < self.loss
        return Refined(
            noise=torch.where(is_better[:, None], other.noise, self.noise),
            pixels=torch.where(is_better[:, None, None, None], other.pixels, self.pixels),
            loss=torch.where(is_better, other.loss, self.loss),
        )


class Refinement:
    """The refinement of images for one model. No image depends on the rest of its batch.

    Args:
        plain, critic, keeper: a first stage's generator, discriminator and label classifier. None is changed.
    """

    def __init__(
        self, plain: Generator, critic: AnyDiscriminator, keeper: AnyLabelClassifier, model: Classifier
    ) -> None:
        self._critic = critic
        self._keeper = keeper
        self._model = model
        self._limits = _LIMITS[plain.canvas.architecture]
        self._is_photo = plain.canvas.photo
        setting = model.precision_setting if self._is_photo else "float32"
        own_precision = precision_for(nn.ModuleList([plain, critic, keeper]), model.device, setting)
        self._in_own_precision = partial(reduced_precision, model.device, own_precision)
        self._in_models_precision = partial(reduced_precision, model.device, model.rough_precision)
        widths = [layer.width for layer in model.layers]
        self._layer_of = torch.from_numpy(np.repeat(np.arange(len(widths)), widths)).to(model.device)
        self._ends_in_softmax = model.layers[-1].kind == "softmax" and widths[-1] == model.classes
        self._centring = centring_of(plain, model.device)

    @torch.no_grad()
    def plainest(self, noise: Tensor, render: Render, labels: Tensor) -> Tensor:
        """For each row of noise, the one of its rotations that draws the plainest and most real picture of its class.

        Under half of a small generator's photographs show a class at all, and refining cannot give them one.
        """
        candidates = torch.stack([noise.roll(shift, 1) for shift in range(self._limits.candidates)])
        scores = []
        for candidate in candidates:
            with self._in_own_precision():
                realness, plainness = self._judge(render(candidate), labels)
            scores.append(plainness + realness.mean(1))
        return candidates[torch.stack(scores).argmax(0), torch.arange(len(noise), device=noise.device)]

    def _judge(self, pixels: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The discriminator's logits of realism, `[batch, heads]`, and the label classifier's lead for each label."""
        realness, critics_logits = self._critic(pixels, labels)
        if self._is_photo:
            # This discriminator passes on the label classifier's logits. In a grey and soft copy, only shape counts.
            soft = F.avg_pool2d(F.pad(pixels.flip(3), (1, 0, 1, 0), mode="replicate"), 2, stride=1)
            logits = (critics_logits.float() + self._keeper(soft.mean(1, keepdim=True).expand_as(pixels))) / 2
        else:
            logits = self._keeper(pixels)
        return realness.reshape(len(pixels), -1), lead(logits, labels)

    def refine(self, noise: Tensor, render: Render, labels: Tensor, neurons: Tensor, steps: int) -> Refined:
        """The last state of `path`."""
        (last,) = deque(self.path(noise, render, labels, neurons, steps), maxlen=1)
        return last

    def path(self, noise: Tensor, render: Render, labels: Tensor, neurons: Tensor, steps: int) -> Iterator[Refined]:
        """The images at the start, and the best so far after each step. `neurons` count across the model's layers."""
        first_noise = noise.detach()
        best: Refined | None = None
        direction = torch.zeros_like(noise)
        for step in range(steps + 1):
            takes_a_step = step < steps
            with torch.set_grad_enabled(takes_a_step):
                noise = noise.detach().requires_grad_(takes_a_step)
                with self._in_own_precision():
                    pixels = render(noise)
                # Without the anchor, a class's images would all drift to the same few that fool the model best.
                anchor = self._limits.anchor * (noise - first_noise).square().sum(1)
                loss = self._loss(noise, pixels, labels, neurons) + anchor
                total = loss.sum()
            current = Refined(noise.detach(), pixels.detach(), loss.detach())
            best = current if best is None else best.improved_by(current)
            yield best
            if takes_a_step:
                (gradient,) = torch.autograd.grad(total, noise)
                size = gradient.square().mean(1, keepdim=True).sqrt().clamp_min(1e-12)
                direction = _MOMENTUM * direction + (1 - _MOMENTUM) * gradient / size
                rate = max(_LAST_RATE, self._limits.rate * min(1, 2 * (1 - step / steps)))
                noise = current.noise - rate * direction

    def _loss(self, noise: Tensor, pixels: Tensor, labels: Tensor, neurons: Tensor) -> Tensor:
        """Each image's loss, `[batch]`. The hinges stop pushing once their aim is met."""
        with self._in_models_precision():
            reading = self._model.probe(pixels)
        with self._in_own_precision():
            realness, plainness = self._judge(pixels, labels)
        error = F.relu(lead(reading.logits, labels) + _ERROR_MARGIN)
        label = F.relu(self._limits.label_margin - plainness)
        neuron = _NEURON_WEIGHT * self._neuron_shortfall(reading, neurons)
        realism = F.softplus(-realness).mean(1)
        oddness = _NOISE_WEIGHT * noise.square().sum(1)  # the generator learnt to draw well only from likely noise
        loss = error + label + neuron + realism + oddness
        if self._centring:
            loss = loss + _CENTRE_WEIGHT * self._centring.excess(pixels)
        return loss

    def _neuron_shortfall(self, reading: Reading, neurons: Tensor) -> Tensor:
        """How far each image's target neuron is from being active, as a share of its layer's range."""
        values = reading.neurons
        layers = self._layer_of[neurons]
        goal = torch.full_like(values[:, 0], _NEURON_GOAL)
        if self._ends_in_softmax:
            # A probability is active only near the top, and saturates. Its logit has the same order, and a gradient.
            values = torch.cat([values[:, : -self._model.classes], reading.logits], dim=1)
            goal = goal.masked_fill(layers == len(self._model.layers) - 1, 1.05)
        is_elsewhere = self._layer_of != layers[:, None]
        lowest = values.masked_fill(is_elsewhere, torch.inf).amin(1)
        others = values.masked_fill(is_elsewhere, -torch.inf).scatter(1, neurons[:, None], lowest[:, None])
        own = values.gather(1, neurons[:, None])[:, 0]
        return F.relu(goal - (own - lowest) / (others.amax(1) - lowest).clamp_min(1e-6))


@torch.no_grad()
def centring_of(plain: Generator, device: torch.device) -> Centring | None:
    """What keeps images where the first stage draws them. None for data with no plain background."""
    if plain.canvas.fill == "reflect":
        return None
    rng = np.random.default_rng(0)
    labels = torch.arange(_ORDINARY_IMAGES, device=device) % plain.canvas.classes
    ordinary = plain(draw_noise(rng, _ORDINARY_IMAGES, device, plain.canvas.noise), labels)
    return Centring(ordinary, plain.canvas.fill)
