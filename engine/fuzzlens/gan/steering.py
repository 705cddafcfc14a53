"""The second stage of training: steering a generator towards one model's faults and neurons."""

import copy

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fuzzlens.gan.learning import (
    BATCH,
    Losses,
    RealImages,
    adam,
    averaging_share,
    critic_loss,
    descend,
    draw_noise,
    follow,
    rate_schedule,
)
from fuzzlens.gan.likeness import ink_of, loose_ink
from fuzzlens.gan.networks import TRUNCATION, AnyDiscriminator, AnyLabelClassifier, Generator, place
from fuzzlens.gan.objective import Objective
from fuzzlens.gan.refinement import Render, centring_of
from fuzzlens.models import Classifier
from fuzzlens.models.neurons import spans
from fuzzlens.models.outputs import lead

_GENERATOR_RATE = 3e-3
_CRITIC_RATE = 3e-4
_RECONSTRUCTOR_PACE = 0.05  # any faster, and it learns to fool the model with ragged strokes
_ERROR_MARGIN = 1.0  # in logits
_NEURON_MARGIN = 0.05  # as a share of three standard deviations within the layer
_STROKES_WEIGHT = 80.0
_STRAY_WEIGHT = 300.0
_LOOSE_WEIGHT = 6.0
_FAINT_INK = 0.05
_LOOSE_INK = 0.8
_MOST_IN_PIECES = 0.2  # of the real figures, if generated ones are to be in one piece


class Steering:
    """Trains one layer's transformer at each step, in turn, with the discriminator.

    Batch statistics stay as the first stage left them, so an image never depends on the rest of its batch.

    Args:
        plain, critic, keeper: the first stage's generator, discriminator and label classifier. None is changed.
        pose: whether the bounded objective may place the images. If not, the figure itself must change, and the
            reconstructor stays as it is.

    Attributes:
        generator: the running mean of the weights under training, which is what the stage yields.
        networks, optimisers: all that a checkpoint stores, under these keys.
    """

    def __init__(
        self,
        plain: Generator,
        critic: AnyDiscriminator,
        keeper: AnyLabelClassifier,
        model: Classifier,
        real: RealImages,
        objective: Objective,
        pose: bool = True,
    ) -> None:
        self._plain = plain.eval()
        self._critic = copy.deepcopy(critic)
        self.keeper = keeper.eval()
        self._model = model
        self._real = real
        self._objective = objective

        widths = tuple(layer.width for layer in model.layers)
        self._latest = Generator(plain.canvas, widths).to(model.device).eval()
        self._latest.load_state_dict(plain.state_dict(), strict=False)  # the plain generator has no transformers
        self._latest.encoder.requires_grad_(False)
        if objective.kind == "paper" or not pose:
            self._latest.scatter.zero_()  # and the pose head gets no gradient, so every pose stays neutral
        self._changes_the_figure = objective.kind == "bounded" and not pose
        self._centring = centring_of(plain, model.device) if self._changes_the_figure else None
        self._is_in_one_piece = False
        if self._centring:
            sample, _ = real.sample(np.random.default_rng(0), 4 * BATCH)
            is_in_pieces = loose_ink(ink_of(sample, plain.canvas.fill)) >= _LOOSE_INK
            self._is_in_one_piece = bool(is_in_pieces.float().mean() <= _MOST_IN_PIECES)
        self.generator = copy.deepcopy(self._latest)

        optimiser = adam(self._latest.transformers)
        if not self._changes_the_figure:
            reconstructor_weights = list(self._latest.reconstructor.parameters())
            optimiser.add_param_group({"params": reconstructor_weights, "pace": _RECONSTRUCTOR_PACE})
        self.networks = nn.ModuleDict({"generator": self.generator, "latest": self._latest, "critic": self._critic})
        self.optimisers = {"latest": optimiser, "critic": adam(self._critic)}

    def step(self, rng: np.random.Generator, step: int, steps: int) -> Losses:
        """Train on one batch, aimed at random neurons of one layer. This is number `step` of the stage's `steps`."""
        rate_share = rate_schedule(step, steps)
        layer = step % len(self._model.layers)
        real, labels = self._real.sample(rng)
        noise = draw_noise(rng, BATCH, real.device, self._plain.canvas.noise)
        neurons_in_layer = rng.integers(self._model.layers[layer].width, size=BATCH)
        neurons = self._latest.starts[layer] + neurons_in_layer
        if self._changes_the_figure:
            styled, render = self._latest.aim(noise, labels, neurons)
            fake = placed = render(styled)
        else:
            fake, poses = self._latest.draw(noise, labels, neurons)
            placed = place(fake, poses, self._plain.canvas.fill)

        discriminator_loss = critic_loss(self._critic, real, fake, labels)
        descend(self.optimisers["critic"], discriminator_loss, _CRITIC_RATE * rate_share)

        realness, class_logits = self._critic(fake, labels)
        targets = torch.from_numpy(neurons_in_layer).to(real.device)
        if self._objective.kind == "paper":
            terms = self._paper_terms(fake, class_logits, labels, layer, targets)
        else:
            terms = self._bounded_terms(placed, labels, layer, targets)
            terms["anchor"] = self._anchor_term(fake, noise, labels)
        if self._changes_the_figure:
            terms |= self._handwriting_terms(fake, styled, render, labels)
        terms = {"realism": F.softplus(-realness).mean(), **terms}
        generator_loss = torch.stack(list(terms.values())).sum()
        descend(self.optimisers["latest"], generator_loss, _GENERATOR_RATE * rate_share)
        follow(self.generator, self._latest, averaging_share(step))

        return {"discriminator": discriminator_loss, **terms}

    def _read(self, pixels: Tensor, layer: int) -> tuple[Tensor, Tensor]:
        """The model's logits, and the values of one layer's neurons."""
        reading = self._model.probe(pixels)
        span = spans(self._model.layers)[layer]
        return reading.logits, reading.neurons[:, span]

    def _neuron_weight(self, layer: int) -> float:
        """The paper's λ2 for this layer."""
        return self._objective.layers.get(self._model.layers[layer].name, self._objective.neuron)

    def _paper_terms(self, fake: Tensor, class_logits: Tensor, labels: Tensor, layer: int, targets: Tensor) -> Losses:
        """The loss as published. The pose gets no gradient from it, and so stays neutral."""
        label_loss = F.cross_entropy(class_logits, labels)
        logits, values = self._read(fake, layer)
        return {
            "label": label_loss,
            "error": -self._objective.error * F.cross_entropy(logits, labels),
            "neuron": self._neuron_weight(layer) * F.cross_entropy(values, targets),
        }

    def _bounded_terms(self, placed: Tensor, labels: Tensor, layer: int, targets: Tensor) -> Losses:
        """Hinge losses, which stop pushing once the model is wrong, or the neuron is the strongest of its layer."""
        logits, values = self._read(placed, layer)
        if self._model.layers[layer].kind == "softmax":
            values = logits  # the same order, without the saturation that kills the gradient
        # The lead is relative, gradient and all, or fading the whole image would count as catching up.
        scale = (3 * values.std(1, correction=0)).clamp_min(1e-6)
        return {
            "label": self._objective.keeper * F.cross_entropy(self.keeper(placed), labels),
            "error": self._objective.error * F.relu(lead(logits, labels) + _ERROR_MARGIN).mean(),
            "neuron": self._neuron_weight(layer) * F.relu(_NEURON_MARGIN - lead(values, targets) / scale).mean(),
        }

    def _handwriting_terms(self, fake: Tensor, styled: Tensor, render: Render, labels: Tensor) -> Losses:
        """What keeps the change to the latent map within the figure. Left free, it adds dots and underlines."""
        with torch.no_grad():
            unchanged = self._plain(styled, labels)
        changed = render(styled.detach())
        terms = {"strokes": _STROKES_WEIGHT * F.mse_loss(changed, unchanged)}
        if self._centring is None:
            return terms
        background = self._plain.canvas.fill
        near_the_figure = F.max_pool2d(ink_of(unchanged, background), 3, 1, 1)
        terms["stray ink"] = _STRAY_WEIGHT * (ink_of(changed, background) - near_the_figure).relu().mean()
        terms["centre"] = self._centring.excess(fake).mean()
        if self._is_in_one_piece:
            terms["loose ink"] = _LOOSE_WEIGHT * (loose_ink(ink_of(fake, background)) - _FAINT_INK).relu().mean()
        return terms

    def _anchor_term(self, fake: Tensor, noise: Tensor, labels: Tensor) -> Tensor:
        """The distance from what the first stage draws from the same noise. Keeping it small keeps the variety."""
        with torch.no_grad():
            unsteered = self._plain(TRUNCATION * noise, labels)
        return self._objective.anchor * F.mse_loss(fake, unsteered)
