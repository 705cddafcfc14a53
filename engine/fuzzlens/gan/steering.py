"""The second stage of training: steering a generator towards one model's faults and neurons."""

import copy

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fuzzlens.gan.learning import BATCH, Losses, RealImages, adam, critic_loss, descend, draw_noise, follow
from fuzzlens.gan.networks import TRUNCATION, Discriminator, Generator, LabelClassifier, place
from fuzzlens.models import Classifier
from fuzzlens.models.neurons import spans
from fuzzlens.settings.generator import Objective

_RECONSTRUCTOR_PACE = 0.05  # any faster, and it learns to fool the model with ragged strokes
_WRONG_BY = 1.0  # logits
_STRONGEST_BY = 0.05  # of three standard deviations within the layer


def lead(values: Tensor, columns: Tensor) -> Tensor:
    """How far each row's chosen column is above the largest of its others, `[batch]`."""
    others = values.scatter(1, columns[:, None], torch.finfo(values.dtype).min).amax(1)
    return values.gather(1, columns[:, None])[:, 0] - others


class Steering:
    """Each step trains one layer's transformer, in turn, with the reconstructor and the discriminator.

    Batch statistics stay as the first stage left them, so an image never depends on the rest of its batch.
    """

    def __init__(
        self,
        plain: Generator,
        critic: Discriminator,
        keeper: LabelClassifier,
        model: Classifier,
        real: RealImages,
        objective: Objective,
    ) -> None:
        self._plain, self._model, self._real, self._objective = plain.eval(), model, real, objective
        self._latest = Generator(plain.canvas, tuple(layer.width for layer in model.layers)).to(model.device).eval()
        self._latest.load_state_dict(plain.state_dict(), strict=False)
        self._latest.encoder.requires_grad_(False)
        self._latest.scatter.fill_(objective.kind != "paper")
        self.generator, self._critic, self.keeper = copy.deepcopy(self._latest), copy.deepcopy(critic), keeper.eval()
        self.networks = nn.ModuleDict({"generator": self.generator, "latest": self._latest, "critic": self._critic})
        trained = adam(self._latest.transformers)
        trained.add_param_group({"params": list(self._latest.reconstructor.parameters()), "pace": _RECONSTRUCTOR_PACE})
        self.optimisers = {"latest": trained, "critic": adam(self._critic)}

    def step(self, rng: np.random.Generator, step: int, steps: int) -> Losses:
        ease, layer = min(1, 2.5 * (1 - step / steps)), step % len(self._model.layers)
        real, labels = self._real.sample(rng)
        noise, within = draw_noise(rng, BATCH, real.device), rng.integers(self._model.layers[layer].width, size=BATCH)
        drawn, pose = self._latest.draw(noise, labels, self._latest.starts[layer] + within)
        critic = critic_loss(self._critic, real, drawn, labels)
        descend(self.optimisers["critic"], critic, 3e-4 * ease)
        (realness, classes), neurons = self._critic(drawn, labels), torch.from_numpy(within).to(real.device)
        if self._objective.kind == "paper":
            terms = {"label": F.cross_entropy(classes, labels), **self._paper_terms(drawn, labels, layer, neurons)}
        else:
            terms = self._bounded_terms(place(drawn, pose), labels, layer, neurons) | self._anchor(drawn, noise, labels)
        terms = {"realism": F.softplus(-realness).mean(), **terms}
        descend(self.optimisers["latest"], torch.stack(list(terms.values())).sum(), 3e-3 * ease)
        follow(self.generator, self._latest, step)
        return {"discriminator": critic, **terms}

    def _read(self, x: Tensor, layer: int) -> tuple[Tensor, Tensor, float]:
        """The model's logits, one layer's neurons, and that layer's λ2."""
        reading, layers = self._model.probe(x), self._model.layers
        weight = self._objective.layers.get(layers[layer].name, self._objective.neuron)
        return reading.logits, reading.neurons[:, spans(layers)[layer]], weight

    def _paper_terms(self, x: Tensor, labels: Tensor, layer: int, neurons: Tensor) -> Losses:
        """The pose gets no gradient here, so it stays neutral, as in the paper."""
        logits, values, weight = self._read(x, layer)
        error = -self._objective.error * F.cross_entropy(logits, labels)
        return {"error": error, "neuron": weight * F.cross_entropy(values, neurons)}

    def _bounded_terms(self, x: Tensor, labels: Tensor, layer: int, neurons: Tensor) -> Losses:
        """Hinges: each stops pushing once the model is wrong, or the neuron is the strongest of its layer."""
        logits, values, weight = self._read(x, layer)
        if self._model.layers[layer].kind == "softmax":
            values = logits  # the same order, without the saturation that kills the gradient
        # The lead is relative, gradient and all, or fading the whole image would count as catching up.
        width = (3 * values.std(1, correction=0)).clamp_min(1e-6)
        return {
            "label": self._objective.keeper * F.cross_entropy(self.keeper(x), labels),
            "error": self._objective.error * F.relu(lead(logits, labels) + _WRONG_BY).mean(),
            "neuron": weight * F.relu(_STRONGEST_BY - lead(values, neurons) / width).mean(),
        }

    def _anchor(self, drawn: Tensor, noise: Tensor, labels: Tensor) -> Losses:
        with torch.no_grad():
            unsteered = self._plain(TRUNCATION * noise, labels)
        return {"anchor": self._objective.anchor * F.mse_loss(drawn, unsteered)}
