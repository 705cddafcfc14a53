"""Several criteria fed from one reading."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage import activation, diversity, pairs, ranges, surprise  # noqa: F401 (they register their criteria)
from fuzzlens.coverage.base import Criterion, NeuronSpace
from fuzzlens.models import Reading
from fuzzlens.records import Arrays, nest, unnest
from fuzzlens.settings.criteria import CriterionSettings


class Tracker:
    def __init__(self, criteria: Sequence[CriterionSettings], space: NeuronSpace) -> None:
        self.space = space
        self.criteria = {each.spelling: Criterion.registry[type(each)](each, space) for each in criteria}
        self.cells = {name: each.cells for name, each in self.criteria.items() if each.cells}
        self.notes = [note for each in self.criteria.values() for note in each.notes]
        self.needs_parents = any(each.needs_parents for each in criteria)
        self._totals = [torch.zeros((), dtype=each.dtype, device=space.device) for each in self.criteria.values()]

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        """Every criterion's gains, `[criteria, batch]`."""
        gains = [criterion.update(reading, counted) for criterion in self.criteria.values()]
        for total, gain in zip(self._totals, gains, strict=True):
            total.add_(gain.sum())
        return torch.stack(gains)

    def compute(self) -> dict[str, float]:
        """Shares as fractions, and counts as they are. Waits for the device."""
        counts = zip(self.criteria, self._counts(), strict=True)
        return {name: count / self.cells[name] if name in self.cells else count for name, count in counts}

    def _counts(self) -> list[float]:
        """One wait for each type of total, however many criteria there are."""
        by_type = {
            kind: [total for total in self._totals if total.dtype == kind]
            for kind in {each.dtype for each in self._totals}
        }
        values = {kind: iter(torch.stack(totals).tolist()) for kind, totals in by_type.items()}
        return [next(values[total.dtype]) for total in self._totals]

    def state(self) -> Arrays:
        """What `restore` needs, and each criterion's `by_neuron` view for the neuron map."""
        state = {"counts": np.array(self._counts(), np.float64)}
        for name, criterion in self.criteria.items():
            state |= nest(name, criterion.state())
            if (shares := criterion.by_neuron()) is not None:
                state[f"{name}/by_neuron"] = shares.cpu().numpy().astype(np.float32)
        return state

    def restore(self, state: Arrays) -> None:
        for total, count in zip(self._totals, state["counts"].tolist(), strict=True):
            total.fill_(count)
        for name, criterion in self.criteria.items():
            criterion.restore(unnest(name, state))
