"""What DeepXplore and DLFuzz share: a batch of walks, each up the gradient from one image."""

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
from fuzzlens.mutators.attacks import GRADIENT_PASSES
from fuzzlens.records import Arrays, nest, unnest
from fuzzlens.settings.strategies import GradientSettings
from fuzzlens.strategies.base import Allowance, Lineages, Outcome, Proposal, SearchContext, Strategy

S = TypeVar("S", bound=GradientSettings)


class Walks(Strategy, Generic[S]):
    """Every step of every walk is an input. A walk that ends gives its place to the next, so the batch stays full.

    Positions stay floats between steps, since rounding would erase small ones. A walk's targets are chosen on its
    first step, from the reading that its first gradient needs anyway.

    Attributes:
        host: per walk, its `seed` row, `age` in steps, and the `link` that its lineage will show.
        device: per walk, its uint8 `parent`, that image's `neurons`, its `position` and its `targets`.
    """

    def __init__(self, settings: S, context: SearchContext, *, targets: int, parameters: int) -> None:
        self.settings, self.context = settings, context
        size, seeds = context.batch_size, context.seeds
        self.host: Arrays = {name: np.zeros(size, np.int64) for name in ("seed", "age")}
        self.host |= {"link": np.zeros((size, 2 + parameters)), "visits": np.zeros(1, np.int64)}
        self.device = {
            "parent": seeds.new_zeros((size, *seeds.shape[1:])),
            "position": seeds.new_zeros((size, *seeds.shape[1:]), dtype=torch.float32),
            "neurons": seeds.new_zeros((size, context.guide.space.size), dtype=torch.float32),
            "targets": seeds.new_zeros((size, targets), dtype=torch.long),
        }

    @abstractmethod
    def take_up(self, rng: np.random.Generator, walks: np.ndarray) -> None:
        """Prepare these walks, which have just been given new seeds."""

    @abstractmethod
    def choose_neurons(self, rng: np.random.Generator, reading: Reading) -> Tensor:
        """`[batch, targets]` neurons for the guide to aim at."""

    @abstractmethod
    def wrongness(self, pixels: Tensor, reading: Reading, labels: Tensor, fresh: Tensor) -> Tensor:
        """`[batch]`: the part of the objective that makes the model wrong."""

    @abstractmethod
    def move(self, rng: np.random.Generator, position: Tensor, direction: Tensor) -> Tensor:
        """The next positions. `direction` is the gradient, scaled to a root mean square of one."""

    def propose(self, rng: np.random.Generator, allowance: Allowance) -> Proposal | None:
        if self.host["visits"][0] == 0:
            self.next_seeds(rng, np.arange(self.context.batch_size))
        passes = np.full(self.context.batch_size, (GRADIENT_PASSES + 1) * (1 + len(self.context.peers)))
        count = allowance.affords(passes)
        if count == 0:
            return None
        seeds, position = self.host["seed"][:count].copy(), self.device["position"][:count]
        labels = self.context.upload(self.context.labels[seeds])
        position.copy_(self.move(rng, position, self._direction(rng, position.clamp(0, 1), labels)))
        self.host["age"][:count] += 1
        self.host["link"][:count, 2] += 1
        lineages = Lineages.of_one_link(seeds, self.host["link"][:count])
        references, parents = self.context.seeds[self.context.upload(seeds)], self.device["parent"][:count].clone()
        return Proposal(to_bytes(position), references, labels, lineages, passes[:count], parents)

    def _direction(self, rng: np.random.Generator, pixels: Tensor, labels: Tensor) -> Tensor:
        fresh = self.context.upload(self.host["age"][: len(pixels), None] == 0)
        with torch.enable_grad(), full_precision(pixels.device):
            reading = self.context.model.probe(pixels.requires_grad_())
            total = self.wrongness(pixels, reading, labels, fresh)
            if self.settings.guided:
                total = total + self.settings.weight * self._coverage(rng, reading, fresh)
            gradient = torch.autograd.grad(total.sum(), pixels)[0].nan_to_num_(0, 0, 0)
        return gradient / gradient.square().mean((1, 2, 3), keepdim=True).sqrt().clamp_min(1e-20)

    def _coverage(self, rng: np.random.Generator, reading: Reading, fresh: Tensor) -> Tensor:
        now, guide = Reading(reading.logits.detach(), reading.neurons.detach()), self.context.guide
        neurons = self.choose_neurons(rng, now)
        targets = self.hold("targets", guide.aim(now, neurons, self.context.upload(rng.random(neurons.shape))), fresh)
        terms = guide.objective(replace(reading, parents=self.hold("neurons", now.neurons, fresh)), targets)
        return terms.nan_to_num(0, 0, 0).sum(1)

    def hold(self, name: str, values: Tensor, fresh: Tensor) -> Tensor:
        """Each walk's `values` as they were on its first step."""
        held = self.device[name][: len(values)]
        return held.copy_(torch.where(fresh, values, held))

    def next_seeds(self, rng: np.random.Generator, walks: np.ndarray) -> None:
        """Seeds take turns."""
        self.host["seed"][walks] = (self.host["visits"][0] + np.arange(len(walks))) % len(self.context.seeds)
        self.host["visits"] += len(walks)
        self.host["link"][walks] = 0
        self.start(walks, self.context.seeds[self.context.upload(self.host["seed"][walks])])
        self.take_up(rng, walks)

    def start(self, walks: np.ndarray, images: Tensor) -> None:
        rows = self.context.upload(walks)
        self.host["age"][walks] = 0
        self.device["parent"][rows], self.device["position"][rows] = images, to_unit(images)

    def spent(self, outcome: Outcome, steps: int) -> np.ndarray:
        """Bool per proposed input: its walk has had its steps, or has left the constraint."""
        return (self.host["age"][: len(outcome.valid)] >= steps) | ~outcome.valid

    def state(self) -> Arrays:
        tensors = {name: tensor.cpu().numpy().copy() for name, tensor in self.device.items()}
        return nest("host", {name: array.copy() for name, array in self.host.items()}) | nest("device", tensors)

    def restore(self, state: Arrays, journal: Sequence[Arrays]) -> None:
        self.host = unnest("host", state)
        for name, array in unnest("device", state).items():
            self.device[name].copy_(torch.tensor(array))


def draw_columns(context: SearchContext, rng: np.random.Generator, weights: Tensor, count: int) -> Tensor:
    """`count` different columns for each row of `weights`, in proportion to them; when those run out, any."""
    waits = context.upload(rng.standard_exponential(weights.shape, np.float32))
    return ((weights + 1e-12) / waits).topk(count).indices
