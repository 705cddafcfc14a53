"""What a criterion is, and the bookkeeping of those that cover a fixed set of cells."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage.profile import Profile
from fuzzlens.errors import SettingsError
from fuzzlens.models import Reading
from fuzzlens.models.neurons import spans
from fuzzlens.records import Arrays, Layer
from fuzzlens.settings.criteria import CriterionSettings

S = TypeVar("S", bound=CriterionSettings)
MAX_CELLS = 250_000_000
MARGIN = 0.1  # standard deviations past its target at which an objective stops pushing
_NEVER = torch.iinfo(torch.int32).max


@dataclass(frozen=True)
class NeuronSpace:
    """`sample(count, columns)` reads up to `count` profile images, and gives those neurons and the predictions."""

    layers: Sequence[Layer]
    profile: Profile | None
    device: torch.device
    sample: Callable[[int, slice], tuple[Tensor, Tensor]] | None = None

    @property
    def size(self) -> int:
        return sum(layer.width for layer in self.layers)

    def spread(self, values: Tensor) -> Tensor:
        """For each of `[batch, neurons]` values, the standard deviation of its layer. It passes no gradient."""
        layers = values.detach().split([layer.width for layer in self.layers], 1)
        deviations = [(each - each.mean(1, keepdim=True)).square().mean(1, keepdim=True).sqrt() for each in layers]
        stretched = [deviation.expand_as(each) for deviation, each in zip(deviations, layers, strict=True)]
        return torch.cat(stretched, 1).clamp_min(1e-6)


class Criterion(ABC, Generic[S]):
    """A subclass names its settings class, `class X(Criterion[XSettings], settings=XSettings)`, to be found by it.

    Attributes:
        cells: the denominator of a share; None for a criterion that is a count.
        notes: what it had to sample to fit in memory, for the user.
    """

    registry: ClassVar[dict[type, type["Criterion"]]] = {}
    dtype: ClassVar[torch.dtype] = torch.long  # of its gains
    cells: int | None = None

    def __init_subclass__(cls, settings: type[CriterionSettings] | None = None) -> None:
        super().__init_subclass__()
        if settings:
            cls.registry[settings] = cls

    def __init__(self, settings: S, space: NeuronSpace) -> None:
        self.settings, self.space, self.spans = settings, space, spans(space.layers)
        self.notes: list[str] = []

    @cached_property
    def profile(self) -> Profile:
        assert self.space.profile is not None
        return self.space.profile.to(self.space.device)

    @abstractmethod
    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        """Add the `counted` (bool `[batch]`) rows of a reading.

        Returns each row's gain, `[batch]`: what it adds after the rows before it, exactly as if the rows had come
        one at a time.
        """

    def aim(self, reading: Reading, neurons: Tensor, chances: Tensor) -> Tensor:
        """A target for each of `[batch, m]` neurons. `chances`, of that shape, are uniform on [0, 1)."""
        return neurons

    @abstractmethod
    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        """`[batch, m]`, differentiable, and larger the nearer an input is to covering each of its targets.

        Its unit is a standard deviation of whatever the criterion looks at, so one weight suits every criterion.
        """

    def by_neuron(self) -> Tensor | None:
        """Each neuron's covered share, `[neurons]`; None if the criterion has no such view."""
        return None

    @abstractmethod
    def state(self) -> Arrays: ...

    @abstractmethod
    def restore(self, state: Arrays) -> None: ...


class CellCriterion(Criterion[S]):
    """Covers a table of cells. A target is a cell's number.

    A cell holds the serial number of the first input that hit it. An input's gain is then the number of its cells
    that hold its own number, which takes no loop and no wait for the host.
    """

    def __init__(self, settings: S, space: NeuronSpace, cells: int) -> None:
        super().__init__(settings, space)
        self.cells = self._size = cells
        if cells > MAX_CELLS:
            raise SettingsError(
                f"{settings.spelling} needs {cells:,} cells on this model, over the limit of {MAX_CELLS:,}. "
                + self._remedy()
            )
        # One spare cell at the end takes the values that hit nothing.
        self._first = torch.full((cells + 1,), _NEVER, dtype=torch.int32, device=space.device)
        self._first[-1:].fill_(-1)
        self._serial = 0

    def _remedy(self) -> str:
        return "Use another criterion."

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
        # The earliest row has the highest rank. A maximum of floats is several times quicker than one of bools.
        ranks = torch.arange(len(hits), 0, -1, dtype=torch.float32, device=hits.device) * counted
        best = hits.view(torch.uint8).float().mul_(ranks[:, None]).amax(0).long()
        fresh, first_row = (best > 0) & (self._first[:-1] == _NEVER), (len(hits) - best) % len(hits)
        self._first[:-1] = torch.where(fresh, serials[first_row, 0], self._first[:-1])
        return torch.zeros_like(counted, dtype=torch.long).index_add_(0, first_row, fresh.long())

    def _claim_indices(self, cells: Tensor, hits: Tensor) -> Tensor:
        """Gains for `[batch, any]` cell numbers, of which only `hits` are real."""
        serials = self._serials(len(cells))
        cells = torch.where(hits, cells, self._size)
        self._first.scatter_reduce_(0, cells.flatten(), serials.expand_as(cells).flatten(), "amin")
        return (self._first.index_select(0, cells.flatten()).view_as(cells) == serials).sum(1)

    @property
    def covered(self) -> Tensor:
        """Bool `[cells]`."""
        return self._first[:-1] != _NEVER

    def _any_vacant(self, starts: Tensor, length: int, chances: Tensor) -> Tensor:
        """A uniform choice among the empty cells of the `length` from each start, or among all if none is empty."""
        so_far = (~self.covered).cumsum(0, dtype=torch.int32)
        before = so_far[starts] - (~self.covered[starts]).int()
        vacancies = so_far[starts + length - 1] - before
        rank = before + torch.minimum((chances * vacancies).int() + 1, vacancies)
        anywhere = starts + (chances * length).long().clamp_max(length - 1)
        return torch.where(vacancies > 0, torch.searchsorted(so_far, rank), anywhere)

    def state(self) -> Arrays:
        return {"covered": np.packbits(self.covered.cpu().numpy())}

    def restore(self, state: Arrays) -> None:
        covered = torch.from_numpy(np.unpackbits(state["covered"], count=self._size)).bool().to(self.space.device)
        self._first[:-1].fill_(_NEVER).masked_fill_(covered, -1)


class NeuronCells(CellCriterion[S]):
    """Gives each neuron the same number of cells."""

    def __init__(self, settings: S, space: NeuronSpace) -> None:
        self._per_neuron = settings.cells_per_neuron
        super().__init__(settings, space, space.size * self._per_neuron)

    def first_among(self, latest: int) -> Tensor:
        """For each neuron, which of the `latest` inputs was the first ever to cover any of it, or −1."""
        first = self._first[:-1].view(self.space.size, -1).amin(1)
        return torch.where(
            (first >= max(0, self._serial - latest)) & (first != _NEVER), first - (self._serial - latest), -1
        )

    def aim(self, reading: Reading, neurons: Tensor, chances: Tensor) -> Tensor:
        return self._any_vacant(neurons * self._per_neuron, self._per_neuron, chances)

    def by_neuron(self) -> Tensor:
        return self.covered.view(self.space.size, -1).sum(1) / self._per_neuron
