"""Several criteria fed from one reading."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage import activation, ranges  # noqa: F401 (importing them registers their criteria)
from fuzzlens.coverage.base import Criterion, NeuronSpace
from fuzzlens.coverage.profile import Profile
from fuzzlens.records import Arrays, Layer, nest, unnest
from fuzzlens.settings.criteria import CriterionSettings


class Tracker:
    def __init__(
        self,
        criteria: Sequence[CriterionSettings],
        layers: Sequence[Layer],
        profile: Profile | None,
        device: torch.device,
    ) -> None:
        space = NeuronSpace(layers, profile.to(device) if profile else None, device)
        self.criteria = {each.spelling: Criterion.registry[type(each)](each, space) for each in criteria}
        self.cells = {name: each.cells for name, each in self.criteria.items() if each.cells}
        self._covered = torch.zeros(len(self.criteria), dtype=torch.long, device=device)

    def update(self, values: Tensor, counted: Tensor) -> Tensor:
        """Every criterion's gains, `[criteria, batch]`, for `[batch, neurons]` values."""
        gains = torch.stack([criterion.update(values, counted) for criterion in self.criteria.values()])
        self._covered += gains.sum(1)
        return gains

    def compute(self) -> dict[str, float]:
        """Shares as fractions, and counts as they are. Waits for the device."""
        counts = zip(self.criteria, self._covered.tolist(), strict=True)
        return {name: count / self.cells[name] if name in self.cells else count for name, count in counts}

    def state(self) -> Arrays:
        """What `restore` needs, and each criterion's `by_neuron` view for the neuron map."""
        state = {"counts": self._covered.cpu().numpy().copy()}
        for name, criterion in self.criteria.items():
            state |= nest(name, criterion.state())
            if (shares := criterion.by_neuron()) is not None:
                state[f"{name}/by_neuron"] = shares.cpu().numpy().astype(np.float32)
        return state

    def restore(self, state: Arrays) -> None:
        self._covered.copy_(torch.tensor(state["counts"]))
        for name, criterion in self.criteria.items():
            criterion.restore(unnest(name, state))
