"""DeepGauge's criteria (Ma et al.), which place a neuron's value against its profiled range [l, h]."""

import torch
from torch import Tensor

from fuzzlens.coverage.base import MARGIN, MAX_CELLS, NeuronCells, NeuronSpace
from fuzzlens.models import Reading
from fuzzlens.settings.criteria import KmncSettings, NbcSettings, SnacSettings


class MultisectionCoverage(NeuronCells[KmncSettings], settings=KmncSettings):
    """KMNC: sections hit over k·N, with [l, h] cut into k equal parts. l is in the first and h in the last."""

    def __init__(self, settings: KmncSettings, space: NeuronSpace) -> None:
        super().__init__(settings, space)
        self._low, high = self.profile.bounds(settings.sigma)
        dead = self.profile.dead
        self._range = (high - self._low).masked_fill(dead, 1)
        self._floor = (self._low - self.profile.tolerance).masked_fill(dead, torch.inf)
        self._ceiling = high + self.profile.tolerance
        self._starts = torch.arange(space.size, device=space.device) * settings.k

    def _remedy(self) -> str:
        return f"Use k = {MAX_CELLS // self.space.size} or less."

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        values, k = reading.neurons, self.settings.k
        sections = (values - self._low).div_(self._range).mul_(k).clamp_(0, k - 1).long()
        inside = (values >= self._floor) & (values <= self._ceiling) & counted[:, None]
        return self._claim_indices(sections.add_(self._starts), inside)

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        neurons, sections = targets // self.settings.k, targets % self.settings.k
        centres = self._low[neurons] + (sections + 0.5) / self.settings.k * self._range[neurons]
        return -(reading.neurons.gather(1, neurons) - centres).abs() * self.profile.precision[neurons]


class BoundaryCoverage(NeuronCells[NbcSettings], settings=NbcSettings):
    """NBC: (neurons ever below l + neurons ever above h) over 2N; or, with both corners, those that did both over N."""

    def __init__(self, settings: NbcSettings, space: NeuronSpace) -> None:
        super().__init__(settings, space)
        low, high = self.profile.bounds(settings.sigma)
        self._floor, self._ceiling = low - self.profile.tolerance, high + self.profile.tolerance
        if settings.corners == "both":
            self.cells = space.size

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        values = reading.neurons
        hits = torch.stack([values < self._floor, values > self._ceiling], 2).flatten(1)
        gains = self._claim_mask(hits, counted)
        if self.settings.corners == "half":
            return gains
        # A neuron's gain goes to whichever input hit the later of its two corners.
        rows = self._first[:-1].view(-1, 2).amax(1).long() - (self._serial - len(values))
        completed = (rows >= 0) & (rows < len(values))
        return gains.zero_().index_add_(0, rows.clamp(0, len(values) - 1), completed.long())

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        neurons, upper = targets // 2, targets % 2 == 1
        values = reading.neurons.gather(1, neurons)
        beyond = torch.where(upper, values - self._ceiling[neurons], self._floor[neurons] - values)
        return (beyond * self.profile.precision[neurons]).clamp_max(MARGIN)

    def by_neuron(self) -> Tensor:
        return super().by_neuron() if self.settings.corners == "half" else super().by_neuron().floor()


class StrongActivationCoverage(NeuronCells[SnacSettings], settings=SnacSettings):
    """SNAC: neurons ever above h, over N."""

    def __init__(self, settings: SnacSettings, space: NeuronSpace) -> None:
        super().__init__(settings, space)
        self._ceiling = self.profile.bounds(settings.sigma)[1] + self.profile.tolerance

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        return self._claim_mask(reading.neurons > self._ceiling, counted)

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        return ((reading.neurons - self._ceiling) * self.profile.precision).gather(1, targets).clamp_max(MARGIN)
