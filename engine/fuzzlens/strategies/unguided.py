"""The baseline: DeepHunter's mutations, lineages and constraint, with coverage ignored."""

import numpy as np

from fuzzlens.settings.strategies import RandomSettings
from fuzzlens.strategies.base import Outcome, Workbench
from fuzzlens.strategies.mutation import MutationSearch


class RandomSearch(MutationSearch, settings=RandomSettings):
    def __init__(self, settings: RandomSettings, bench: Workbench) -> None:
        super().__init__(bench, mutants=settings.mutants, depth=settings.depth)
        self._chance = settings.keep

    def select(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.integers(len(self.corpus), size=count)

    def keep(self, rng: np.random.Generator, rows: np.ndarray, outcome: Outcome) -> np.ndarray:
        return rng.permutation(rows[rng.random(len(rows)) < self._chance])
