"""What strategies with a corpus share. They differ only in which images they select and which they keep."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from fuzzlens.records import Arrays
from fuzzlens.strategies.base import Allowance, Lineages, Outcome, Proposal, SearchContext, Strategy
from fuzzlens.strategies.corpus import Corpus
from fuzzlens.strategies.space import MutationSpace


class MutationSearch(Strategy):
    """Gives each selected image `mutants` children, each by one mutator drawn uniformly.

    A lineage has at most one geometric step.
    """

    def __init__(self, context: SearchContext, *, mutants: int, depth: int) -> None:
        self.context, self._mutants, self._depth = context, mutants, depth
        self._space = MutationSpace(context, context.mutators)
        self.operators, self._repeatable = self._space.operators, np.flatnonzero(~self._space.geometric)
        self.corpus = Corpus(context.seeds, (depth, self._space.width))
        self.parents = np.empty(0, np.int64)  # the corpus slots behind the latest proposal

    @abstractmethod
    def select(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """`count` corpus slots to mutate."""

    @abstractmethod
    def keep(self, rng: np.random.Generator, rows: np.ndarray, outcome: Outcome) -> np.ndarray:
        """Those of `rows`, the counted mutants that could be mutated again, that join the corpus."""

    def propose(self, rng: np.random.Generator, allowance: Allowance) -> Proposal | None:
        size = self.context.batch_size
        parents = self.select(rng, math.ceil(size / self._mutants)).repeat(self._mutants)[:size]
        links = self._space.draw(rng, self._choose_mutators(rng, self.corpus.lineages.moved[parents]))
        order = self._space.afford(links, allowance)
        if len(order) == 0:
            return None
        self.parents = parents[order]
        slots, lineages = (
            self.context.upload(self.parents),
            self._extend(self.corpus.lineages[self.parents], links[order]),
        )
        images, references = (stack.index_select(0, slots) for stack in (self.corpus.images, self.corpus.references))
        return self._space.propose(images, references, lineages)

    def observe(self, rng: np.random.Generator, proposal: Proposal, outcome: Outcome) -> None:
        lineages = proposal.lineages
        fertile = (lineages.depth < self._depth) & (~lineages.moved | bool(len(self._repeatable)))
        kept = self.keep(rng, np.flatnonzero(outcome.counted & fertile), outcome)
        rows = self.context.upload(kept)
        self.corpus.add(proposal.images[rows], proposal.references[rows], lineages[kept])

    def _choose_mutators(self, rng: np.random.Generator, moved: np.ndarray) -> np.ndarray:
        chosen = rng.integers(len(self.operators), size=len(moved))
        if moved.any():
            chosen[moved] = rng.choice(self._repeatable, moved.sum())
        return chosen

    def _extend(self, parents: Lineages, links: np.ndarray) -> Lineages:
        parents.links[np.arange(len(links)), parents.depth] = links
        return Lineages(parents.seed, parents.depth + 1, parents.moved | self._space.moves(links), parents.links)

    @property
    def corpus_size(self) -> int:
        return len(self.corpus)

    def state(self) -> Arrays:
        return self.corpus.state()

    def journal(self) -> tuple[Arrays, int]:
        return self.corpus.journal()

    def restore(self, state: Arrays, journal: Sequence[Arrays]) -> None:
        self.corpus.restore(state, journal)
