"""DeepXplore (Pei et al., 2017): make one model disagree with its peers, by changes that could happen to a camera."""

import numpy as np
import torch
from torch import Tensor

from fuzzlens.models import Reading
from fuzzlens.settings.strategies import DeepXploreSettings
from fuzzlens.strategies.base import Outcome, Proposal, SearchContext, draw_columns
from fuzzlens.strategies.lineages import OPERATOR, Operator, operators_of
from fuzzlens.strategies.walks import STEPS, Walks

_CHANGES = (
    Operator("light", ["steps"]),
    Operator("occlusion", ["steps", "left", "top"]),
    Operator("blackout", ["steps"]),
)
_CORNER = slice(STEPS + 1, STEPS + 3)  # the columns of a link that hold an occlusion's left and top


class DeepXplore(Walks[DeepXploreSettings], settings=DeepXploreSettings):
    """Walks that ascend Σ peers' z[c] − λ1·z[c] + λ·(the guide's objective for one uncovered neuron).

    z is a model's logits and c the seed's class. A walk ends at its first failure.
    """

    def __init__(self, settings: DeepXploreSettings, context: SearchContext) -> None:
        super().__init__(settings, context, targets=1, parameters=3)
        self.operators = [change for change in _CHANGES if settings.change in (change.name, "any")]
        self._change_names = np.array([operator.name for operator in self.operators])
        height, width = context.seeds.shape[2:]
        self._image_size = np.array([width, height])

    def take_up(self, rng: np.random.Generator, walks: np.ndarray) -> None:
        self.host["link"][walks, OPERATOR] = rng.integers(len(self.operators), size=len(walks))
        self.host["link"][walks, _CORNER] = self._draw_corners(rng, len(walks), self.settings.occlusion)

    def choose_neurons(self, rng: np.random.Generator, reading: Reading) -> Tensor:
        return draw_columns(self.context, rng, self.context.uncovered().expand_as(reading.neurons), 1)

    def wrongness(self, pixels: Tensor, reading: Reading, labels: Tensor, fresh: Tensor) -> Tensor:
        peer_logits = torch.stack([peer.logits(pixels.clone()) for peer in self.context.peers]).sum(0)
        disagreement = peer_logits - self.settings.against * reading.logits
        return disagreement.gather(1, labels[:, None])[:, 0]

    def move(self, rng: np.random.Generator, position: Tensor, direction: Tensor) -> Tensor:
        """Each walk's own kind of change. All three are computed for the whole batch, and one is picked."""
        links = self.host["link"][: len(position)]
        step = self.settings.step

        # Light is not clipped, so that a step back undoes it.
        lit = position + step * direction.mean((1, 2, 3), keepdim=True).sign()

        rectangle = self._rectangles(links[:, _CORNER], self.settings.occlusion)
        occluded = (position + step * direction * rectangle).clamp(0, 1)

        corners = self._draw_corners(rng, len(links), self.settings.blackout)
        square = self._rectangles(corners, self.settings.blackout)
        darker_helps = (direction * square).sum((1, 2, 3), keepdim=True) < 0
        blacked_out = position.masked_fill(square & darker_helps, 0)

        changes = self._change_names[operators_of(links)].reshape(-1, 1, 1, 1)
        is_occlusion, is_light = self.context.upload_together(changes == "occlusion", changes == "light")
        return torch.where(is_light, lit, torch.where(is_occlusion, occluded, blacked_out))

    def _rectangle_size(self, share: float) -> np.ndarray:
        """The width and height in pixels of a rectangle whose sides are this share of the image's."""
        return np.maximum(1, np.round(share * self._image_size))

    def _draw_corners(self, rng: np.random.Generator, count: int, share: float) -> np.ndarray:
        """The left and top of `count` such rectangles, anywhere inside the image."""
        return rng.integers(self._image_size - self._rectangle_size(share), size=(count, 2), endpoint=True)

    def _rectangles(self, corners: np.ndarray, share: float) -> Tensor:
        """Bool `[batch, 1, H, W]` masks of such rectangles."""
        image_width, image_height = self._image_size
        width, height = self._rectangle_size(share)
        lefts, tops = corners.T[..., None]
        x = np.arange(image_width)
        y = np.arange(image_height)
        in_columns, in_rows = self.context.upload_together(
            (lefts <= x) & (x < lefts + width), (tops <= y) & (y < tops + height)
        )
        return in_rows[:, None, :, None] & in_columns[:, None, None, :]

    def observe(self, rng: np.random.Generator, proposal: Proposal, outcome: Outcome) -> None:
        ended = outcome.failed | self.spent(outcome, self.settings.steps)
        self.next_seeds(rng, np.flatnonzero(ended))
