"""DeepXplore (Pei et al., 2017): make one model disagree with its peers, by changes that could happen to a camera."""

import numpy as np
import torch
from torch import Tensor

from fuzzlens.models import Reading
from fuzzlens.settings.strategies import DeepXploreSettings
from fuzzlens.strategies.base import Operator, Outcome, Proposal, SearchContext
from fuzzlens.strategies.walks import Walks, draw_columns

_CHANGES = {"light": ["steps"], "occlusion": ["steps", "left", "top"], "blackout": ["steps"]}


class DeepXplore(Walks[DeepXploreSettings], settings=DeepXploreSettings):
    """Ascends Σ peers' z[c] − λ1·z[c] + λ·(the guide's objective for one uncovered neuron), until the first failure."""

    def __init__(self, settings: DeepXploreSettings, context: SearchContext) -> None:
        super().__init__(settings, context, targets=1, parameters=3)
        self.operators = [Operator(name, each) for name, each in _CHANGES.items() if settings.change in (name, "any")]
        self._names = np.array([operator.name for operator in self.operators])

    def take_up(self, rng: np.random.Generator, walks: np.ndarray) -> None:
        self.host["link"][walks, 0] = rng.integers(len(self.operators), size=len(walks))
        self.host["link"][walks, 3:] = self._corners(rng, len(walks), self.settings.occlusion)

    def choose_neurons(self, rng: np.random.Generator, reading: Reading) -> Tensor:
        return draw_columns(self.context, rng, self.context.uncovered().expand_as(reading.neurons), 1)

    def wrongness(self, pixels: Tensor, reading: Reading, labels: Tensor, fresh: Tensor) -> Tensor:
        peers = torch.stack([peer.logits(pixels.clone()) for peer in self.context.peers]).sum(0)
        return (peers - self.settings.against * reading.logits).gather(1, labels[:, None])[:, 0]

    def move(self, rng: np.random.Generator, position: Tensor, direction: Tensor) -> Tensor:
        settings, links = self.settings, self.host["link"][: len(position)]
        names = self._names[links[:, 0].astype(np.int64), None, None, None]
        # Light is not clipped, so that a step back undoes it.
        lit = position + settings.step * direction.mean((1, 2, 3), keepdim=True).sign()
        painted = (position + settings.step * direction * self._inside(links[:, 3:], settings.occlusion)).clamp(0, 1)
        square = self._inside(self._corners(rng, len(links), settings.blackout), settings.blackout)
        darkened = position.masked_fill(square & ((direction * square).sum((1, 2, 3), keepdim=True) < 0), 0)
        patched = torch.where(self.context.upload(names == "occlusion"), painted, darkened)
        return torch.where(self.context.upload(names == "light"), lit, patched)

    def _sides(self, share: float) -> np.ndarray:
        """Width and height in pixels."""
        return np.maximum(1, np.round(share * np.array(self.context.seeds.shape[:1:-1])))

    def _corners(self, rng: np.random.Generator, count: int, share: float) -> np.ndarray:
        return rng.integers(self._sides(1) - self._sides(share), size=(count, 2), endpoint=True)

    def _inside(self, corners: np.ndarray, share: float) -> Tensor:
        """Bool `[batch, 1, H, W]` rectangles."""
        spans = zip(corners.T[..., None], self._sides(1), self._sides(share), strict=True)
        across, down = (self.context.upload((np.arange(whole) - start) // side == 0) for start, whole, side in spans)
        return down[:, None, :, None] & across[:, None, None, :]

    def observe(self, rng: np.random.Generator, proposal: Proposal, outcome: Outcome) -> None:
        self.next_seeds(rng, np.flatnonzero(outcome.failed | self.spent(outcome, self.settings.steps)))
