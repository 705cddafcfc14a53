"""Pairs of mild changes that break the model together, while each alone does not."""

import math

import numpy as np

from fuzzlens.records import Arrays
from fuzzlens.strategies.base import Outcome
from fuzzlens.strategies.lineages import operators_of
from fuzzlens.strategies.space import MutationSpace
from fuzzlens.strategies.survey.forecast import MarginForecast
from fuzzlens.strategies.survey.plans import Plans, Purpose

MILD = 0.6  # the share of a strong change that a mild one has
_PROBES_PER_SEED = 4
_PAIRS_PER_SEED = 2
_SEED_CANDIDATES = 4  # random seeds that are weighed for each one that is probed
# A warp comes first, or its fill would be the one clear corner of a foggy picture. Attacks are never paired.
_ORDER = {"geometric": 0, "condition": 1, "pixel": 2}


class PairSearch:
    """Tries a few mild changes on a seed, and in the next step the most promising pairs of those that passed.

    A pair is made of the very mutations that passed, noise and all, so neither of its halves fails alone.
    """

    def __init__(self, space: MutationSpace, forecast: MarginForecast) -> None:
        self._space = space
        self._forecast = forecast
        self._order = np.array([_ORDER.get(mutator.settings.kind, -1) for mutator in space.mutators])
        self._pairable = np.flatnonzero(self._order >= 0)
        self._passed: Arrays = {
            "seed": np.empty(0, np.int64),
            "link": np.empty((0, space.width)),
            "margin": np.empty(0),
        }

    def probes(self, rng: np.random.Generator, passes: float) -> Plans:
        """Mild changes for as many seeds as these passes pay for, with their pairs, on average."""
        per_seed = min(_PROBES_PER_SEED, len(self._pairable))
        count = math.floor(passes / (_PROBES_PER_SEED + _PAIRS_PER_SEED) + rng.random()) if per_seed > 1 else 0
        seeds = self._choose_seeds(rng, count)
        # Dividing by exponential noise and taking the largest is weighted sampling without replacement.
        harm = np.maximum(self._forecast.mutator_harm[self._pairable], 1e-3)
        keys = harm / rng.standard_exponential((len(seeds), len(harm)))
        mutators = self._pairable[np.argsort(-keys, axis=1)[:, :per_seed]]
        strong = self._space.draw_strong(rng, mutators.flatten())
        return Plans.of(Purpose.PROBE, seeds.repeat(per_seed), self._space.scaled(strong, np.full(len(strong), MILD)))

    def _choose_seeds(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Up to `count` fragile seeds. Those on the edge come last, since they fail under almost anything."""
        seeds = np.unique(rng.integers(len(self._forecast.clean_margins), size=count * _SEED_CANDIDATES))
        margins = self._forecast.margins(seeds, np.zeros_like(seeds))
        return seeds[np.lexsort((margins, self._forecast.is_on_edge[seeds]))[:count]]

    def pairs(self) -> Plans:
        """The pairs of the latest probes that should leave the least margin, if their harm adds up."""
        seeds = self._passed["seed"]
        links = self._passed["link"]
        margins = self._passed["margin"]
        firsts, seconds = _rows_with_the_same_value(seeds)
        expected = margins[firsts] + margins[seconds] - self._forecast.clean_margins[seeds[firsts]]
        best = expected.argsort(kind="stable")[: _PAIRS_PER_SEED * len(np.unique(seeds))]
        firsts = firsts[best]
        seconds = seconds[best]
        return Plans.of(Purpose.PAIR, seeds[firsts], links[seconds], first_link=links[firsts])

    def observe(self, plans: Plans, outcome: Outcome) -> None:
        """Keep the probes that passed, sorted by seed and then in the order in which they would be applied."""
        rows = np.flatnonzero((plans.purpose == Purpose.PROBE) & outcome.valid & (outcome.margin > 0))
        mutators = operators_of(plans.link[rows])
        rows = rows[np.lexsort((mutators, self._order[mutators], plans.seed[rows]))]
        self._passed = {"seed": plans.seed[rows], "link": plans.link[rows], "margin": outcome.margin[rows]}

    def state(self) -> Arrays:
        return dict(self._passed)

    def restore(self, state: Arrays) -> None:
        self._passed = state


def _rows_with_the_same_value(seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The earlier and the later row of every two that have the same seed. The seeds are sorted."""
    firsts = []
    seconds = []
    for distance in range(1, _PROBES_PER_SEED):
        rows = np.flatnonzero(seeds[distance:] == seeds[:-distance])
        firsts.append(rows)
        seconds.append(rows + distance)
    return np.concatenate(firsts), np.concatenate(seconds)
