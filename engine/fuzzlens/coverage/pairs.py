"""MC/DC-style criteria (Sun et al., DeepCover), on the change from a parent to its mutant.

A *condition* is a neuron of one layer, and a *decision* a neuron of the next that is read. A neuron's sign is
whether it is above zero. A value change keeps the sign, and grows or shrinks the size by a ratio.
"""

from abc import abstractmethod
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor

from fuzzlens.coverage.base import MARGIN, CellCriterion, NeuronSpace
from fuzzlens.errors import SettingsError
from fuzzlens.models import Reading
from fuzzlens.settings.criteria import PairSettings, SscSettings, SvcSettings, VscSettings, VvcSettings

S = TypeVar("S", bound=PairSettings)


class PairCriterion(CellCriterion[S]):
    """Each decision owns a run of cells. The first layer decides nothing, so it owns none."""

    def __init__(self, settings: S, space: NeuronSpace) -> None:
        if len(space.layers) < 2:
            raise SettingsError(f"{settings.spelling} needs two layers, and this model has one. Use another criterion.")
        widths = torch.tensor([layer.width for layer in space.layers])
        lengths = self._cells_per_decision(widths.roll(1)).repeat_interleave(widths)
        lengths[: widths[0]] = 0
        super().__init__(settings, space, int(lengths.sum()))
        layer_of = torch.arange(len(widths)).repeat_interleave(widths)
        self._ratio: float | None = getattr(settings, "ratio", None)
        self._layer_of, self._lengths = layer_of.to(space.device), lengths.to(space.device)
        self._ends = self._lengths.cumsum(0)
        self._starts = self._ends - self._lengths
        self._first_condition = (widths.cumsum(0) - widths).roll(1)[layer_of].to(space.device)

    @abstractmethod
    def _cells_per_decision(self, conditions: Tensor) -> Tensor: ...

    @abstractmethod
    def _hits(self, flipped: Tensor, decided: Tensor, counted: Tensor) -> Tensor:
        """Gains, from which neurons changed sign and which decided, bool `[batch, neurons]` each."""

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        now, before = reading.neurons, reading.parents
        if before is None:
            return torch.zeros_like(counted, dtype=torch.long)
        flipped = decided = (now > 0) != (before > 0)
        if self._ratio:
            small, large = torch.minimum(now.abs(), before.abs()), torch.maximum(now.abs(), before.abs())
            decided = ~flipped & (large >= self._ratio * small) & (large > 0)
        return self._hits(flipped, decided, counted & before.sum(1).isfinite())

    def aim(self, reading: Reading, neurons: Tensor, chances: Tensor) -> Tensor:
        return self._starts[self._decisions(neurons, chances)]

    def _decisions(self, neurons: Tensor, chances: Tensor) -> Tensor:
        """A neuron of the first layer gives way to a random later one."""
        first = self.space.layers[0].width
        later = (first + chances * (self.space.size - first)).long().clamp_max(self.space.size - 1)
        return torch.where(neurons < first, later, neurons)

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        """Change the decision, and leave each condition on the side of zero that the target needs."""
        assert reading.parents is not None
        decisions, spread = torch.searchsorted(self._ends, targets, right=True), self.space.spread(reading.parents)
        # Positive while a neuron is on its parent's side of zero.
        kept = reading.neurons * torch.where(reading.parents > 0, 1, -1) / spread
        change = -kept
        if self._ratio:
            size = reading.parents.abs() / spread
            grow, shrink = kept - self._ratio * size, -(kept - size / (2 * self._ratio)).abs()
            change = torch.where(size < 0.5, grow, shrink)
        strays = (kept - MARGIN / 2).clamp_max(0)
        by_layer = torch.stack([strays[:, span].sum(1) for span in self.spans], 1)
        conditions = by_layer.gather(1, self._layer_of[decisions] - 1) + self._flip(kept, strays, decisions, targets)
        return change.gather(1, decisions).clamp_max(MARGIN) + conditions

    def _flip(self, kept: Tensor, strays: Tensor, decisions: Tensor, targets: Tensor) -> Tensor | float:
        return 0.0

    def by_neuron(self) -> Tensor:
        """The first layer has nothing to cover, and reads as NaN."""
        so_far = torch.cat([self._ends.new_zeros(1), self.covered.cumsum(0)])
        return (so_far[self._ends] - so_far[self._starts]) / self._lengths


class SignCondition(PairCriterion[S]):
    """A cell per (condition, decision). The condition changed sign, and at most `slack` of its layer did."""

    def _cells_per_decision(self, conditions: Tensor) -> Tensor:
        return conditions

    def _remedy(self) -> str:
        return "Use vsc or vvc, which count neurons instead of pairs."

    def _hits(self, flipped: Tensor, decided: Tensor, counted: Tensor) -> Tensor:
        cells, hits = [], []
        for conditions, decisions in pairwise(self.spans):
            changes = flipped[:, conditions].float()
            most = max(1, int(self.settings.slack * changes.shape[1]))  # type: ignore[attr-defined]
            changed, which = changes.topk(most)
            alone = (changed > 0) & ((changes.sum(1) <= most) & counted)[:, None]
            cells.append((self._starts[decisions] + which[..., None]).flatten(1))
            hits.append((alone[..., None] & decided[:, None, decisions]).flatten(1))
        return self._claim_indices(torch.cat(cells, 1), torch.cat(hits, 1))

    def aim(self, reading: Reading, neurons: Tensor, chances: Tensor) -> Tensor:
        """The decision's uncovered condition that lies nearest to zero, and so is the easiest to flip alone."""
        decisions = self._decisions(neurons, chances)
        offsets = torch.arange(max(layer.width for layer in self.space.layers), device=neurons.device)
        offsets = torch.minimum(offsets, self._lengths[decisions][..., None] - 1)
        cells, conditions = (table[decisions][..., None] + offsets for table in (self._starts, self._first_condition))
        sizes = reading.neurons.detach().abs().gather(1, conditions.flatten(1)).view_as(cells)
        return cells.gather(2, sizes.masked_fill(self.covered[cells], torch.inf).argmin(2, keepdim=True))[..., 0]

    def _flip(self, kept: Tensor, strays: Tensor, decisions: Tensor, targets: Tensor) -> Tensor:
        conditions = self._first_condition[decisions] + targets - self._starts[decisions]
        return ((-kept).clamp_max(MARGIN) - strays).gather(1, conditions)


class ValueCondition(PairCriterion[S]):
    """A cell per decision. No condition changed sign."""

    def _cells_per_decision(self, conditions: Tensor) -> Tensor:
        return torch.ones_like(conditions)

    def _hits(self, flipped: Tensor, decided: Tensor, counted: Tensor) -> Tensor:
        hits = [decided[:, after] & ~flipped[:, before].any(1, keepdim=True) for before, after in pairwise(self.spans)]
        return self._claim_mask(torch.cat(hits, 1), counted)


class SignSign(SignCondition[SscSettings], settings=SscSettings):
    """The decision changed sign."""


class SignValue(SignCondition[SvcSettings], settings=SvcSettings):
    """The decision changed value."""


class ValueSign(ValueCondition[VscSettings], settings=VscSettings):
    """The decision changed sign."""


class ValueValue(ValueCondition[VvcSettings], settings=VvcSettings):
    """The decision changed value."""
