"""What a strategy is given as its guide when the model has no neurons for the chosen one."""

import torch
from torch import Tensor

from fuzzlens.coverage.base import Criterion
from fuzzlens.models import Reading
from fuzzlens.records import Arrays
from fuzzlens.settings.criteria import CriterionSettings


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
