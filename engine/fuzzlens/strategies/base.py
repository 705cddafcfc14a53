"""What a strategy is given, what it proposes and what it hears back."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage import Criterion
from fuzzlens.gan.generator_file import GeneratorFile
from fuzzlens.models import Classifier, Reading, transfers
from fuzzlens.mutators import Mutator
from fuzzlens.records import Arrays, Top
from fuzzlens.settings.components import Implementation
from fuzzlens.settings.constraints import ConstraintSettings
from fuzzlens.settings.strategies import StrategySettings
from fuzzlens.strategies.lineages import Lineages, Operator


@dataclass(frozen=True)
class SearchContext:
    """All that a strategy has to work with."""

    seeds: Tensor  # uint8 [seeds, C, H, W] on the device
    labels: np.ndarray  # [seeds]
    mutators: Sequence[Mutator]
    model: Classifier
    peers: Sequence[Classifier]
    guide: Criterion  # the criterion to aim by; only the loop updates it
    constraint: ConstraintSettings
    batch_size: int
    generator: GeneratorFile | None
    seed_tops: Sequence[Top] = ()  # each seed's likeliest classes, as the model gave them when it was drawn

    def upload(self, array: np.ndarray) -> Tensor:
        """A copy of the array on the device, with floats in single precision."""
        return transfers.upload(array, self.seeds.device)

    def upload_together(self, *arrays: np.ndarray) -> list[Tensor]:
        """What `upload` gives for each of the arrays, in one transfer."""
        return transfers.upload_together(arrays, self.seeds.device)

    def uncovered(self) -> Tensor:
        """The share of each neuron that the guide has not covered; all of it, under a guide that cannot say."""
        covered = self.guide.by_neuron()
        if covered is None:
            return torch.ones(self.guide.space.size, device=self.seeds.device)
        return (1 - covered).nan_to_num()


@dataclass(frozen=True)
class Allowance:
    """The most images that the next step may propose, and the most passes of the model that they may cost."""

    inputs: float
    passes: float

    def affords(self, passes: np.ndarray) -> int:
        """How many inputs with these costs, taken in order, it pays for."""
        within_passes = int(np.count_nonzero(passes.cumsum() <= self.passes))
        return int(min(self.inputs, within_passes))


@dataclass(frozen=True)
class Proposal:
    """A batch of images that a strategy wants judged. All images are uint8 `[batch, C, H, W]` on the device."""

    images: Tensor
    references: Tensor  # what the constraint compares with: each seed under its lineage's warp and condition, if any
    labels: Tensor  # [batch], the expected classes
    lineages: Lineages
    passes: np.ndarray  # [batch], each image's cost, including the passes in which it will be read
    parents: Tensor | None  # what each image was made from
    reading: Reading | None = None  # what the model made of the images, if the strategy has had them read already


@dataclass(frozen=True)
class Outcome:
    """What became of a proposal, on the host. Fields are `[batch]` unless marked; see also `oracle.Judgement`."""

    valid: np.ndarray
    counted: np.ndarray  # towards coverage
    failed: np.ndarray
    prediction: np.ndarray
    margin: np.ndarray
    non_finite: np.ndarray
    gain: np.ndarray  # what each image added to the guiding criterion
    logits: np.ndarray  # [batch, classes]
    answers: np.ndarray  # [batch, peers], the peers' predictions
    place: np.ndarray  # [batch, 2], the position on the run's map
    proposal: Proposal | None = None  # the same proposal with its tensors on the host, where reading them is free

    @property
    def invalid(self) -> np.ndarray:
        """The images that break the constraint."""
        return ~(self.valid | self.non_finite)

    @property
    def dropped(self) -> np.ndarray:
        """The wrong answers that are no failure: near-ties, and those that every peer shares."""
        return self.valid & ~self.failed & (self.margin < 0)


class Strategy(Implementation, ABC):
    """A way of choosing the next images to try.

    A subclass names its settings class, `class X(Strategy, settings=XSettings)`, to be found by it. Every
    random choice comes from the `rng` of the step, so `state` and `journal` are all that a resume needs.
    """

    operators: list[Operator]

    @abstractmethod
    def propose(self, rng: np.random.Generator, allowance: Allowance) -> Proposal | None:
        """The next batch, or None if the allowance pays for no image."""

    @abstractmethod
    def observe(self, rng: np.random.Generator, proposal: Proposal, outcome: Outcome) -> None:
        """Learn from what became of the latest proposal."""

    @property
    def corpus_size(self) -> int:
        return 0

    @abstractmethod
    def state(self) -> Arrays:
        """Copies of the arrays that change in place. They are small, and stored whole at each commit."""

    def journal(self) -> tuple[Arrays, int]:
        """The corpus entries added since the last call, and the oldest serial number still needed."""
        return {"serial": np.empty(0, np.int64)}, 0

    @abstractmethod
    def restore(self, state: Arrays, journal: Sequence[Arrays]) -> None:
        """Carry on from the last `state` and all that `journal` has given."""


def build_strategy(settings: StrategySettings, context: SearchContext) -> Strategy:
    return Strategy.registry[type(settings)](settings, context)


def systematic_sample(rng: np.random.Generator, weights: np.ndarray, count: int) -> np.ndarray:
    """`count` indices in random order, each as nearly in proportion to its weight as whole numbers allow."""
    if count == 0:
        return np.empty(0, np.int64)
    totals = weights.cumsum(dtype=np.float64)
    evenly_spaced = (rng.random() + np.arange(count)) / count * totals[-1]
    return rng.permutation(np.searchsorted(totals, evenly_spaced))


def draw_columns(context: SearchContext, rng: np.random.Generator, weights: Tensor, count: int) -> Tensor:
    """`count` different columns for each row of `weights`, in proportion to them; when those run out, any.

    Dividing by exponential noise and taking the largest is weighted sampling without replacement.
    """
    noise = context.upload(rng.standard_exponential(weights.shape, np.float32))
    return ((weights + 1e-12) / noise).topk(count).indices
