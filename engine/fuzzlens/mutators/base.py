"""What a mutator is, and how its parameters are drawn."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from fuzzlens.models import Classifier
from fuzzlens.models.devices import BatchLimit
from fuzzlens.models.pixels import to_bytes, to_unit
from fuzzlens.models.transfers import upload
from fuzzlens.mutators.noise import KEYS
from fuzzlens.settings.components import Implementation
from fuzzlens.settings.mutators import FunctionSettings, MutatorSettings
from fuzzlens.settings.numbers import Drawn, Range


@dataclass(frozen=True)
class Target:
    """What an attack aims at: the expected `labels`, and the loss gradient of (pixels, labels).

    Attributes:
        logits: the model's logits of pixels, which it may overwrite. They are differentiable if the model is.
        tie, batch_limit: as a `Classifier` has them.
    """

    labels: Tensor
    gradient: Callable[[Tensor, Tensor], Tensor]
    logits: Callable[[Tensor], Tensor] | None = None
    tie: float = 0.0
    batch_limit: BatchLimit = field(default_factory=lambda: BatchLimit("The model"))

    @classmethod
    def of(cls, model: Classifier, labels: Tensor) -> "Target":
        return cls(labels, model.loss_gradient, model.logits, model.tie, model.batch_limit)


class Parameters:
    """A batch's parameters by name.

    `rows` has one for each image: the `key` that picks its noise, then the parameters in the order of the settings.
    `table` is what `Mutator.table` gives for them, if that is on the device already.
    """

    def __init__(self, names: list[str], rows: np.ndarray, device: torch.device, table: Tensor | None = None) -> None:
        self._names = ["key", *names]
        self.rows = rows
        self._device = device
        self._table = table

    @cached_property
    def table(self) -> Tensor:
        """The parameters on the device, `[values, batch]`."""
        return upload(self.rows.T.astype(float), self._device) if self._table is None else self._table

    @property
    def derived(self) -> Tensor | None:
        """The part of the table that comes after the rows' own values, if there is one."""
        own = self.rows.shape[1]
        return self.table[own:] if len(self.table) > own else None

    def __getitem__(self, name: str) -> Tensor:
        """One parameter on the device, shaped `[batch, 1, 1, 1]` to broadcast over images."""
        return self.table[self._names.index(name)].view(-1, 1, 1, 1)

    def host(self, name: str) -> np.ndarray:
        """One parameter as `[batch]` on the host, for sizing loops without waiting for the device."""
        return self.rows[:, self._names.index(name)]


@dataclass(frozen=True)
class Mutants:
    """Mutated images, and the references that the constraint compares them with. Both are uint8 `[batch, C, H, W]`."""

    images: Tensor
    references: Tensor


class Mutator(Implementation, ABC):
    """One kind of change to images.

    A subclass names its settings class, `class X(Mutator, settings=XSettings)`, to be found by it.
    """

    def __init__(self, settings: MutatorSettings) -> None:
        self.settings = settings
        self.names = settings.drawn_parameters()
        self._drawn = {name: getattr(settings, name) for name in self.names}

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Random rows for `Parameters`, `[count, 1 + parameters]`."""
        keys = rng.integers(KEYS, size=count)
        columns = [_draw(setting, count, rng) for setting in self._drawn.values()]
        return np.stack([keys, *columns], axis=1)

    def nudge(self, rows: np.ndarray, reach: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Rows near these that `draw` could have given, with new noise. `reach` is `[count]`, a share of each range."""
        keys = rng.integers(KEYS, size=len(rows))
        columns = [_nudge(setting, rows[:, self.column_of(name)], reach, rng) for name, setting in self._drawn.items()]
        return np.stack([keys, *columns], axis=1)

    def column_of(self, name: str) -> int:
        """Where a parameter is in a row."""
        return 1 + self.names.index(name)

    def rows_for(self, keys: Sequence[int] | np.ndarray, parameters: Sequence[Mapping[str, float]]) -> np.ndarray:
        """The rows that hold these noise keys and named parameters, one of each for every image."""
        values = [[named[name] for name in self.names] for named in parameters]
        return np.column_stack([keys, np.array(values, float)])

    def parameters_of(self, row: np.ndarray) -> dict[str, float]:
        """The parameters in one row, by name."""
        return {name: float(row[self.column_of(name)]) for name in self.names}

    def passes(self, rows: np.ndarray) -> np.ndarray:
        """What each row costs in passes of the model, before its result is read."""
        return np.zeros(len(rows), np.int64)

    def table(self, rows: np.ndarray, images: Tensor) -> np.ndarray:
        """What `apply` reads on the device for these images, as floats `[values, batch]`. The rows' own come first."""
        return rows.T.astype(float)

    def mutate(
        self,
        images: Tensor,
        rows: np.ndarray,
        target: Target,
        references: Tensor | None = None,
        table: Tensor | None = None,
    ) -> Mutants:
        """Apply one row of parameters to each uint8 `[batch, C, H, W]` image, and round the results to 8 bits.

        `references` are by default the images themselves. A warp or a condition changes them too, so that the
        constraint goes on measuring what the other mutators did. A caller that has uploaded the `table` gives it.
        """
        if table is None:
            table = upload(self.table(rows, images), images.device)
        change = partial(self._mutate_bytes, rows=rows, target=target, table=table)
        if not self.settings.changes_reference():
            return Mutants(change(images), images if references is None else references)
        if references is None:
            mutated = change(images)
            return Mutants(mutated, mutated)
        if self.settings.kind == "condition":
            return Mutants(change(images), change(references))
        both = torch.cat([images, references], dim=1)  # as channels, they share one warp
        moved, moved_references = change(both).chunk(2, dim=1)
        return Mutants(moved, moved_references)

    def _mutate_bytes(self, images: Tensor, rows: np.ndarray, target: Target, table: Tensor) -> Tensor:
        parameters = Parameters(self.names, rows, images.device, table)
        return to_bytes(self.apply(to_unit(images), parameters, target))  # which clips too

    def __call__(self, pixels: Tensor, rows: np.ndarray, target: Target) -> Tensor:
        """Mutate `[batch, C, H, W]` floats in [0, 1], which are left as they were."""
        table = upload(self.table(rows, pixels), pixels.device)
        return self.apply(pixels, Parameters(self.names, rows, pixels.device, table), target).clamp(0, 1)

    @abstractmethod
    def apply(self, x: Tensor, parameters: Parameters, target: Target) -> Tensor:
        """The changed images, for `[batch, C, H, W]` floats in [0, 1]. It must not write to `x`, and need not clip."""


def build_mutator(settings: MutatorSettings, fill: str = "black") -> Mutator:
    """The mutator for these settings. `fill` is what a warp's `auto` stands for; `choose_fill` finds it in the data."""
    kind = FunctionSettings if isinstance(settings, FunctionSettings) else type(settings)
    return Mutator.registry[kind](settings.with_default_fill(fill))


def _draw(value: Drawn, count: int, rng: np.random.Generator) -> np.ndarray:
    if isinstance(value, tuple):
        return rng.choice(np.array(value, float), count)
    if not isinstance(value, Range):
        return np.full(count, value, float)
    if value.is_whole:
        return rng.integers(int(value.low), int(value.high), count, endpoint=True).astype(float)
    # Four decimals are finer than a grey level, and a recipe stays readable.
    return rng.uniform(value.low, value.high, count).round(4).clip(value.low, value.high)


def _nudge(value: Drawn, old: np.ndarray, reach: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if not isinstance(value, Range):
        is_redrawn = rng.random(len(old)) < 2 * reach
        return np.where(is_redrawn, _draw(value, len(old), rng), old)
    moved = rng.normal(old, reach * (value.high - value.low))
    return moved.round(0 if value.is_whole else 4).clip(value.low, value.high)
