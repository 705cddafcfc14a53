"""Several criteria fed from one reading."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage import activation, combinations, diversity, pairs, ranges, surprise  # noqa: F401
from fuzzlens.coverage.base import Criterion
from fuzzlens.coverage.space import NeuronSpace
from fuzzlens.models import Reading
from fuzzlens.models.transfers import download
from fuzzlens.records import Arrays, nest, unnest
from fuzzlens.settings.criteria import CriterionSettings

# Importing these registers their criteria.


class Tracker:
    """The coverage so far under several criteria. `update` adds a batch, and `compute` gives the values.

    Attributes:
        criteria: the criteria in the order given, by their names as a user spells them, such as `kmnc:1000`.
        cells: how many things there are to cover, for each criterion that is a share and not a count.
        notes: sentences for the user about what the criteria had to sample.
        needs_parents: whether a reading must also hold the neurons of the images that its own were made from.
        totals: each criterion's gains so far, added up on the device so that an update need not wait for it.
    """

    def __init__(self, criteria: Sequence[CriterionSettings], space: NeuronSpace) -> None:
        self.space = space
        self.criteria: dict[str, Criterion] = {}
        for settings in criteria:
            criterion_class = Criterion.registry[type(settings)]
            self.criteria[settings.spelling] = criterion_class(settings, space)
        self.cells = {name: criterion.cells for name, criterion in self.criteria.items() if criterion.cells}
        self.notes = [note for criterion in self.criteria.values() for note in criterion.notes]
        self.needs_parents = any(settings.needs_parents for settings in criteria)
        self.totals = {
            name: torch.zeros((), dtype=criterion.dtype, device=space.device)
            for name, criterion in self.criteria.items()
        }

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        """Add the rows of a reading that are marked in `counted`, which is bool `[batch]`, to every criterion.

        Returns the gains, `[criteria, batch]`: how much new coverage each input brought under each criterion.
        """
        if not self.criteria:
            return torch.zeros((0, len(counted)), device=counted.device)
        gains_by_criterion = []
        for name, criterion in self.criteria.items():
            gains = criterion.update(reading, counted)
            self.totals[name].add_(gains.sum())
            gains_by_criterion.append(gains)
        return torch.stack(gains_by_criterion)

    def compute(self, totals: Mapping[str, Tensor] | None = None) -> dict[str, float]:
        """Each criterion's coverage: the covered share of its cells, from 0 to 1, or its count if it has no cells.

        This waits for the device, unless the caller has downloaded the `totals`.
        """
        if totals is None:
            totals = download(self.totals)
        coverage = {name: totals[name].item() for name in self.criteria}
        for name, cells in self.cells.items():
            coverage[name] /= cells
        return coverage

    def state(self) -> Arrays:
        """What `restore` needs, and each criterion's `by_neuron` view for the neuron map."""
        totals = [total.item() for total in download(self.totals).values()]
        state = {"counts": np.array(totals, np.float64)}
        for name, criterion in self.criteria.items():
            state |= nest(name, criterion.state())
            shares = criterion.by_neuron()
            if shares is not None:
                state[f"{name}/by_neuron"] = shares.cpu().numpy().astype(np.float32)
        return state

    def restore(self, state: Arrays) -> None:
        for total, count in zip(self.totals.values(), state["counts"].tolist(), strict=True):
            total.fill_(count)
        for name, criterion in self.criteria.items():
            criterion.restore(unnest(name, state))


class NoGuide(Criterion[CriterionSettings]):
    """A criterion under which no input gains anything."""

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        return torch.zeros_like(counted, dtype=self.dtype)

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        return torch.zeros_like(targets, dtype=torch.float32)

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays) -> None:
        pass
