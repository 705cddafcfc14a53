"""What DeepXplore and DLFuzz share: a batch of walks, each a series of gradient steps from one image."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from fuzzlens.models import Reading
from fuzzlens.models.devices import full_precision
from fuzzlens.models.pixels import to_bytes, to_unit
from fuzzlens.models.transfers import download
from fuzzlens.mutators.attacks import GRADIENT_PASSES
from fuzzlens.records import Arrays, nest, unnest
from fuzzlens.settings.strategies import GradientSettings
from fuzzlens.strategies.base import Allowance, Outcome, Proposal, SearchContext, Strategy
from fuzzlens.strategies.lineages import FIRST_PARAMETER, Lineages, blank_links

S = TypeVar("S", bound=GradientSettings)
STEPS = FIRST_PARAMETER  # the column of a walk's link that counts its steps from the seed


class Walks(Strategy, Generic[S]):
    """A search with one walk in each row of the batch. Every step of every walk is an input.

    A walk that ends gives its row to the next seed. Positions stay floats between steps, since rounding would erase
    small steps. A walk's coverage targets are chosen on its first step, from the reading that its first gradient
    needs anyway.

    Attributes:
        host: for each walk, its `seed` row, its `age` in steps and the `link` that its lineage will show; and
            `visits`, the number of seeds that have been taken up.
        device: for each walk, the uint8 `parent` that it started from, that image's `neurons`, its current
            `position` and its coverage `targets`.
    """

    def __init__(self, settings: S, context: SearchContext, *, targets: int, parameters: int) -> None:
        self.settings = settings
        self.context = context
        size = context.batch_size
        image_shape = context.seeds.shape[1:]
        self.host: Arrays = {
            "seed": np.zeros(size, np.int64),
            "age": np.zeros(size, np.int64),
            "link": blank_links(size, parameters),
            "visits": np.zeros(1, np.int64),
        }
        self.device = {
            "parent": context.seeds.new_zeros((size, *image_shape)),
            "position": context.seeds.new_zeros((size, *image_shape), dtype=torch.float32),
            "neurons": context.seeds.new_zeros((size, context.guide.space.size), dtype=torch.float32),
            "targets": context.seeds.new_zeros((size, targets), dtype=torch.long),
        }

    @abstractmethod
    def take_up(self, rng: np.random.Generator, walks: np.ndarray) -> None:
        """Prepare these walks, which have just been given new seeds."""

    @abstractmethod
    def choose_neurons(self, rng: np.random.Generator, reading: Reading) -> Tensor:
        """The neurons for the guiding criterion to aim at, `[batch, targets]`."""

    @abstractmethod
    def wrongness(self, pixels: Tensor, reading: Reading, labels: Tensor, fresh: Tensor) -> Tensor:
        """The part of the objective that makes the model wrong, `[batch]`. `fresh` marks the first steps."""

    @abstractmethod
    def move(self, rng: np.random.Generator, position: Tensor, direction: Tensor) -> Tensor:
        """The next positions. `direction` is the gradient, scaled to a root mean square of one."""

    def propose(self, rng: np.random.Generator, allowance: Allowance) -> Proposal | None:
        self._take_first_seeds(rng)
        models = 1 + len(self.context.peers)
        passes = np.full(self.context.batch_size, (GRADIENT_PASSES + 1) * models)  # a gradient, then a reading
        count = allowance.affords(passes)
        if count == 0:
            return None

        seeds, labels, fresh = self._upload_walks(count)
        position = self.device["position"][:count]
        _, direction = self._read_with_gradient(position.clamp(0, 1), labels, fresh, rng)
        position.copy_(self.move(rng, position, direction))
        return self._count_step(to_bytes(position), seeds, labels, passes[:count])

    def _take_first_seeds(self, rng: np.random.Generator) -> None:
        if self.host["visits"][0] == 0:
            self.next_seeds(rng, np.arange(self.context.batch_size))

    def _upload_walks(self, count: int) -> list[Tensor]:
        """The seed rows and the labels of the first `count` walks, and `[count, 1]` marks on those of age 0."""
        seeds = self.host["seed"][:count]
        is_fresh = self.host["age"][:count, None] == 0
        return self.context.upload_together(seeds.copy(), self.context.labels[seeds], is_fresh)

    def _count_step(self, images: Tensor, seeds: Tensor, labels: Tensor, passes: np.ndarray) -> Proposal:
        """Note that the first walks have stepped to these uint8 images, and return those as a proposal."""
        count = len(images)
        self.host["age"][:count] += 1
        self.host["link"][:count, STEPS] += 1
        return Proposal(
            images=images,
            references=self.context.seeds.index_select(0, seeds),
            labels=labels,
            lineages=Lineages.of_one_link(self.host["seed"][:count].copy(), self.host["link"][:count]),
            passes=passes,
            parents=self.device["parent"][:count].clone(),
        )

    def _read_with_gradient(
        self, pixels: Tensor, labels: Tensor, fresh: Tensor, rng: np.random.Generator | None = None
    ) -> tuple[Reading, Tensor]:
        """The reading of the first walks' pixels, and each objective's gradient, scaled to a root mean square of one.

        With an `rng`, the walks that `fresh` marks first choose their coverage targets.
        """
        with torch.enable_grad(), full_precision(pixels.device):
            reading = self.context.model.probe(pixels.requires_grad_())
            detached = reading.detached()
            objective = self.wrongness(pixels, reading, labels, fresh)
            if self.settings.guided:
                if rng is not None:
                    self._choose_targets(rng, detached, fresh)
                objective = objective + self.settings.weight * self._coverage_objective(reading)
            (gradient,) = torch.autograd.grad(objective.sum(), pixels)
        gradient.nan_to_num_(0, 0, 0)
        root_mean_square = gradient.square().mean((1, 2, 3), keepdim=True).sqrt()
        return detached, gradient / root_mean_square.clamp_min(1e-20)

    def _choose_targets(self, rng: np.random.Generator, reading: Reading, fresh: Tensor) -> None:
        neurons = self.choose_neurons(rng, reading)
        chances = self.context.upload(rng.random(neurons.shape))
        self.hold("targets", self.context.guide.aim(reading, neurons, chances), fresh)
        self.hold("neurons", reading.neurons, fresh)

    def _coverage_objective(self, reading: Reading) -> Tensor:
        """How near each walk is to covering its targets, `[batch]`."""
        count = len(reading.logits)
        with_parents = replace(reading, parents=self.device["neurons"][:count])
        terms = self.context.guide.objective(with_parents, self.device["targets"][:count])
        return terms.nan_to_num(0, 0, 0).sum(1)

    def hold(self, name: str, values: Tensor, fresh: Tensor) -> Tensor:
        """Each walk's `values` as they were on its first step. They are kept in `device[name]`."""
        held = self.device[name][: len(values)]
        return held.copy_(torch.where(fresh, values, held))

    def next_seeds(self, rng: np.random.Generator, walks: np.ndarray) -> None:
        """Start these walks from the next seeds in turn."""
        seeds = (self.host["visits"][0] + np.arange(len(walks))) % len(self.context.seeds)
        self.host["seed"][walks] = seeds
        self.host["visits"] += len(walks)
        self.host["link"][walks] = 0
        self.start(walks, self.context.seeds.index_select(0, self.context.upload(seeds)))
        self.take_up(rng, walks)

    def start(self, walks: np.ndarray, images: Tensor) -> None:
        """Start these walks from uint8 images."""
        rows = self.context.upload(walks)
        self.host["age"][walks] = 0
        self.device["parent"].index_copy_(0, rows, images)
        self.device["position"].index_copy_(0, rows, to_unit(images))

    def spent(self, outcome: Outcome, steps: int) -> np.ndarray:
        """For each proposed input, whether its walk has had its steps or has left the constraint."""
        ages = self.host["age"][: len(outcome.valid)]
        return (ages >= steps) | ~outcome.valid

    def state(self) -> Arrays:
        host = {name: array.copy() for name, array in self.host.items()}
        device = {name: tensor.numpy().copy() for name, tensor in download(self.device).items()}
        return nest("host", host) | nest("device", device)

    def restore(self, state: Arrays, journal: Sequence[Arrays]) -> None:
        self.host = unnest("host", state)
        for name, array in unnest("device", state).items():
            self.device[name].copy_(torch.tensor(array))
