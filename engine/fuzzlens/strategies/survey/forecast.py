"""Which seed and mutator to try next, judged by how other mutators treated that seed and that mutator other seeds."""

import numpy as np

from fuzzlens.records import Arrays
from fuzzlens.strategies.base import SearchContext

_CANDIDATES = 8  # random combinations that are weighed for each one that is chosen
_SMALLEST_PROBABILITY = 1e-30  # below this, float32 has rounded a probability to zero
_STATE = ("tries", "seed_shares", "seed_counts", "mutator_shares", "mutator_counts", "gains")


class MarginForecast:
    """A forecast of the margin that a strong change will leave. It is useful after a few dozen passes.

    A *margin* is the true class's logit minus the best other one. The forecast is the seed's clean margin, less the
    mutator's usual harm, less the harm that the seed has taken beyond the usual.
    """

    def __init__(self, context: SearchContext, mutators: int) -> None:
        seeds = len(context.seeds)
        two_likeliest = np.array([[top[0][1], top[1][1]] for top in context.seed_tops]).reshape(seeds, 2)
        log_probabilities = np.log(np.maximum(two_likeliest, _SMALLEST_PROBABILITY))
        self.clean_margins = log_probabilities[:, 0] - log_probabilities[:, 1]
        self._typical_margin = max(float(np.median(self.clean_margins)), 1e-6)
        self._tries = np.zeros((seeds, mutators), np.uint8)
        # Sums of the harm done, as shares of the clean margin with a typical margin added, and how many were summed.
        self._seed_shares = np.zeros(seeds)
        self._seed_counts = np.zeros(seeds)
        self._mutator_shares = np.zeros(mutators)
        self._mutator_counts = np.zeros(mutators)
        self._gains = np.zeros(seeds)  # in coverage, lately

    @property
    def untried_share(self) -> float:
        """The share of the combinations of seed and mutator that have had no strong change yet."""
        return 1 - np.count_nonzero(self._tries) / self._tries.size

    @property
    def mutator_harm(self) -> np.ndarray:
        """Each mutator's usual harm. One that has hardly been tried is taken to be harmful, so that it is."""
        return (self._mutator_shares + 0.5) / (self._mutator_counts + 1)

    def margins(self, seeds: np.ndarray, mutators: np.ndarray) -> np.ndarray:
        """The forecast for each seed under its mutator, in typical margins."""
        harm = self.mutator_harm[mutators] + self._seed_shares[seeds] / (self._seed_counts[seeds] + 2)
        return (self.clean_margins[seeds] - harm * self._scales(seeds)) / self._typical_margin

    def _scales(self, seeds: np.ndarray) -> np.ndarray:
        return self.clean_margins[seeds] + self._typical_margin

    def choose(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """`count` seeds and a mutator for each: those that are likeliest to fail and least tried."""
        drawn = rng.integers(self._tries.size, size=count * _CANDIDATES)
        _, first_draws = np.unique(drawn, return_index=True)
        is_repeat = np.ones(len(drawn), bool)
        is_repeat[first_draws] = False
        seeds, mutators = np.unravel_index(drawn, self._tries.shape)
        # Each earlier try counts as much as a typical margin.
        score = self.margins(seeds, mutators) + self._tries[seeds, mutators] - np.log1p(self._gains[seeds])
        best = np.lexsort((score, is_repeat))[:count]
        return seeds[best], mutators[best]

    def add(self, seeds: np.ndarray, mutators: np.ndarray, margins: np.ndarray, valid: np.ndarray) -> None:
        """Learn from strong changes. One that was not valid counts as harmless."""
        self._tries[seeds, mutators] = np.minimum(self._tries[seeds, mutators], 254) + 1
        capped = np.maximum(margins, -self._typical_margin / 4)  # a failure is worth no more for being a deep one
        left = np.where(valid, capped, self.clean_margins[seeds])
        harm = (self.clean_margins[seeds] - left) / self._scales(seeds)
        np.add.at(self._mutator_shares, mutators, harm)
        np.add.at(self._mutator_counts, mutators, 1)
        np.add.at(self._seed_shares, seeds, harm - self.mutator_harm[mutators])
        np.add.at(self._seed_counts, seeds, 1)

    def add_gains(self, seeds: np.ndarray, gains: np.ndarray) -> None:
        """Favour the seeds whose mutants have just gained coverage."""
        self._gains[seeds] *= 0.5
        np.add.at(self._gains, seeds, gains)

    def gains_of(self, seeds: np.ndarray) -> np.ndarray:
        return self._gains[seeds]

    def state(self) -> Arrays:
        return {name: getattr(self, f"_{name}").copy() for name in _STATE}

    def restore(self, state: Arrays) -> None:
        for name in _STATE:
            setattr(self, f"_{name}", state[name])
