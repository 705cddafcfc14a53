"""The space of single mutations, which every mutating strategy draws from and applies in the same way."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fuzzlens.models.pixels import to_bytes, to_unit
from fuzzlens.mutators import Mutator, Target
from fuzzlens.strategies.base import Allowance, Lineages, Operator, Proposal, SearchContext


class MutationSpace:
    """A *link* is one mutation as a row: the mutator's number, its noise key, then its parameters."""

    def __init__(self, context: SearchContext, mutators: Sequence[Mutator]) -> None:
        self._context, self.mutators = context, mutators
        self.operators = [Operator(mutator.settings.name, mutator.names) for mutator in mutators]
        self.geometric = np.array([mutator.settings.kind == "geometric" for mutator in mutators], bool)
        self.width = 2 + max((len(mutator.names) for mutator in mutators), default=0)

    def draw(self, rng: np.random.Generator, chosen: np.ndarray) -> np.ndarray:
        """A link for each chosen mutator, with its parameters uniform over their settings."""
        links = np.zeros((len(chosen), self.width))
        links[:, 0] = chosen
        for number, mutator in enumerate(self.mutators):
            rows = np.flatnonzero(chosen == number)
            links[rows, 1 : 2 + len(mutator.names)] = mutator.draw(len(rows), rng)
        return links

    def nudge(self, rng: np.random.Generator, links: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """Links near these, which `draw` could have given too. `reach` is a share of each parameter's range."""
        nudged = links.copy()
        for number, mutator in enumerate(self.mutators):
            rows, columns = np.flatnonzero(links[:, 0] == number), slice(1, 2 + len(mutator.names))
            nudged[rows, columns] = mutator.nudge(links[rows, columns], reach[rows], rng)
        return nudged

    def moves(self, links: np.ndarray) -> np.ndarray:
        return self.geometric[links[:, 0].astype(np.int64)]

    def passes(self, links: np.ndarray) -> np.ndarray:
        """What each link costs, with the pass that reads its result."""
        passes = np.ones(len(links), np.int64)
        for number, mutator in enumerate(self.mutators):
            rows = np.flatnonzero(links[:, 0] == number)
            passes[rows] += mutator.passes(links[rows, 1:])
        return passes

    def afford(self, links: np.ndarray, allowance: Allowance) -> np.ndarray:
        """The rows that the allowance pays for, sorted by mutator, so that each one's images are one slice."""
        return links[: allowance.affords(self.passes(links)), 0].argsort(kind="stable")

    def propose(self, parents: Tensor, references: Tensor, lineages: Lineages) -> Proposal:
        """Apply each lineage's last link to its uint8 parent. The rows come in the order that `afford` gives.

        A geometric step moves the reference too, so the constraint keeps measuring the pixel changes alone.
        """
        links = lineages.links[np.arange(len(parents)), lineages.depth - 1]
        pixels, references = to_unit(parents), references.clone()
        labels = self._context.upload(self._context.labels[lineages.seed])
        edges = np.searchsorted(links[:, 0], np.arange(len(self.mutators) + 1))
        for mutator, start, end in zip(self.mutators, edges, edges[1:], strict=False):
            if start == end:
                continue
            part = slice(start, end)
            rows, target = (
                links[part, 1 : 2 + len(mutator.names)],
                Target(labels[part], self._context.model.loss_gradient),
            )
            if mutator.settings.kind == "geometric":
                both = torch.cat([pixels[part], to_unit(references[part])], 1)  # as channels, they share one warp
                pixels[part], moved = mutator(both, rows, target).chunk(2, 1)
                references[part] = to_bytes(moved)
            else:
                pixels[part] = mutator(pixels[part], rows, target)
        return Proposal(to_bytes(pixels), references, labels, lineages, self.passes(links), parents)

    def propose_from_seeds(self, seeds: np.ndarray, links: np.ndarray) -> Proposal:
        images = self._context.seeds.index_select(0, self._context.upload(seeds))
        return self.propose(images, images, Lineages.of_one_link(seeds, links, self.moves(links)))
