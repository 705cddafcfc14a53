"""What strategies with a corpus share. They differ only in which images they select and which they keep."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from fuzzlens.records import Arrays
from fuzzlens.strategies.base import Allowance, Outcome, Proposal, SearchContext, Strategy
from fuzzlens.strategies.corpus import Corpus
from fuzzlens.strategies.lineages import Lineages
from fuzzlens.strategies.space import MutationSpace


class MutationSearch(Strategy):
    """A search that selects images from a corpus, mutates them, and keeps some of the mutants in the corpus.

    Each selected image gets `mutants` children, each by one mutator drawn uniformly. A lineage has at most `depth`
    links, of which at most one is a warp and at most one a condition.
    """

    def __init__(self, context: SearchContext, *, mutants: int, depth: int) -> None:
        self.context = context
        self._mutants = mutants
        self._depth = depth
        self._space = MutationSpace(context, context.mutators)
        self.operators = self._space.operators
        self.corpus = Corpus(context.seeds, (depth, self._space.width))
        self.parents = np.empty(0, np.int64)  # the corpus slots behind the latest proposal

    @abstractmethod
    def select(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """The corpus slots of `count` images to mutate."""

    @abstractmethod
    def keep(self, rng: np.random.Generator, rows: np.ndarray, outcome: Outcome) -> np.ndarray:
        """The rows that join the corpus, out of `rows`: the counted mutants that could be mutated again."""

    def propose(self, rng: np.random.Generator, allowance: Allowance) -> Proposal | None:
        size = self.context.batch_size
        selected = self.select(rng, math.ceil(size / self._mutants))
        parents = selected.repeat(self._mutants)[:size]
        lineages = self.corpus.lineages[parents]
        mutators = self._choose_mutators(rng, lineages)
        links = self._space.draw(rng, mutators)
        rows = self._space.afford(links, allowance)
        if len(rows) == 0:
            return None
        self.parents = parents[rows]
        return self._space.propose(
            parents=self.corpus.images,
            references=self.corpus.references,
            lineages=self._extend(lineages[rows], links[rows]),
            slots=self.parents,
        )

    def observe(self, rng: np.random.Generator, proposal: Proposal, outcome: Outcome) -> None:
        lineages = proposal.lineages
        can_be_mutated = lineages.depth < self._depth
        for is_limited, allowed in self._space.successors(lineages):
            if len(allowed) == 0:
                can_be_mutated &= ~is_limited
        kept = self.keep(rng, np.flatnonzero(outcome.counted & can_be_mutated), outcome)
        rows = self.context.upload(kept)
        self.corpus.add(
            proposal.images.index_select(0, rows), proposal.references.index_select(0, rows), lineages[kept]
        )

    def _choose_mutators(self, rng: np.random.Generator, parents: Lineages) -> np.ndarray:
        """A mutator number for each parent, uniform over those that may extend its lineage."""
        chosen = rng.integers(len(self.operators), size=len(parents.depth))
        for is_limited, allowed in self._space.successors(parents):
            if is_limited.any():
                chosen[is_limited] = rng.choice(allowed, is_limited.sum())
        return chosen

    def _extend(self, parents: Lineages, links: np.ndarray) -> Lineages:
        """The parents' lineages with one more link each. The parents' own array of links is reused."""
        parents.links[np.arange(len(links)), parents.depth] = links
        moved = parents.moved | self._space.moves(links)
        return Lineages(parents.seed, depth=parents.depth + 1, moved=moved, links=parents.links)

    @property
    def corpus_size(self) -> int:
        return len(self.corpus)

    def state(self) -> Arrays:
        return self.corpus.state()

    def journal(self) -> tuple[Arrays, int]:
        return self.corpus.journal()

    def restore(self, state: Arrays, journal: Sequence[Arrays]) -> None:
        self.corpus.restore(state, journal)
