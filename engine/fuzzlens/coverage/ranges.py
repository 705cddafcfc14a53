"""DeepGauge's criteria (Ma et al.), which place a neuron's value against its range [low, high] on the profile data.

A value counts as outside the range only if it passes a bound by more than the profile's tolerance for rounding. The
*floor* and the *ceiling* are the bounds with that tolerance added.
"""

import torch
from torch import Tensor

from fuzzlens.coverage.base import MARGIN, MAX_CELLS, NeuronCells
from fuzzlens.coverage.kernels import above, side_by_side, within
from fuzzlens.coverage.space import NeuronSpace
from fuzzlens.models import Reading
from fuzzlens.settings.criteria import KmncSettings, NbcSettings, SnacSettings

_CORNERS = 2  # a neuron's cells under NBC: below its range, then above it
_UPPER_CORNER = 1


class MultisectionCoverage(NeuronCells[KmncSettings], settings=KmncSettings):
    """KMNC: the share of sections hit, with each neuron's range cut into k equal sections.

    The low bound is in the first section and the high bound in the last.
    """

    def __init__(self, settings: KmncSettings, space: NeuronSpace) -> None:
        super().__init__(settings, space)
        low, high = self.profile.bounds(settings.sigma)
        self._low = low
        # A dead neuron has no sections: no value reaches its floor, and its range is only something to divide by.
        dead = self.profile.dead
        self._range = (high - low).masked_fill(dead, 1)
        self._floor = (low - self.profile.tolerance).masked_fill(dead, torch.inf)
        self._ceiling = high + self.profile.tolerance
        self._first_cells = torch.arange(space.size, device=space.device) * settings.k

    def _remedy(self) -> str:
        return f"Use k = {MAX_CELLS // self.space.size} or less."

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        values = reading.neurons
        k = self.settings.k
        # A value's share of the way through its range, times k, rounded down. In place, since the matrix is large.
        sections = (values - self._low).div_(self._range).mul_(k).clamp_(0, k - 1).long()
        cells = sections.add_(self._first_cells)
        return self._claim_indices(cells, within(values, self._floor, self._ceiling, counted))

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        """Minus the distance to the centre of the target section."""
        k = self.settings.k
        neurons = targets // k
        sections = targets % k
        centres = self._low[neurons] + (sections + 0.5) / k * self._range[neurons]
        distances = (reading.neurons.gather(1, neurons) - centres).abs()
        return -distances * self.profile.precision[neurons]


class BoundaryCoverage(NeuronCells[NbcSettings], settings=NbcSettings):
    """NBC: the share of corners hit. A neuron's two corners are the values below its range and those above it.

    With `corners=both`, it is the share of neurons whose two corners have both been hit.
    """

    def __init__(self, settings: NbcSettings, space: NeuronSpace) -> None:
        super().__init__(settings, space)
        low, high = self.profile.bounds(settings.sigma)
        self._floor = low - self.profile.tolerance
        self._ceiling = high + self.profile.tolerance
        if settings.corners == "both":
            self.cells = space.size

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        values = reading.neurons
        hits = side_by_side(above(self._floor, values), above(values, self._ceiling))
        corner_gains = self._claim_mask(hits, counted)
        if self.settings.corners == "half":
            return corner_gains
        return self._neurons_completed(len(values))

    def _neurons_completed(self, batch: int) -> Tensor:
        """For each of the latest `batch` inputs, the number of neurons whose second corner it was the first to hit."""
        later_serial = self._first_serials.view(-1, _CORNERS).amax(1).long()
        batch_start = self._serial - batch
        rows = later_serial - batch_start
        is_in_batch = (rows >= 0) & (rows < batch)
        return rows.new_zeros(batch).index_add_(0, rows.clamp(0, batch - 1), is_in_batch.long())

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        """How far the neuron is into the target corner."""
        neurons = targets // _CORNERS
        is_upper = targets % _CORNERS == _UPPER_CORNER
        values = reading.neurons.gather(1, neurons)
        beyond = torch.where(is_upper, values - self._ceiling[neurons], self._floor[neurons] - values)
        return (beyond * self.profile.precision[neurons]).clamp_max(MARGIN)

    def by_neuron(self) -> Tensor:
        shares = super().by_neuron()
        if self.settings.corners == "both":
            return shares.floor()  # one corner alone counts for nothing
        return shares


class StrongActivationCoverage(NeuronCells[SnacSettings], settings=SnacSettings):
    """SNAC: the share of neurons that have been above their range."""

    def __init__(self, settings: SnacSettings, space: NeuronSpace) -> None:
        super().__init__(settings, space)
        _, high = self.profile.bounds(settings.sigma)
        self._ceiling = high + self.profile.tolerance

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        return self._claim_mask(above(reading.neurons, self._ceiling), counted)

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        beyond = (reading.neurons - self._ceiling) * self.profile.precision
        return beyond.gather(1, targets).clamp_max(MARGIN)
