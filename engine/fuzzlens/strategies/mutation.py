"""What mutation-based strategies share. They differ only in which images they select and which they keep."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fuzzlens.models.pixels import to_bytes, to_unit
from fuzzlens.mutators import Target
from fuzzlens.records import Arrays
from fuzzlens.strategies.base import Allowance, Lineages, Operator, Outcome, Proposal, Strategy, Workbench
from fuzzlens.strategies.corpus import Corpus


class MutationSearch(Strategy):
    """Gives each selected image `mutants` children, each by one mutator drawn uniformly.

    A lineage has at most one geometric step. That step also moves the reference, so the constraint keeps measuring
    the pixel changes alone, against the root seed.
    """

    def __init__(self, bench: Workbench, *, mutants: int, depth: int) -> None:
        self.bench, self._mutants, self._depth = bench, mutants, depth
        self.operators = [Operator(mutator.settings.name, mutator.names) for mutator in bench.mutators]
        self._geometric = np.array([mutator.settings.kind == "geometric" for mutator in bench.mutators], bool)
        self._repeatable = np.flatnonzero(~self._geometric)
        self._link_width = 2 + max((len(mutator.names) for mutator in bench.mutators), default=0)
        self.corpus = Corpus(bench.seeds, (depth, self._link_width))
        self.parents = np.empty(0, np.int64)  # the corpus slots behind the latest proposal

    @abstractmethod
    def select(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """`count` corpus slots to mutate."""

    @abstractmethod
    def keep(self, rng: np.random.Generator, rows: np.ndarray, outcome: Outcome) -> np.ndarray:
        """Those of `rows`, the counted mutants that could be mutated again, that join the corpus."""

    def propose(self, rng: np.random.Generator, allowance: Allowance) -> Proposal | None:
        size = self.bench.batch_size
        parents = self.select(rng, math.ceil(size / self._mutants)).repeat(self._mutants)[:size]
        links, passes = self._draw_links(rng, self.corpus.lineages.moved[parents])
        affordable = int(min(allowance.inputs, (passes.cumsum() <= allowance.passes).sum()))
        if affordable == 0:
            return None
        # Sorted by mutator, each mutator's images are one slice of the batch.
        order = links[:affordable, 0].argsort(kind="stable")
        self.parents, links = parents[order], links[order]
        lineages = self._extend(self.corpus.lineages[self.parents], links)
        labels = torch.from_numpy(self.bench.labels[lineages.seed]).to(self.bench.seeds.device)
        return Proposal(*self._mutate(links, labels), labels, lineages, passes[order])

    def observe(self, rng: np.random.Generator, proposal: Proposal, outcome: Outcome) -> None:
        lineages = proposal.lineages
        fertile = (lineages.depth < self._depth) & (~lineages.moved | bool(len(self._repeatable)))
        kept = self.keep(rng, np.flatnonzero(outcome.counted & fertile), outcome)
        rows = torch.from_numpy(kept).to(proposal.images.device)
        self.corpus.add(proposal.images[rows], proposal.references[rows], lineages[kept])

    def _draw_links(self, rng: np.random.Generator, moved: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chosen = rng.integers(len(self.bench.mutators), size=len(moved))
        if moved.any():
            chosen[moved] = rng.choice(self._repeatable, moved.sum())
        links, passes = np.zeros((len(moved), self._link_width)), np.ones(len(moved), np.int64)
        links[:, 0] = chosen
        for number, mutator in enumerate(self.bench.mutators):
            rows = np.flatnonzero(chosen == number)
            drawn = mutator.draw(len(rows), rng)
            links[rows, 1 : 1 + drawn.shape[1]] = drawn
            passes[rows] += mutator.passes(drawn)
        return links, passes

    def _extend(self, parents: Lineages, links: np.ndarray) -> Lineages:
        parents.links[np.arange(len(links)), parents.depth] = links
        moved = parents.moved | self._geometric[links[:, 0].astype(np.int64)]
        return Lineages(parents.seed, parents.depth + 1, moved, parents.links)

    def _mutate(self, links: np.ndarray, labels: Tensor) -> tuple[Tensor, Tensor]:
        slots = torch.from_numpy(self.parents).to(labels.device)
        pixels, references = to_unit(self.corpus.images.index_select(0, slots)), self.corpus.references[slots]
        edges = np.searchsorted(links[:, 0], np.arange(len(self.bench.mutators) + 1))
        for mutator, start, end in zip(self.bench.mutators, edges, edges[1:], strict=False):
            if start == end:
                continue
            part = slice(start, end)
            rows, target = links[part, 1 : 2 + len(mutator.names)], Target(labels[part], self.bench.gradient)
            if mutator.settings.kind == "geometric":
                both = torch.cat([pixels[part], to_unit(references[part])], 1)  # as channels, they share one warp
                pixels[part], moved = mutator(both, rows, target).chunk(2, 1)
                references[part] = to_bytes(moved)
            else:
                pixels[part] = mutator(pixels[part], rows, target)
        return to_bytes(pixels), references

    @property
    def corpus_size(self) -> int:
        return len(self.corpus)

    def state(self) -> Arrays:
        return self.corpus.state()

    def journal(self) -> tuple[Arrays, int]:
        return self.corpus.journal()

    def restore(self, state: Arrays, journal: Sequence[Arrays]) -> None:
        self.corpus.restore(state, journal)
