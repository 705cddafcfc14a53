"""What a coverage criterion is, and the bookkeeping of those that cover a fixed set of cells."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage import kernels
from fuzzlens.coverage.profile import Profile
from fuzzlens.coverage.space import NeuronSpace
from fuzzlens.errors import SettingsError
from fuzzlens.models import Reading
from fuzzlens.models.neurons import spans
from fuzzlens.records import Arrays
from fuzzlens.settings.components import Implementation
from fuzzlens.settings.criteria import CriterionSettings

S = TypeVar("S", bound=CriterionSettings)
MAX_CELLS = 250_000_000
MARGIN = 0.1  # standard deviations past its target at which an objective stops pushing

# What a cell may hold in place of a serial number. One is above every serial number, and the other below.
_NEVER = torch.iinfo(torch.int32).max  # no input has hit it
_EARLIER = -1  # an input hit it before the serial numbers last started from zero


class Criterion(Implementation, ABC, Generic[S]):
    """A measure of how much of a model's behaviour the inputs so far have exercised.

    `update` measures. `aim` and `objective` let a gradient strategy steer an input towards what is not covered yet.
    A subclass is found by the settings class that it names: `class X(Criterion[XSettings], settings=XSettings)`.

    Attributes:
        cells: how many things there are to cover; None for a criterion that is a count and not a share.
        spans: each layer's columns in a `[batch, neurons]` matrix.
        notes: sentences for the user about what it had to sample to fit in memory.
    """

    dtype: ClassVar[torch.dtype] = torch.long  # of its gains
    cells: int | None = None

    def __init__(self, settings: S, space: NeuronSpace) -> None:
        self.settings = settings
        self.space = space
        self.spans = spans(space.layers)
        self.notes: list[str] = []

    @cached_property
    def profile(self) -> Profile:
        """The neurons' usual ranges, on the device. Only a criterion whose settings ask for a profile has one."""
        assert self.space.profile is not None
        return self.space.profile.to(self.space.device)

    @abstractmethod
    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        """Add the rows of a reading that are marked in `counted`, which is bool `[batch]`.

        Returns each row's gain, `[batch]`: the coverage that it adds after the rows before it, exactly as if the rows
        had come one at a time.
        """

    def aim(self, reading: Reading, neurons: Tensor, chances: Tensor) -> Tensor:
        """Choose a target for each of the `[batch, m]` neurons that a strategy picked. By default, the neuron itself.

        `chances` has the same shape. It holds random numbers, uniform on [0, 1), for a criterion that has a choice.
        """
        return neurons

    @abstractmethod
    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        """A differentiable score, `[batch, m]`, that is larger the nearer an input is to covering each of its targets.

        Its unit is a standard deviation of whatever the criterion looks at, so one weight suits every criterion.
        """

    def by_neuron(self) -> Tensor | None:
        """Each neuron's covered share, `[neurons]`; None if the criterion has no such view."""
        return None

    @abstractmethod
    def state(self) -> Arrays:
        """All that `update` has accumulated, on the host."""

    @abstractmethod
    def restore(self, state: Arrays) -> None: ...


class CellCriterion(Criterion[S]):
    """A criterion with a fixed table of things to cover, its *cells*. A target is a cell's index.

    Inputs get serial numbers in the order in which they arrive, and a cell holds the number of the first input that
    hit it. An input's gain is then how many cells hold its own number, which takes no loop and no wait for the device.

    A subclass's `update` works out which cells each input hits, and returns `_claim_mask` or `_claim_indices` of them.
    """

    def __init__(self, settings: S, space: NeuronSpace, cells: int) -> None:
        super().__init__(settings, space)
        self.cells = cells
        self._size = cells  # the table's length, even where a subclass counts `cells` in another way
        if cells > MAX_CELLS:
            raise SettingsError(
                f"{settings.spelling} needs {cells:,} cells on this model, over the limit of {MAX_CELLS:,}. "
                + self._remedy()
            )
        # One spare cell at the end takes the values that hit nothing. It starts as covered, so it is nobody's gain.
        self._first = torch.full((cells + 1,), _NEVER, dtype=torch.int32, device=space.device)
        self._first[cells:].fill_(_EARLIER)
        self._first_serials = self._first[:cells]  # a view without the spare
        self._serial = 0  # the next input's number

    @property
    def covered(self) -> Tensor:
        """Which cells some input has hit, bool `[cells]`."""
        return kernels.differs(self._first_serials, _NEVER)

    def _remedy(self) -> str:
        """The advice for a user whose table would be too large."""
        return "Use another criterion."

    def _serials(self, count: int) -> Tensor:
        """Hand out the serial numbers of the next `count` inputs, `[count, 1]`."""
        start = self._reserve_serials(count)
        return torch.arange(start, start + count, dtype=torch.int32, device=self.space.device)[:, None]

    def _reserve_serials(self, count: int) -> int:
        """The first of the next `count` serial numbers."""
        if self._serial + count >= _NEVER:  # they would overflow, so start again
            self._first.masked_fill_(self._first != _NEVER, _EARLIER)
            self._serial = 0
        start = self._serial
        self._serial += count
        return start

    def _claim_mask(self, hits: Tensor, counted: Tensor) -> Tensor:
        """Cover the cells marked in bool `[batch, cells]` `hits` by the `counted` rows. Returns gains, `[batch]`."""
        batch = len(hits)
        if hits.is_cpu:
            counted_rows = np.flatnonzero(counted.numpy())
            counted_hits = hits.numpy().take(counted_rows, 0)
            cells = np.flatnonzero(counted_hits.any(0) & (self._first_serials.numpy() == _NEVER))
            rows = counted_rows[counted_hits[:, cells].argmax(0)] if len(cells) else cells
            return self._claim_vacant(cells, rows, batch)
        serials = self._serials(batch)

        # To find the first row that hits each cell, rank the rows from `batch` down to 1, and take the highest rank
        # among those that hit it. A maximum of floats is several times quicker than one of bools.
        ranks = torch.arange(batch, 0, -1, dtype=torch.float32, device=hits.device)
        ranks = torch.where(counted, ranks, 0)
        ranked_hits = hits.view(torch.uint8).float().mul_(ranks[:, None])
        top_rank = ranked_hits.amax(0).long()  # 0 where no counted row hits the cell
        first_row = (batch - top_rank) % batch  # the modulo keeps those cells' rows in range

        is_new = (top_rank > 0) & (self._first_serials == _NEVER)
        self._first_serials.copy_(torch.where(is_new, serials[first_row, 0], self._first_serials))
        gains = torch.zeros_like(counted, dtype=torch.long)
        return gains.index_add_(0, first_row, is_new.long())

    def _claim_indices(self, cells: Tensor, hits: Tensor) -> Tensor:
        """Cover the cells whose indices are in `cells`, `[batch, any]`. Returns each row's gain, `[batch]`.

        Only the entries marked in `hits`, which is bool and broadcasts to that shape, are used. No row may hit the same
        cell twice.
        """
        if cells.is_cpu:
            batch, width = cells.shape
            is_vacant = self._first.numpy().take(cells.numpy(), mode="clip") == _NEVER  # a miss may have any index
            places = np.flatnonzero(is_vacant & hits.numpy())
            return self._claim_vacant(cells.numpy().take(places), places // max(1, width), batch)
        serials = self._serials(len(cells))
        spare_cell = self._size
        cells = torch.where(hits, cells, spare_cell)
        # Each cell keeps the smallest number that it has been offered, which is the earliest input's.
        self._first.scatter_reduce_(0, cells.flatten(), serials.expand_as(cells).flatten(), "amin")
        winners = self._first.index_select(0, cells.flatten()).view_as(cells)
        return (winners == serials).sum(1)

    def _claim_vacant(self, cells: np.ndarray, rows: np.ndarray, batch: int) -> Tensor:
        """Give each of these vacant cells to the earliest row that hit it. Returns the gains, `[batch]`.

        Few hits fall on vacant cells. A CPU picks those out, which a GPU could not do without a wait.
        """
        serials = (self._reserve_serials(batch) + rows).astype(np.int32)
        first_serials = self._first.numpy()
        np.minimum.at(first_serials, cells, serials)
        winning_rows = rows[first_serials[cells] == serials]
        return torch.from_numpy(np.bincount(winning_rows, minlength=batch))

    def _any_vacant(self, starts: Tensor, length: int | Tensor, chances: Tensor) -> Tensor:
        """A random uncovered cell from each run of `length` cells that begins at one of `starts`.

        If a run is fully covered, any of its cells. `chances`, uniform on [0, 1), and the result have `starts`' shape.
        """
        is_vacant = ~self.covered
        vacant_so_far = is_vacant.cumsum(0, dtype=torch.int32)
        vacant_before_run = vacant_so_far[starts] - is_vacant[starts].int()
        vacant_in_run = vacant_so_far[starts + length - 1] - vacant_before_run

        # The nth vacant cell of the table, counting from 1, is where the running count first reaches n.
        nth_in_run = torch.minimum((chances * vacant_in_run).int() + 1, vacant_in_run)
        vacant_cell = torch.searchsorted(vacant_so_far, vacant_before_run + nth_in_run)
        any_cell = starts + (chances * length).long().clamp_max(length - 1)
        return torch.where(vacant_in_run > 0, vacant_cell, any_cell)

    def state(self) -> Arrays:
        return {"covered": np.packbits(self.covered.cpu().numpy())}

    def restore(self, state: Arrays) -> None:
        bits = np.unpackbits(state["covered"], count=self._size)
        covered = torch.from_numpy(bits).bool().to(self.space.device)
        self._first_serials.fill_(_NEVER).masked_fill_(covered, _EARLIER)


class NeuronCells(CellCriterion[S]):
    """A cell criterion in which every neuron has the same number of cells, side by side in the table."""

    def __init__(self, settings: S, space: NeuronSpace) -> None:
        self._per_neuron = settings.cells_per_neuron
        super().__init__(settings, space, space.size * self._per_neuron)

    def _open_spans(self) -> list[slice]:
        """The columns of the layers that may still gain coverage. Only a CPU can rule any out without a wait."""
        if not self._first.is_cpu:
            return self.spans
        cells_by_neuron = self._first_serials.numpy().reshape(self.space.size, self._per_neuron)
        return [span for span in self.spans if (cells_by_neuron[span] == _NEVER).any()]

    def first_among(self, latest: int) -> Tensor:
        """For each neuron, which of the `latest` inputs was the first ever to cover any of its cells, `[neurons]`.

        The oldest of those inputs is 0. A neuron that was covered before them, or is not covered yet, has −1.
        """
        first_serial = self._first_serials.view(self.space.size, self._per_neuron).amin(1)
        oldest_serial = self._serial - latest
        is_among_latest = (first_serial >= max(0, oldest_serial)) & (first_serial != _NEVER)
        return torch.where(is_among_latest, first_serial - oldest_serial, -1)

    def aim(self, reading: Reading, neurons: Tensor, chances: Tensor) -> Tensor:
        """One of each neuron's cells, uncovered if there is such a cell."""
        return self._any_vacant(neurons * self._per_neuron, self._per_neuron, chances)

    def by_neuron(self) -> Tensor:
        return kernels.row_counts(self.covered.view(self.space.size, self._per_neuron)) / self._per_neuron
