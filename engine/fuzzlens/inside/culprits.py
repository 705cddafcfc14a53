"""The few neurons that carry a mistake: with the seed's values back in them, the model gives the seed's answer.

Gradients only rank the neurons. Whether some of them suffice is always found by running the model.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fuzzlens.inside.tracing import Edit, Trace, answer_with, hidden_layers, trace_with_gradients
from fuzzlens.models import Classifier
from fuzzlens.models.pixels import to_device

_LAYERS_TRIED = 3


@dataclass(frozen=True)
class Culprits:
    """Channels of the layer with this index, the most to blame first."""

    layer: int
    channels: list[int]


class TracedPair:
    """A seed and a changed copy of it, both uint8 `[H, W, C]`, traced through one model.

    Attributes:
        expected: the model's class for the seed.
        rival: its class for the changed image or, if that is the same, the runner-up there.
    """

    def __init__(self, model: Classifier, seed: np.ndarray, changed: np.ndarray) -> None:
        self.model = model
        logits = model.answer(to_device(np.stack([seed, changed]), model.device))
        self.expected = int(logits[0].argmax())
        self.rival = next(number for number in logits[1].topk(2).indices.tolist() if number != self.expected)
        self.seed = trace_with_gradients(model, seed, self._lead)
        self.changed = trace_with_gradients(model, changed, self._lead)

    def _lead(self, logits: Tensor) -> Tensor:
        return logits[self.expected] - logits[self.rival]

    @cached_property
    def blame(self) -> list[Tensor]:
        """For each layer, `[width]`: about how much of the lead each neuron's change has cost.

        The gradient is averaged over both images, since a ReLU that is shut in one hides the neuron there. A model
        with no gradient has its neurons ranked by how far they moved.
        """
        blame = []
        for index, (before, after) in enumerate(zip(self.seed.outputs, self.changed.outputs, strict=True)):
            change = before - after
            if index in self.seed.gradients and index in self.changed.gradients:
                gradient = (self.seed.gradients[index] + self.changed.gradients[index]) / 2
                blame.append((gradient * change).flatten(1).sum(1))
            else:
                blame.append(change.flatten(1).norm(dim=1))
        return blame

    def restoring(self, layer: int, channels: list[int]) -> Edit:
        return Edit(layer, channels, self.seed.outputs[layer])

    def is_mended_by(self, layer: int, channels: list[int]) -> bool:
        return answer_with(self.model, self.changed.image, self.restoring(layer, channels)) == self.expected

    def culprits(self) -> Culprits | None:
        """None if the answer has not changed, or if no layer has a minority of neurons that bring it back."""
        if self.changed.prediction == self.expected:
            return None
        deficit = -float(self._lead(self.changed.reading.logits[0]))
        layers = range(hidden_layers(self.model, self.seed.shapes))
        estimates = {layer: _estimate(self.blame[layer], deficit) for layer in layers}
        # One of six channels says less than two of a hundred, and fifty of thousands are too many to look at.
        promising = sorted(layers, key=lambda layer: estimates[layer] / math.sqrt(len(self.blame[layer])))
        for layer in promising[:_LAYERS_TRIED]:
            if channels := self._fewest_in(layer, estimates[layer]):
                return Culprits(layer, channels)
        return None

    def _fewest_in(self, layer: int, estimate: int) -> list[int]:
        ranked = self.blame[layer].argsort(descending=True).tolist()
        count = _least(lambda count: self.is_mended_by(layer, ranked[:count]), estimate, most=len(ranked) // 2)
        return ranked[:count]


def _estimate(blame: Tensor, deficit: float) -> int:
    """How many neurons would make up the deficit, if the model were linear."""
    regained = blame.clamp_min(0).sort(descending=True).values.cumsum(0)
    return int((regained <= deficit).sum()) + 1


def _least(suffices: Callable[[int], bool], guess: int, most: int) -> int:
    """A count that suffices where one less does not, found by doubling and then halving. It is 0 if `most` fails."""
    too_few = 0
    enough = min(guess, most)
    while not suffices(enough):
        if enough == most:
            return 0
        too_few = enough
        enough = min(2 * enough, most)
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        if suffices(middle):
            enough = middle
        else:
            too_few = middle
    return enough


def support(traced: Trace) -> list[Tensor]:
    """For each layer of a lone image, `[width]`: about how much of the lead rests on each neuron."""
    return [
        (traced.gradients.get(index, torch.ones(())) * output).flatten(1).sum(1)
        for index, output in enumerate(traced.outputs)
    ]
