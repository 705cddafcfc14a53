"""Which seed and mutator to try next, judged by how other mutators treated that seed and that mutator other seeds."""

import numpy as np

from fuzzlens.records import EDGE_ODDS, Arrays
from fuzzlens.strategies.base import SearchContext
from fuzzlens.strategies.lineages import operators_of
from fuzzlens.strategies.survey.plans import Plans

_CANDIDATES = 8  # random combinations that are weighed for each one that is chosen
_ROOM_FOR_ERROR = 1.3  # on the share of a strong change that should just break a seed
_LEAST_SHARE = 0.5
_EDGE_COST = 3
_SEED_COST = 0.1  # in typical margins, for each factor of e in a seed's cost
_SMALLEST_PROBABILITY = 1e-30  # below this, float32 has rounded a probability to zero
_STATE = ("tries", "seed_shares", "seed_counts", "mutator_shares", "mutator_counts", "failures", "gains")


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
        self.is_on_edge = self.clean_margins < np.log(EDGE_ODDS)
        self._typical_margin = max(float(np.median(self.clean_margins)), 1e-6)
        self._tries = np.zeros((seeds, mutators), np.uint8)
        # Sums of the harm done, as shares of the clean margin with a typical margin added, and how many were summed.
        self._seed_shares = np.zeros(seeds)
        self._seed_counts = np.zeros(seeds)
        self._mutator_shares = np.zeros(mutators)
        self._mutator_counts = np.zeros(mutators)
        self._failures = np.zeros(seeds)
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

    def shares_needed(self, seeds: np.ndarray, mutators: np.ndarray) -> np.ndarray:
        """The share of a strong change that should be enough to break each seed, with room for error; at most 1."""
        clean = self.clean_margins[seeds] / self._typical_margin
        fall = np.maximum(clean - self.margins(seeds, mutators), 1e-6)
        return np.clip(_ROOM_FOR_ERROR * clean / fall, _LEAST_SHARE, 1)

    def _scales(self, seeds: np.ndarray) -> np.ndarray:
        return self.clean_margins[seeds] + self._typical_margin

    def choose(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """`count` seeds and a mutator for each: those that are likeliest to fail and least tried."""
        drawn = rng.integers(self._tries.size, size=count * _CANDIDATES)
        _, first_draws = np.unique(drawn, return_index=True)
        is_repeat = np.ones(len(drawn), bool)
        is_repeat[first_draws] = False
        seeds, mutators = np.unravel_index(drawn, self._tries.shape)
        # A deep failure is worth no more than any other. Each earlier try counts as much as a typical margin.
        score = np.maximum(self.margins(seeds, mutators), 0) + self._tries[seeds, mutators]
        score += _SEED_COST * np.log(self.costs(seeds))
        best = np.lexsort((score, is_repeat))[:count]
        return seeds[best], mutators[best]

    def add(self, plans: Plans, margins: np.ndarray, valid: np.ndarray) -> None:
        """Learn from strong changes, or from shares of them. One that was not valid counts as harmless."""
        seeds = plans.seed
        mutators = operators_of(plans.link)
        self._tries[seeds, mutators] = np.minimum(self._tries[seeds, mutators], 254) + 1
        capped = np.maximum(margins, -self._typical_margin / 4)  # a failure is worth no more for being a deep one
        left = np.where(valid, capped, self.clean_margins[seeds])
        harm = (self.clean_margins[seeds] - left) / self._scales(seeds) / plans.share
        np.add.at(self._mutator_shares, mutators, harm)
        np.add.at(self._mutator_counts, mutators, 1)
        np.add.at(self._seed_shares, seeds, harm - self.mutator_harm[mutators])
        np.add.at(self._seed_counts, seeds, 1)

    def add_gains(self, seeds: np.ndarray, gains: np.ndarray) -> None:
        """Favour the seeds whose mutants have just gained coverage."""
        self._gains[seeds] *= 0.5
        np.add.at(self._gains, seeds, gains)

    def add_failures(self, seeds: np.ndarray) -> None:
        np.add.at(self._failures, seeds, 1)

    def costs(self, seeds: np.ndarray) -> np.ndarray:
        """How much less one more failure of each seed is worth than that of a seed which is sound and unbroken.

        Without this, most weaknesses would be a few ambiguous images. A gain in coverage lowers the cost.
        """
        edge_cost = np.where(self.is_on_edge[seeds], _EDGE_COST, 1)
        return edge_cost * np.sqrt(1 + self._failures[seeds]) / (1 + self._gains[seeds])

    def state(self) -> Arrays:
        return {name: getattr(self, f"_{name}").copy() for name in _STATE}

    def restore(self, state: Arrays) -> None:
        for name in _STATE:
            setattr(self, f"_{name}", state[name])
