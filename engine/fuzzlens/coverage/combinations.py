"""DeepCT's t-way coverage (Ma et al., 2019), of which neurons of one layer are on and off together.

A *combination* is t neurons of one layer, and a *pattern* is one of the 2ᵗ ways in which they can be on or off.
"""

import math
from itertools import combinations
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage.base import MARGIN, CellCriterion
from fuzzlens.coverage.space import NeuronSpace
from fuzzlens.errors import SettingsError
from fuzzlens.models import Reading
from fuzzlens.settings.criteria import CombinationSettings, DenseSettings, SparseSettings

S = TypeVar("S", bound=CombinationSettings)
_LISTED_UP_TO = 4  # times the sample's size; beyond that, random draws seldom repeat


def sample_combinations(width: int, t: int, limit: int) -> np.ndarray:
    """`[combinations, t]` neurons of a layer: every combination, or a fixed uniform sample of `limit` of them."""
    rng = np.random.RandomState(0)  # stored runs depend on the sample, and NumPy keeps its legacy generator fixed
    if math.comb(width, t) <= _LISTED_UP_TO * limit:
        listed = np.array(list(combinations(range(width), t)), np.int64).reshape(-1, t)
        return listed[np.sort(rng.permutation(len(listed))[:limit])]
    chosen: dict[tuple[int, ...], None] = {}
    while len(chosen) < limit:
        draws = np.sort(rng.randint(width, size=(limit, t)), axis=1)
        has_no_repeat = (np.diff(draws, axis=1) > 0).all(1)
        chosen |= dict.fromkeys(map(tuple, draws[has_no_repeat].tolist()))
    return np.array(list(chosen)[:limit], np.int64)


class CombinationCriterion(CellCriterion[S]):
    """A criterion with a cell for each pattern of each combination. A layer's cells lie together."""

    def __init__(self, settings: S, space: NeuronSpace) -> None:
        t = settings.t
        widths = [layer.width for layer in space.layers]
        wide_enough = sum(width >= t for width in widths)
        if wide_enough == 0:
            raise SettingsError(f"{settings.spelling} needs a layer of at least {t} neurons. Lower t.")
        limit = max(1, settings.combinations // wide_enough)
        by_layer = [sample_combinations(width, t, limit) for width in widths]
        self._patterns = 2**t
        self._count = sum(map(len, by_layer))
        super().__init__(settings, space, self._count * self._patterns)

        members = np.concatenate([own + span.start for own, span in zip(by_layer, self.spans, strict=True)])
        self._members = torch.from_numpy(members).to(space.device)
        self._first_cells = torch.arange(self._count, device=space.device) * self._patterns
        self._bits = torch.arange(t, device=space.device)
        # For each neuron, the run of its layer's cells; all the cells, if its layer has none.
        lengths = np.array([len(own) for own in by_layer]) * self._patterns
        starts = np.where(lengths > 0, lengths.cumsum() - lengths, 0)
        lengths[lengths == 0] = self._size
        self._run_starts = torch.from_numpy(starts.repeat(widths)).to(space.device)
        self._run_lengths = torch.from_numpy(lengths.repeat(widths)).to(space.device)

        total = sum(math.comb(width, t) for width in widths)
        if total > self._count:
            self.notes.append(
                f"{settings.spelling} follows a fixed sample of {self._count:,} of this model's {total:,} "
                f"combinations, at most {limit:,} from a layer."
            )

    def _claim_patterns(self, reading: Reading, counted: Tensor) -> Tensor:
        """Cover the patterns that the counted rows show. Returns how many each row was the first to show."""
        is_on = (reading.neurons > self.settings.threshold).to(torch.uint8)
        patterns = torch.zeros_like(is_on[:, :1])
        for bit, members in enumerate(self._members.unbind(1)):
            patterns = patterns + is_on.index_select(1, members) * 2**bit
        return self._claim_indices(self._first_cells + patterns, counted[:, None])

    def aim(self, reading: Reading, neurons: Tensor, chances: Tensor) -> Tensor:
        """A pattern in each neuron's layer, unseen if there is such a pattern."""
        return self._any_vacant(self._run_starts[neurons], self._run_lengths[neurons], chances)

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        """How far the combination's neurons are on their pattern's side of the threshold, on average."""
        members = self._members[targets // self._patterns]  # [batch, m, t]
        sides = 2 * ((targets[:, :, None] >> self._bits) & 1) - 1
        heights = (reading.neurons - self.settings.threshold) / self.space.spread(reading.neurons)
        return (sides * heights.gather(1, members.flatten(1)).view_as(members)).clamp_max(MARGIN).mean(2)

    def _mean_by_neuron(self, shares: Tensor) -> Tensor:
        """For each neuron, the mean of `[combinations]` shares over those that it is in; NaN if it is in none."""
        members = self._members.flatten()
        repeated = shares.repeat_interleave(self.settings.t)
        totals = shares.new_zeros(self.space.size).index_add_(0, members, repeated)
        counts = shares.new_zeros(self.space.size).index_add_(0, members, torch.ones_like(repeated))
        return totals / counts


class Dense(CombinationCriterion[DenseSettings], settings=DenseSettings):
    """The share of all patterns that some input has shown."""

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        return self._claim_patterns(reading, counted)

    def by_neuron(self) -> Tensor:
        return self._mean_by_neuron(self.covered.view(self._count, -1).float().mean(1))


class Sparse(CombinationCriterion[SparseSettings], settings=SparseSettings):
    """The share of combinations that have shown every one of their patterns."""

    def __init__(self, settings: SparseSettings, space: NeuronSpace) -> None:
        super().__init__(settings, space)
        self.cells = self._count

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        self._claim_patterns(reading, counted)
        batch = len(counted)
        # A combination is the gain of the input that showed its last missing pattern.
        completing_row = self._first_serials.view(self._count, -1).amax(1).long() - (self._serial - batch)
        is_new = (completing_row >= 0) & (completing_row < batch)
        gains = torch.zeros_like(counted, dtype=torch.long)
        return gains.index_add_(0, completing_row.clamp(0, batch - 1), is_new.long())

    def by_neuron(self) -> Tensor:
        return self._mean_by_neuron(self.covered.view(self._count, -1).all(1).float())
