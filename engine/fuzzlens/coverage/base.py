"""What a criterion is, and the bookkeeping of those that cover a fixed set of cells."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage.profile import Profile
from fuzzlens.errors import SettingsError
from fuzzlens.models.neurons import spans
from fuzzlens.records import Arrays, Layer
from fuzzlens.settings.criteria import CriterionSettings

S = TypeVar("S", bound=CriterionSettings)
MAX_CELLS = 250_000_000
_NEVER = torch.iinfo(torch.int32).max


@dataclass(frozen=True)
class NeuronSpace:
    layers: Sequence[Layer]
    profile: Profile | None
    device: torch.device

    @property
    def size(self) -> int:
        return sum(layer.width for layer in self.layers)


class Criterion(ABC, Generic[S]):
    """A subclass names its settings class, `class X(Criterion[XSettings], settings=XSettings)`, to be found by it.

    Attributes:
        cells: the denominator of a share; None for a criterion that is a count.
    """

    registry: ClassVar[dict[type, type["Criterion"]]] = {}
    cells: int | None = None

    def __init_subclass__(cls, settings: type[CriterionSettings] | None = None) -> None:
        super().__init_subclass__()
        if settings:
            cls.registry[settings] = cls

    def __init__(self, settings: S, space: NeuronSpace) -> None:
        self.settings, self.space, self.spans = settings, space, spans(space.layers)

    @property
    def profile(self) -> Profile:
        assert self.space.profile is not None
        return self.space.profile

    @abstractmethod
    def update(self, values: Tensor, counted: Tensor) -> Tensor:
        """Add the `counted` (bool `[batch]`) rows of `values` (`[batch, neurons]`).

        Returns each row's gain, int64 `[batch]`: what it adds after the rows before it, exactly as if the rows had
        come one at a time.
        """

    def by_neuron(self) -> Tensor | None:
        """Each neuron's covered share, `[neurons]`; None if the criterion has no such view."""
        return None

    @abstractmethod
    def state(self) -> Arrays: ...

    @abstractmethod
    def restore(self, state: Arrays) -> None: ...


class CellCriterion(Criterion[S]):
    """Gives each neuron the same number of cells.

    A cell holds the serial number of the first input that hit it. An input's gain is then the number of its cells
    that hold its own number, which takes no loop and no wait for the host.
    """

    def __init__(self, settings: S, space: NeuronSpace, per_neuron: int = 1) -> None:
        super().__init__(settings, space)
        self.cells = self._size = space.size * per_neuron
        if self._size > MAX_CELLS:
            raise SettingsError(
                f"{settings.spelling} needs {self._size:,} cells on this model, over the limit of {MAX_CELLS:,}. "
                f"Use k = {MAX_CELLS // space.size} or less."
            )
        # One spare cell at the end takes the values that hit nothing.
        self._first = torch.full((self._size + 1,), _NEVER, dtype=torch.int32, device=space.device)
        self._first[-1:].fill_(-1)
        self._serial = 0

    def _serials(self, count: int) -> Tensor:
        """`[count, 1]` numbers for the next inputs."""
        if self._serial + count >= _NEVER:
            self._first.masked_fill_(self._first != _NEVER, -1)
            self._serial = 0
        self._serial += count
        return torch.arange(self._serial - count, self._serial, dtype=torch.int32, device=self.space.device)[:, None]

    def _claim_mask(self, hits: Tensor, counted: Tensor) -> Tensor:
        """Gains for a bool `[batch, cells]` matrix of hits."""
        serials = self._serials(len(hits))
        any_hit, first_row = (hits & counted[:, None]).max(0)
        fresh = any_hit & (self._first[:-1] == _NEVER)
        self._first[:-1] = torch.where(fresh, serials[first_row, 0], self._first[:-1])
        return torch.zeros_like(counted, dtype=torch.long).index_add_(0, first_row, fresh.long())

    def _claim_indices(self, cells: Tensor, hits: Tensor) -> Tensor:
        """Gains for `[batch, neurons]` cell numbers, of which only `hits` are real."""
        serials = self._serials(len(cells))
        cells = torch.where(hits, cells, self._size)
        self._first.scatter_reduce_(0, cells.flatten(), serials.expand_as(cells).flatten(), "amin")
        return (self._first.index_select(0, cells.flatten()).view_as(cells) == serials).sum(1)

    @property
    def covered(self) -> Tensor:
        """Bool `[neurons, cells per neuron]`."""
        return (self._first[:-1] != _NEVER).view(self.space.size, -1)

    def by_neuron(self) -> Tensor:
        covered = self.covered
        return covered.sum(1) / covered.shape[1]

    def state(self) -> Arrays:
        return {"covered": np.packbits(self.covered.cpu().numpy())}

    def restore(self, state: Arrays) -> None:
        covered = torch.from_numpy(np.unpackbits(state["covered"], count=self._size)).bool().to(self.space.device)
        self._first[:-1].fill_(_NEVER).masked_fill_(covered, -1)
