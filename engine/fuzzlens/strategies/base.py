"""What a strategy is given, what it proposes and what it hears back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage import Criterion
from fuzzlens.gan.generator_file import GeneratorFile
from fuzzlens.models import Classifier
from fuzzlens.mutators import Mutator
from fuzzlens.records import Arrays, Mutation
from fuzzlens.settings.strategies import StrategySettings


@dataclass(frozen=True)
class SearchContext:
    seeds: Tensor  # uint8 [seeds, C, H, W] on the device
    labels: np.ndarray  # [seeds]
    mutators: Sequence[Mutator]
    model: Classifier
    peers: Sequence[Classifier]
    guide: Criterion  # to aim by; only the loop updates it
    batch_size: int
    generator: GeneratorFile | None

    def upload(self, array: np.ndarray) -> Tensor:
        """A copy on the device, with floats in single precision."""
        return torch.tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else None).to(self.seeds.device)

    def uncovered(self) -> Tensor:
        """The share of each neuron that the guide has left; all of it under a guide with no such view."""
        shares = self.guide.by_neuron()
        if shares is None:
            return torch.ones(self.guide.space.size, device=self.seeds.device)
        return (1 - shares).nan_to_num()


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

    def affords(self, passes: np.ndarray) -> int:
        """How many of these inputs, taken in order, it pays for."""
        return int(min(self.inputs, (passes.cumsum() <= self.passes).sum()))


@dataclass(frozen=True)
class Lineages:
    """How each image of a batch came from its seed.

    `links[i, d]` is step d of image i: the operator's number, then its row of parameters, padded with zeros.
    """

    seed: np.ndarray  # [batch], a row of the workbench's seeds, or −1 if generated
    depth: np.ndarray  # [batch]
    moved: np.ndarray  # [batch], whether the one geometric step is spent
    links: np.ndarray  # [batch, longest depth, 2 + most parameters]

    @classmethod
    def of_one_link(cls, seed: np.ndarray, links: np.ndarray, moved: np.ndarray | None = None) -> "Lineages":
        ones = np.ones(len(seed), np.int64)
        return cls(seed, ones, ones < 0 if moved is None else moved, links[:, None].astype(float))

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
    passes: np.ndarray  # [batch], including those in which the model and its peers will read the image
    parents: Tensor | None  # uint8: what each image was made from


@dataclass(frozen=True)
class Outcome:
    """A proposal's judgement and guiding gains, on the host; `[batch]` each unless marked."""

    valid: np.ndarray
    counted: np.ndarray
    failed: np.ndarray
    prediction: np.ndarray
    margin: np.ndarray
    non_finite: np.ndarray
    gain: np.ndarray
    logits: np.ndarray  # [batch, classes]
    answers: np.ndarray  # [batch, peers]
    place: np.ndarray  # [batch, 2], on the run's map

    @property
    def invalid(self) -> np.ndarray:
        return ~(self.valid | self.non_finite)


class Strategy(ABC):
    """A subclass names its settings class, `class X(Strategy, settings=XSettings)`, to be found by it.

    Every random choice comes from the `rng` of the step, so `state` and `journal` are all that a resume needs.
    """

    registry: ClassVar[dict[type, Callable[[Any, SearchContext], "Strategy"]]] = {}
    operators: list[Operator]

    def __init_subclass__(cls, settings: type[StrategySettings] | None = None) -> None:
        super().__init_subclass__()
        if settings:
            cls.registry[settings] = cls

    @abstractmethod
    def propose(self, rng: np.random.Generator, allowance: Allowance) -> Proposal | None:
        """The next batch, or None if the allowance pays for no image."""

    @abstractmethod
    def observe(self, rng: np.random.Generator, proposal: Proposal, outcome: Outcome) -> None: ...

    @property
    def corpus_size(self) -> int:
        return 0

    @abstractmethod
    def state(self) -> Arrays:
        """What changes in place. It is small, and stored whole each time."""

    def journal(self) -> tuple[Arrays, int]:
        """The corpus entries added since the last call, and the oldest serial number still needed."""
        return {"serial": np.empty(0, np.int64)}, 0

    @abstractmethod
    def restore(self, state: Arrays, journal: Sequence[Arrays]) -> None: ...


def build_strategy(settings: StrategySettings, context: SearchContext) -> Strategy:
    return Strategy.registry[type(settings)](settings, context)
