"""FuzzGAN's Algorithm 1: draw images from noise, each aimed at a neuron that is not yet covered."""

from collections.abc import Sequence

import numpy as np
import torch

from fuzzlens.gan.networks import NOISE
from fuzzlens.models.pixels import to_bytes
from fuzzlens.mutators.noise import KEYS, noise
from fuzzlens.records import Arrays
from fuzzlens.settings.strategies import FuzzGanSettings
from fuzzlens.strategies.base import Allowance, Lineages, Operator, Outcome, Proposal, SearchContext, Strategy


class FuzzGan(Strategy, settings=FuzzGanSettings):
    """A neuron is drawn in proportion to how much of it the guiding criterion has left uncovered.

    Under NC that is the paper's uniform choice among inactive neurons. With nothing left, any neuron is drawn.
    """

    def __init__(self, settings: FuzzGanSettings, context: SearchContext) -> None:
        assert context.generator is not None
        self.context, self._bundle, self._aimed = context, context.generator, settings.aim == "uncovered"
        self.operators = [Operator(f"aim at {layer.name}", ["neuron"]) for layer in self._bundle.metadata.layers]

    @torch.no_grad()
    def propose(self, rng: np.random.Generator, allowance: Allowance) -> Proposal | None:
        generator, size = self._bundle.steered, self.context.batch_size
        count = int(min(size, allowance.inputs, allowance.passes))
        if count == 0:
            return None
        neurons = rng.choice(generator.starts[-1], size, p=self._chances())[:count]
        drawn = np.stack([rng.choice(self._bundle.metadata.classes, size), rng.integers(KEYS, size=size)])[:, :count]
        labels, keys = torch.from_numpy(drawn).to(self.context.seeds.device)
        images = to_bytes(generator(noise("normal", keys, (NOISE,)), labels, neurons))
        layers = generator.layer_of(neurons)
        links = np.stack([layers, drawn[1], neurons - generator.starts[layers]], 1)
        ones = np.ones(count, np.int64)
        return Proposal(images, images, labels, Lineages.of_one_link(-ones, links), ones, None)

    def _chances(self) -> np.ndarray | None:
        left = self.context.uncovered().cpu().numpy().astype(float) if self._aimed else None
        return left / left.sum() if left is not None and left.any() else None

    def observe(self, rng: np.random.Generator, proposal: Proposal, outcome: Outcome) -> None:
        """All that it needs is in the coverage."""

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays, journal: Sequence[Arrays]) -> None:
        """It has no state of its own."""
