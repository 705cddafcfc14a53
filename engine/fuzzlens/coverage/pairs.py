"""MC/DC-style criteria (Sun et al., DeepCover), on the change from a parent image to its mutant.

A *condition* is a neuron of one layer, and a *decision* a neuron of the next layer that is read. A neuron's sign is
whether it is above zero. A change of value keeps the sign, and grows or shrinks the size by at least a ratio.
Each criterion is named for the change in its condition, then the change in its decision.
"""

from abc import abstractmethod
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor

from fuzzlens.coverage.base import MARGIN, CellCriterion
from fuzzlens.coverage.space import NeuronSpace
from fuzzlens.errors import SettingsError
from fuzzlens.models import Reading
from fuzzlens.settings.criteria import PairSettings, SscSettings, SvcSettings, VscSettings, VvcSettings

S = TypeVar("S", bound=PairSettings)
_GROW_BELOW = 0.5  # in standard deviations: a smaller decision is pushed to grow, and a larger one to shrink


class PairCriterion(CellCriterion[S]):
    """A criterion in which each decision owns a run of cells. The first layer has no decisions, so it owns none."""

    def __init__(self, settings: S, space: NeuronSpace) -> None:
        if len(space.layers) < 2:
            raise SettingsError(f"{settings.spelling} needs two layers, and this model has one. Use another criterion.")
        widths = torch.tensor([layer.width for layer in space.layers])
        layer_of_neuron = torch.arange(len(widths)).repeat_interleave(widths)
        # Rolling by one puts the previous layer's entry in each layer's place.
        run_length_by_layer = self._cells_per_decision(widths.roll(1))
        run_length_by_layer[0] = 0
        run_lengths = run_length_by_layer[layer_of_neuron]
        super().__init__(settings, space, int(run_lengths.sum()))
        self._ratio: float | None = getattr(settings, "ratio", None)  # None where a decision must change sign

        # Each of these has an entry for every neuron.
        self._layer_of = layer_of_neuron.to(space.device)
        self._run_lengths = run_lengths.to(space.device)
        self._run_ends = self._run_lengths.cumsum(0)
        self._run_starts = self._run_ends - self._run_lengths
        layer_starts = widths.cumsum(0) - widths
        self._first_condition = layer_starts.roll(1)[layer_of_neuron].to(space.device)

    @abstractmethod
    def _cells_per_decision(self, conditions: Tensor) -> Tensor:
        """For each layer, how many cells one of its decisions owns, given how many conditions it has."""

    @abstractmethod
    def _claim_changes(self, flipped: Tensor, decided: Tensor, counted: Tensor) -> Tensor:
        """Cover the cells that these changes hit, and return each row's gain, `[batch]`.

        `flipped` marks the neurons that changed sign, and `decided` those that changed as a decision must. Both are
        bool `[batch, neurons]`.
        """

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        mutants = reading.neurons
        parents = reading.parents
        if parents is None:
            return torch.zeros_like(counted, dtype=torch.long)
        flipped = (mutants > 0) != (parents > 0)
        if self._ratio is None:
            decided = flipped
        else:
            mutant_sizes = mutants.abs()
            parent_sizes = parents.abs()
            smaller = torch.minimum(mutant_sizes, parent_sizes)
            larger = torch.maximum(mutant_sizes, parent_sizes)
            decided = ~flipped & (larger >= self._ratio * smaller) & (larger > 0)
        has_finite_parent = parents.sum(1).isfinite()
        return self._claim_changes(flipped, decided, counted & has_finite_parent)

    def aim(self, reading: Reading, neurons: Tensor, chances: Tensor) -> Tensor:
        return self._run_starts[self._as_decisions(neurons, chances)]

    def _as_decisions(self, neurons: Tensor, chances: Tensor) -> Tensor:
        """The same neurons, with those of the first layer replaced by random later ones."""
        first_decision = self.space.layers[0].width
        decision_count = self.space.size - first_decision
        random_decisions = (first_decision + chances * decision_count).long().clamp_max(self.space.size - 1)
        return torch.where(neurons < first_decision, random_decisions, neurons)

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        """A reward for changing the target's decision, less a penalty for each condition that has the wrong sign."""
        assert reading.parents is not None
        decisions = torch.searchsorted(self._run_ends, targets, right=True)
        spread = self.space.spread(reading.parents)
        parent_signs = torch.where(reading.parents > 0, 1, -1)
        # How far each neuron is on its parent's side of zero. It is negative once the neuron has changed sign.
        same_side = reading.neurons * parent_signs / spread
        decision_rewards = self._decision_rewards(same_side, reading.parents.abs() / spread)

        # Zero for a neuron that is safely on its parent's side, and negative otherwise.
        penalties = (same_side - MARGIN / 2).clamp_max(0)
        penalty_by_layer = torch.stack([penalties[:, span].sum(1) for span in self.spans], 1)
        condition_layers = self._layer_of[decisions] - 1
        condition_penalty = penalty_by_layer.gather(1, condition_layers)
        condition_reward = condition_penalty + self._flip_reward(same_side, penalties, decisions, targets)
        return decision_rewards.gather(1, decisions).clamp_max(MARGIN) + condition_reward

    def _decision_rewards(self, same_side: Tensor, parent_sizes: Tensor) -> Tensor:
        """How near each neuron is to changing as a decision must. All are `[batch, neurons]`."""
        if self._ratio is None:
            return -same_side
        grow = same_side - self._ratio * parent_sizes
        # A shrinking value must not cross zero, so it heads for the middle of the sizes that are small enough.
        shrink = -(same_side - parent_sizes / (2 * self._ratio)).abs()
        return torch.where(parent_sizes < _GROW_BELOW, grow, shrink)

    def _flip_reward(self, same_side: Tensor, penalties: Tensor, decisions: Tensor, targets: Tensor) -> Tensor | float:
        """The reward for flipping the target's own condition, in a criterion that has one."""
        return 0.0

    def by_neuron(self) -> Tensor:
        """The covered share of each decision's cells. The first layer has nothing to cover, and reads as NaN."""
        covered_before = torch.cat([self._run_ends.new_zeros(1), self.covered.cumsum(0)])
        return (covered_before[self._run_ends] - covered_before[self._run_starts]) / self._run_lengths


class SignCondition(PairCriterion[S]):
    """A criterion with a cell for each pair of a condition and a decision.

    The condition must change sign, either alone in its layer or as one of at most the share `slack` that do.
    """

    def _cells_per_decision(self, conditions: Tensor) -> Tensor:
        return conditions

    def _remedy(self) -> str:
        return "Use vsc or vvc, which count neurons instead of pairs."

    def _claim_changes(self, flipped: Tensor, decided: Tensor, counted: Tensor) -> Tensor:
        slack = self.settings.slack  # type: ignore[attr-defined]
        cells = []
        hits = []
        for conditions, decisions in pairwise(self.spans):
            flips = flipped[:, conditions].float()
            allowed_flips = max(1, int(slack * flips.shape[1]))
            row_qualifies = (flips.sum(1) <= allowed_flips) & counted
            # `topk` lists a qualifying row's flipped conditions in a fixed size, padded with ones that did not flip.
            listed_flips, listed_conditions = flips.topk(allowed_flips)
            is_cause = (listed_flips > 0) & row_qualifies[:, None]

            # Both are [batch, allowed_flips, decisions].
            pair_cells = self._run_starts[decisions] + listed_conditions[:, :, None]
            pair_hits = is_cause[:, :, None] & decided[:, None, decisions]
            cells.append(pair_cells.flatten(1))
            hits.append(pair_hits.flatten(1))
        return self._claim_indices(torch.cat(cells, 1), torch.cat(hits, 1))

    def aim(self, reading: Reading, neurons: Tensor, chances: Tensor) -> Tensor:
        """The decision's uncovered condition that lies nearest to zero, and so is the easiest to flip alone."""
        decisions = self._as_decisions(neurons, chances)[:, :, None]
        # Every decision's conditions, [batch, m, widest]. A narrower layer is padded by repeating its last neuron.
        widest = max(layer.width for layer in self.space.layers)
        offsets = torch.minimum(torch.arange(widest, device=neurons.device), self._run_lengths[decisions] - 1)
        cells = self._run_starts[decisions] + offsets
        conditions = self._first_condition[decisions] + offsets

        sizes = reading.neurons.detach().abs().gather(1, conditions.flatten(1)).view_as(cells)
        easiest = sizes.masked_fill(self.covered[cells], torch.inf).argmin(2, keepdim=True)
        return cells.gather(2, easiest).squeeze(2)

    def _flip_reward(self, same_side: Tensor, penalties: Tensor, decisions: Tensor, targets: Tensor) -> Tensor:
        conditions = self._first_condition[decisions] + targets - self._run_starts[decisions]
        rewards = (-same_side).clamp_max(MARGIN)
        # This condition is meant to flip, so its part of its layer's penalty is taken back.
        return (rewards - penalties).gather(1, conditions)


class ValueCondition(PairCriterion[S]):
    """A criterion with a cell for each decision. None of its conditions may change sign."""

    def _cells_per_decision(self, conditions: Tensor) -> Tensor:
        return torch.ones_like(conditions)

    def _claim_changes(self, flipped: Tensor, decided: Tensor, counted: Tensor) -> Tensor:
        hits = []
        for conditions, decisions in pairwise(self.spans):
            signs_held = ~flipped[:, conditions].any(1, keepdim=True)
            hits.append(decided[:, decisions] & signs_held)
        return self._claim_mask(torch.cat(hits, 1), counted)


class SignSign(SignCondition[SscSettings], settings=SscSettings):
    """SSC: pairs in which the condition and the decision both changed sign."""


class SignValue(SignCondition[SvcSettings], settings=SvcSettings):
    """SVC: pairs in which the condition changed sign and the decision changed value."""


class ValueSign(ValueCondition[VscSettings], settings=VscSettings):
    """VSC: decisions that changed sign while every condition kept its sign."""


class ValueValue(ValueCondition[VvcSettings], settings=VvcSettings):
    """VVC: decisions that changed value while every condition kept its sign."""
