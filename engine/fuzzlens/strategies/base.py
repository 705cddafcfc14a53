"""What a strategy is given, what it proposes and what it hears back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from fuzzlens.gan.bundle import Bundle
from fuzzlens.mutators import Mutator
from fuzzlens.records import Arrays, Mutation
from fuzzlens.settings.strategies import StrategySettings


@dataclass(frozen=True)
class Workbench:
    seeds: Tensor  # uint8 [seeds, C, H, W] on the device
    labels: np.ndarray  # [seeds]
    mutators: Sequence[Mutator]
    gradient: Callable[[Tensor, Tensor], Tensor]
    batch_size: int
    covered: Callable[[], Tensor | None]  # each neuron's covered share under the guide, if it has such a view
    generator: Bundle | None


@dataclass(frozen=True)
class Operator:
    """A kind of step that a lineage can hold, with the names of its parameters."""

    name: str
    parameters: list[str]


@dataclass(frozen=True)
class Allowance:
    """What is left of the counted budgets."""

    inputs: float
    passes: float


@dataclass(frozen=True)
class Lineages:
    """How each image of a batch came from its seed.

    `links[i, d]` is step d of image i: the operator's number, then its row of parameters, padded with zeros.
    """

    seed: np.ndarray  # [batch], a row of the workbench's seeds, or −1 if generated
    depth: np.ndarray  # [batch]
    moved: np.ndarray  # [batch], whether the one geometric step is spent
    links: np.ndarray  # [batch, longest depth, 2 + most parameters]

    def __getitem__(self, rows: np.ndarray) -> "Lineages":
        return Lineages(self.seed[rows], self.depth[rows], self.moved[rows], self.links[rows])

    @property
    def last_mutator(self) -> np.ndarray:
        return self.links[np.arange(len(self.depth)), self.depth - 1, 0].astype(np.int64)

    def mutations(self, row: int, operators: Sequence[Operator]) -> list[Mutation]:
        chain = []
        for number, key, *values in self.links[row, : self.depth[row]].tolist():
            operator = operators[int(number)]
            chain.append(Mutation(operator.name, dict(zip(operator.parameters, values, strict=False)), int(key)))
        return chain


@dataclass(frozen=True)
class Proposal:
    """Images to judge. `references` are their seeds, under the lineage's geometric step if it has one."""

    images: Tensor  # uint8 [batch, C, H, W]
    references: Tensor
    labels: Tensor
    lineages: Lineages
    passes: np.ndarray  # [batch], including the pass that will read the image


@dataclass(frozen=True)
class Outcome:
    """A proposal's judgement and guiding gains, `[batch]` each, on the host."""

    valid: np.ndarray
    counted: np.ndarray
    failed: np.ndarray
    prediction: np.ndarray
    margin: np.ndarray
    gain: np.ndarray


class Strategy(ABC):
    """A subclass names its settings class, `class X(Strategy, settings=XSettings)`, to be found by it.

    Every random choice comes from the `rng` of the step, so `state` and `journal` are all that a resume needs.
    """

    registry: ClassVar[dict[type, Callable[[Any, Workbench], "Strategy"]]] = {}
    operators: list[Operator]

    def __init_subclass__(cls, settings: type[StrategySettings] | None = None) -> None:
        if settings:
            cls.registry[settings] = cls

    @abstractmethod
    def propose(self, rng: np.random.Generator, allowance: Allowance) -> Proposal | None:
        """The next batch, or None if the allowance pays for no image."""

    @abstractmethod
    def observe(self, rng: np.random.Generator, proposal: Proposal, outcome: Outcome) -> None: ...

    @property
    @abstractmethod
    def corpus_size(self) -> int: ...

    @abstractmethod
    def state(self) -> Arrays:
        """What changes in place. It is small, and stored whole each time."""

    @abstractmethod
    def journal(self) -> tuple[Arrays, int]:
        """The corpus entries added since the last call, and the oldest serial number still needed."""

    @abstractmethod
    def restore(self, state: Arrays, journal: Sequence[Arrays]) -> None: ...


def build_strategy(settings: StrategySettings, bench: Workbench) -> Strategy:
    return Strategy.registry[type(settings)](settings, bench)
