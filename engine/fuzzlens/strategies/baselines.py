"""The baselines, which ignore coverage."""

from collections.abc import Sequence

import numpy as np

from fuzzlens.mutators import build_mutator
from fuzzlens.records import Arrays
from fuzzlens.settings.attacks import PgdSettings
from fuzzlens.settings.strategies import AttackSettings, RandomSettings
from fuzzlens.strategies.base import Allowance, Outcome, Proposal, SearchContext, Strategy
from fuzzlens.strategies.mutation import MutationSearch
from fuzzlens.strategies.space import MutationSpace


class RandomSearch(MutationSearch, settings=RandomSettings):
    """A search with the guided strategies' mutations, lineages and constraint, in which every choice is uniform."""

    def __init__(self, settings: RandomSettings, context: SearchContext) -> None:
        super().__init__(context, mutants=settings.mutants, depth=settings.depth)
        self._keep_chance = settings.keep

    def select(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.integers(len(self.corpus), size=count)

    def keep(self, rng: np.random.Generator, rows: np.ndarray, outcome: Outcome) -> np.ndarray:
        is_kept = rng.random(len(rows)) < self._keep_chance
        return rng.permutation(rows[is_kept])


class Attack(Strategy, settings=AttackSettings):
    """Untargeted PGD on each seed in turn, again and again from new random starts."""

    def __init__(self, settings: AttackSettings, context: SearchContext) -> None:
        pgd = PgdSettings(eps=settings.eps, step=settings.step, steps=settings.steps)
        self.context = context
        self._space = MutationSpace(context, [build_mutator(pgd)])
        self._done = 0  # the number of attacks so far
        self.operators = self._space.operators

    def propose(self, rng: np.random.Generator, allowance: Allowance) -> Proposal | None:
        links = self._space.draw(rng, np.zeros(self.context.batch_size))
        rows = self._space.afford(links, allowance)
        if len(rows) == 0:
            return None
        seeds = (self._done + rows) % len(self.context.seeds)
        return self._space.propose_from_seeds(seeds, links[rows])

    def observe(self, rng: np.random.Generator, proposal: Proposal, outcome: Outcome) -> None:
        self._done += len(outcome.valid)

    def state(self) -> Arrays:
        return {"done": np.array([self._done])}

    def restore(self, state: Arrays, journal: Sequence[Arrays]) -> None:
        self._done = int(state["done"][0])
