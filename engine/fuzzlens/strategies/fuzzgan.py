"""FuzzGAN's Algorithm 1: draw images from noise, each aimed at a neuron that is not yet covered."""

from collections.abc import Sequence

import numpy as np
import torch

from fuzzlens.gan.drawing import Drawing
from fuzzlens.mutators.noise import KEYS, noise
from fuzzlens.records import NO_SEED, Arrays
from fuzzlens.settings.strategies import FuzzGanSettings
from fuzzlens.strategies.base import Allowance, Outcome, Proposal, SearchContext, Strategy
from fuzzlens.strategies.lineages import FIRST_PARAMETER, KEY, OPERATOR, Lineages, Operator, blank_links


class FuzzGan(Strategy, settings=FuzzGanSettings):
    """A search that aims each image at a neuron, drawn in proportion to how much of it is still uncovered.

    Under NC that is the paper's uniform choice among inactive neurons. With nothing left, any neuron is drawn.
    """

    def __init__(self, settings: FuzzGanSettings, context: SearchContext) -> None:
        assert context.generator is not None
        self.context = context
        self._drawing = Drawing(context.generator, context.model, settings.refine)
        self._noise_length = context.generator.metadata.canvas.noise
        self._layer_starts = np.cumsum([0, *(layer.width for layer in context.model.layers)])
        self._classes = context.generator.metadata.classes
        self._guided = settings.guided
        self.operators = [Operator(f"aim at {layer.name}", ["neuron"]) for layer in context.model.layers]

    @torch.no_grad()
    def propose(self, rng: np.random.Generator, allowance: Allowance) -> Proposal | None:
        size = self.context.batch_size
        passes = np.full(size, self._drawing.passes + 1)
        count = allowance.affords(passes)
        if count == 0:
            return None
        # A whole batch is drawn even for a short last step, so that the budget does not change the images.
        neuron_count = self._layer_starts[-1]
        neurons = rng.choice(neuron_count, size, p=self._neuron_chances())[:count]
        labels = rng.choice(self._classes, size)[:count]
        keys = rng.integers(KEYS, size=size)[:count]
        device_labels, device_keys = self.context.upload(np.stack([labels, keys]))
        images = self._drawing.draw(noise("normal", device_keys, (self._noise_length,)), device_labels, neurons)

        layers = np.searchsorted(self._layer_starts, neurons, side="right") - 1
        links = blank_links(count, parameters=1)
        links[:, OPERATOR] = layers
        links[:, KEY] = keys
        links[:, FIRST_PARAMETER] = neurons - self._layer_starts[layers]
        return Proposal(
            images=images,
            references=images,
            labels=device_labels,
            lineages=Lineages.of_one_link(np.full(count, NO_SEED), links),
            passes=passes[:count],
            parents=None,
        )

    def _neuron_chances(self) -> np.ndarray | None:
        """The chance of aiming at each neuron, or None if all are equally likely."""
        if not self._guided:
            return None
        uncovered = self.context.uncovered().cpu().numpy().astype(float)
        return uncovered / uncovered.sum() if uncovered.any() else None

    def observe(self, rng: np.random.Generator, proposal: Proposal, outcome: Outcome) -> None:
        """All that this strategy learns is in the coverage."""

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays, journal: Sequence[Arrays]) -> None:
        """This strategy has no state of its own."""
