"""Our own strategy: a search for each (seed, wrong class) that spends its inputs where findings are nearest."""

from collections.abc import Sequence

import numpy as np

from fuzzlens.records import Arrays
from fuzzlens.settings.strategies import AdaptiveSettings
from fuzzlens.strategies.base import Allowance, Outcome, Proposal, SearchContext, Strategy, systematic_sample
from fuzzlens.strategies.space import MutationSpace

RIVALS = 9  # the wrong classes that are followed for each seed
_MUTATOR_MEMORY = 0.98  # how much of a mutator's record is kept from one batch to the next
_GAP_EXPONENT = 4.0  # how strongly goals that are nearly reached are preferred
_STALL_EXPONENT = 2.0  # how quickly a goal that has stopped improving is given up
_BORROWED_SHARE = 0.3
_FRESH_SHARE = 0.1
_TRIES_TO_KNOW_A_SEED = 8
_SHORTEST_NUDGE = 0.05  # as a share of a parameter's range
_LONGEST_NUDGE = 0.4
_STATE = ("rivals", "leads", "links", "stalls", "found", "tries", "gains", "paid", "spent")


class Adaptive(Strategy, settings=AdaptiveSettings):
    """A search in which every input is one mutation of one seed, from the very space that `random` samples.

    A *goal* is a seed and one of its *rivals*, the wrong classes that it is nearest to. A goal's *lead* is the
    rival's logit minus the top logit, at its best so far, and the mutation that gave it is kept. One reading of an
    image informs all of its seed's goals. The referee is never consulted.

    Most of a batch *nudges* the kept mutations of open goals, preferring goals that are close and still improving.
    The rest *borrows* a mutation that broke another seed of the same class, or draws a *fresh* one from the
    mutators that have paid.
    """

    def __init__(self, settings: AdaptiveSettings, context: SearchContext) -> None:
        self.settings = settings
        self.context = context
        self._space = MutationSpace(context, context.mutators)
        self.operators = self._space.operators

        goals = (len(context.seeds), min(RIVALS, context.model.classes - 1))
        self._rivals = np.zeros(goals, np.int64)  # known after a seed's first valid mutant
        self._leads = np.full(goals, -np.inf, np.float32)
        self._links = np.zeros((*goals, self._space.width))
        self._stalls = np.zeros(goals, np.float32)  # nudges that have not improved the lead
        self._found = np.zeros(goals, bool)

        self._tries = np.zeros(len(context.seeds), np.float32)
        self._gains = np.zeros(len(context.seeds), np.float32)  # in coverage, lately

        self._paid = np.zeros(len(self.operators))  # each mutator's recent rewards
        self._spent = np.zeros(len(self.operators))  # and its recent passes

    def propose(self, rng: np.random.Generator, allowance: Allowance) -> Proposal | None:
        size = self.context.batch_size
        uniform = rng.binomial(size, self.settings.explore)
        fresh, borrowed, nudged = rng.multinomial(size - uniform, self._shares())
        parts = [
            self._draw_uniformly(rng, uniform),
            self._draw_fresh(rng, fresh),
            self._borrow(rng, borrowed),
            self._nudge(rng, nudged),
        ]
        shuffle = rng.permutation(size)  # so that a last, short batch keeps the mix
        seeds = np.concatenate([seeds for seeds, _ in parts])[shuffle]
        links = np.concatenate([links for _, links in parts])[shuffle]
        rows = self._space.afford(links, allowance)
        if len(rows) == 0:
            return None
        return self._space.propose_from_seeds(seeds[rows], links[rows])

    def _shares(self) -> list[float]:
        """The shares of fresh, borrowed and nudged mutations. At first there is little to nudge or borrow."""
        borrowed = _BORROWED_SHARE if self._found.any() else 0
        nudged = np.float32(0)
        if self._is_open.any():
            familiarity = np.minimum(self._tries / _TRIES_TO_KNOW_A_SEED, 1).mean()
            nudged = (1 - _BORROWED_SHARE - _FRESH_SHARE) * familiarity
        return [float(1 - borrowed - nudged), borrowed, float(nudged)]

    @property
    def _is_open(self) -> np.ndarray:
        """For each goal, whether it has been approached and not yet reached."""
        return ~self._found & (self._leads > -np.inf)

    def _choose_seeds(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Seeds, preferring the least tried and those whose mutants have lately gained the most coverage."""
        return systematic_sample(rng, (1 + self._gains) / (1 + self._tries), count)

    # Each of the next four gives `count` seeds, and a link for each.

    def _draw_uniformly(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        links = self._space.draw(rng, rng.integers(len(self.operators), size=count))
        seeds = rng.integers(len(self.context.seeds), size=count)
        return seeds, links

    def _draw_fresh(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        seeds = self._choose_seeds(rng, count)
        reward_per_pass = (self._paid + 1) / (self._spent + 1)
        return seeds, self._space.draw(rng, systematic_sample(rng, reward_per_pass, count))

    def _borrow(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        seeds = self._choose_seeds(rng, count)
        donor_seeds, donor_rivals = self._found.nonzero()
        by_class = self.context.labels[donor_seeds].argsort(kind="stable")
        donor_classes = self.context.labels[donor_seeds[by_class]]
        start = np.searchsorted(donor_classes, self.context.labels[seeds])
        end = np.searchsorted(donor_classes, self.context.labels[seeds], side="right")
        no_donor = start == end  # no seed of this class has broken yet, so any other will do
        start[no_donor] = 0
        end[no_donor] = max(1, len(donor_seeds))
        donors = by_class[rng.integers(start, end)]
        links = self._links[donor_seeds[donors], donor_rivals[donors]]
        return seeds, self._space.nudge(rng, links, np.full(count, _SHORTEST_NUDGE))

    def _nudge(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        seeds, rivals = self._is_open.nonzero()
        gaps = -np.minimum(self._leads[seeds, rivals], 0)
        # Gaps are measured against their median, so that the size of the logits does not matter.
        scale = max(float(np.median(gaps)), 1e-6) / 4 if len(gaps) else 1
        closeness = (1 + gaps / scale) ** -_GAP_EXPONENT
        promise = (1 + self._stalls[seeds, rivals]) ** -_STALL_EXPONENT
        picks = systematic_sample(rng, closeness * promise * (1 + self._gains[seeds]), count)
        goals = (seeds[picks], rivals[picks])
        np.add.at(self._stalls, goals, 1)
        reach = np.exp(rng.uniform(np.log(_SHORTEST_NUDGE), np.log(_LONGEST_NUDGE), count))
        return seeds[picks], self._space.nudge(rng, self._links[goals], reach)

    def observe(self, rng: np.random.Generator, proposal: Proposal, outcome: Outcome) -> None:
        seeds = proposal.lineages.seed
        valid = np.flatnonzero(outcome.valid)
        self._set_rivals_of_new_seeds(seeds[valid], outcome.logits[valid])
        goals_reached = np.zeros(len(seeds))
        goals_reached[valid] = self._update_goals(
            seeds[valid], proposal.lineages.last_links[valid], outcome.logits[valid], outcome.failed[valid]
        )

        coverage_gain = self.settings.weight * outcome.gain / max(outcome.gain.mean(), 1e-12)
        self._gains[seeds] *= 0.5
        np.add.at(self._gains, seeds, coverage_gain)
        np.add.at(self._tries, seeds, 1)

        mutators = proposal.lineages.last_mutator
        rewards = goals_reached + goals_reached.mean() * coverage_gain
        paid = np.bincount(mutators, weights=rewards, minlength=len(self.operators))
        spent = np.bincount(mutators, weights=proposal.passes, minlength=len(self.operators))
        self._paid = _MUTATOR_MEMORY * self._paid + paid
        self._spent = _MUTATOR_MEMORY * self._spent + spent

    def _set_rivals_of_new_seeds(self, seeds: np.ndarray, logits: np.ndarray) -> None:
        """Take as a seed's rivals the strongest wrong classes of its first valid mutant."""
        distinct_seeds, first_rows = np.unique(seeds, return_index=True)
        is_new = self._leads[distinct_seeds, 0] == -np.inf
        new_seeds = distinct_seeds[is_new]
        wrong_logits = logits[first_rows[is_new]]
        wrong_logits[np.arange(len(new_seeds)), self.context.labels[new_seeds]] = -np.inf
        self._rivals[new_seeds] = np.argsort(-wrong_logits, axis=1, kind="stable")[:, : self._rivals.shape[1]]

    def _update_goals(self, seeds: np.ndarray, links: np.ndarray, logits: np.ndarray, failed: np.ndarray) -> np.ndarray:
        """Keep each open goal's best link. Returns how many goals each input was the one to reach."""
        rivals = self._rivals[seeds]
        leads = np.take_along_axis(logits, rivals, axis=1) - logits.max(1, keepdims=True)
        reached = failed[:, None] & (rivals == logits.argmax(1)[:, None])
        leads[reached] = 1  # only a failure has a lead above zero

        improves = (leads > self._leads[seeds]) & ~self._found[seeds]
        rows, columns = improves.nonzero()
        best_first = np.argsort(-leads[rows, columns], kind="stable")
        goal_numbers = seeds[rows] * RIVALS + columns
        _, first_of_each_goal = np.unique(goal_numbers[best_first], return_index=True)
        best = best_first[first_of_each_goal]
        rows = rows[best]
        columns = columns[best]

        goals = (seeds[rows], columns)
        self._leads[goals] = leads[rows, columns]
        self._links[goals] = links[rows]
        self._found[goals] = reached[rows, columns]
        self._stalls[goals] *= 0.5
        return np.bincount(rows, weights=self._found[goals], minlength=len(seeds))

    def state(self) -> Arrays:
        return {name: getattr(self, f"_{name}").copy() for name in _STATE}

    def restore(self, state: Arrays, journal: Sequence[Arrays]) -> None:
        for name in _STATE:
            setattr(self, f"_{name}", state[name])
