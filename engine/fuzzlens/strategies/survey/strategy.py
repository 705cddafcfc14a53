"""The survey's step: what share of a batch goes to which purpose, and what is learnt from it."""

from collections.abc import Sequence

import numpy as np

from fuzzlens.records import Arrays, nest, unnest
from fuzzlens.settings.strategies import SurveySettings
from fuzzlens.strategies.base import Allowance, Outcome, Proposal, SearchContext, Strategy, systematic_sample
from fuzzlens.strategies.space import MutationSpace
from fuzzlens.strategies.survey.forecast import MarginForecast
from fuzzlens.strategies.survey.goals import Goals, GoalTable
from fuzzlens.strategies.survey.pairs import PairSearch
from fuzzlens.strategies.survey.plans import Plans, Purpose

RIVALS = 9  # the wrong classes of each input that become goals
_EXPLORED_AT_FIRST = 0.7  # of what is left of a batch after the weakened inputs and the pairs
_EXPLORED_AT_LAST = 0.1  # once every seed has met every mutator
_GAP_EXPONENT = 3.0  # how strongly goals that are nearly reached are preferred
_BREAKS_EXPONENT = 2.0  # how quickly a weakness loses interest as more seeds show it
_BORROWED_SHARE = 0.4
_DONORS = 2  # of each weakness's open goals, and of its reached ones
_SHORTEST_NUDGE = 0.05  # as a share of a parameter's range
_LONGEST_NUDGE = 0.4
_MILD_ENOUGH = 0.85  # weakening ends when this share of a failure's strength is known to be too weak


class Survey(Strategy, settings=SurveySettings):
    """A search for different *weaknesses*: combinations of a mutator, a true class and a wrong class.

    It *explores* with strong changes, whose logits show which weaknesses are near on which seeds. It *approaches* the
    nearest, above all those that no seed has shown yet. It *weakens* each failure by bisection, to its mildest. The
    rest of a batch tries pairs of mild changes. It reads nothing but logits, and never consults the referee.
    """

    def __init__(self, settings: SurveySettings, context: SearchContext) -> None:
        self.settings = settings
        self.context = context
        self._space = MutationSpace(context, context.mutators)
        self.operators = self._space.operators
        self._forecast = MarginForecast(context, len(self.operators))
        self._table = GoalTable(context.labels, context.model.classes, len(self.operators), self._space.width)
        self._pairs = PairSearch(self._space, self._forecast)
        self._retries = np.zeros(len(self.operators))  # each mutator's tries at open goals
        self._moves = np.zeros(len(self.operators))  # and how far, in all, their leads were from the goals' own

    def propose(self, rng: np.random.Generator, allowance: Allowance) -> Proposal | None:
        plans = self._plan(rng, self.context.batch_size)
        shuffled = plans[rng.permutation(len(plans))]  # so that a last, short batch keeps the mix
        self._proposed = shuffled[self._space.afford(shuffled.link, allowance)]
        if len(self._proposed) == 0:
            return None
        return self._space.propose_with_pairs(
            seeds=self._proposed.seed,
            links=self._proposed.link,
            first_links=self._proposed.first_link,
            is_pair=self._proposed.purpose == Purpose.PAIR,
        )

    def _plan(self, rng: np.random.Generator, size: int) -> Plans:
        parts = [
            self._pairs.pairs(),
            self._pairs.probes(rng, passes=self.settings.pairs * size),
            self._weaken(rng.binomial(size, self.settings.weaken)),
        ]
        left = max(0, size - sum(map(len, parts)))
        explored_share = np.interp(self._forecast.untried_share, (0, 1), (_EXPLORED_AT_LAST, _EXPLORED_AT_FIRST))
        approached = self._approach(rng, rng.binomial(left, 1 - explored_share))
        explored = self._explore(rng, left - len(approached))
        return Plans.joined([*parts, approached, explored])

    def _explore(self, rng: np.random.Generator, count: int) -> Plans:
        seeds, mutators = self._forecast.choose(rng, count)
        shares = self._forecast.shares_needed(seeds, mutators)
        links = self._space.scaled(self._space.draw_strong(rng, mutators), shares)
        return Plans.of(Purpose.EXPLORE, seeds, links, share=shares)

    def _approach(self, rng: np.random.Generator, count: int) -> Plans:
        """New tries at open goals: a nudge of a goal's own link, or a link that did well on another seed."""
        goals = self._table.goals
        rows = self._choose_open_goals(rng, count)
        reach = np.exp(rng.uniform(np.log(_SHORTEST_NUDGE), np.log(_LONGEST_NUDGE), len(rows)))
        links = self._space.nudge(rng, goals.link[rows], reach)

        donors = self._choose_donors(rng, rows)
        borrows = (rng.random(len(rows)) < _BORROWED_SHARE) & (goals.seed[donors] != goals.seed[rows])
        donors = donors[borrows]
        # The link of a reached goal has been weakened to suit its own seed.
        links[borrows] = self._space.scaled(goals.link[donors], np.where(goals.is_reached[donors], 2, 1))
        return Plans.of(Purpose.APPROACH, goals.seed[rows], links, goal=rows)

    def _choose_open_goals(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """`count` rows of open goals, with repeats, or none if no goal is open."""
        rows = np.flatnonzero(~self._table.goals.is_reached)
        if len(rows) == 0:
            return rows
        goals = self._table.goals[rows]
        gaps = -goals.lead
        # A gap is measured against how far another try moves a lead: far under noise, and hardly at all under a blur.
        first_guess = max(float(np.median(gaps)), 1e-6) / 4
        usual_moves = (self._moves + first_guess) / (self._retries + 1)
        closeness = (1 + gaps / usual_moves[goals.mutator]) ** -_GAP_EXPONENT
        novelty = (1 + self._table.breaks[rows]) ** -_BREAKS_EXPONENT
        weights = closeness * novelty / (1 + goals.stalls) / self._forecast.costs(goals.seed)
        return rows[systematic_sample(rng, weights, count)]

    def _choose_donors(self, rng: np.random.Generator, rows: np.ndarray) -> np.ndarray:
        """For each of these goals, one of the best with the same mutator and rival, whatever its true class."""
        goals = self._table.goals
        keys = goals.mutator * self.context.model.classes + goals.rival
        donors = np.flatnonzero(self._table.rank < _DONORS)
        donors = donors[keys[donors].argsort(kind="stable")]
        start = np.searchsorted(keys[donors], keys[rows])
        end = np.searchsorted(keys[donors], keys[rows], side="right")
        return donors[rng.integers(start, end)]

    def _weaken(self, count: int) -> Plans:
        """The next step of the bisection for up to `count` failures, each weakness's mildest first."""
        goals = self._table.goals
        rows = np.flatnonzero(goals.is_reached & (goals.floor < _MILD_ENOUGH))
        rows = rows[np.lexsort((goals.floor[rows], self._table.rank[rows]))[:count]]
        shares = (goals.floor[rows] + 1) / 2  # halfway between too weak and strong enough
        links = self._space.scaled(goals.link[rows], shares)
        return Plans.of(Purpose.WEAKEN, goals.seed[rows], links, goal=rows, share=shares)

    def observe(self, rng: np.random.Generator, proposal: Proposal, outcome: Outcome) -> None:
        plans = self._proposed
        rows = plans.purpose == Purpose.EXPLORE
        self._forecast.add(plans[rows], outcome.margin[rows], outcome.valid[rows])
        self._forecast.add_gains(plans.seed, self.settings.weight * outcome.gain / max(outcome.gain.mean(), 1e-12))
        self._forecast.add_failures(plans.seed[outcome.failed & (plans.purpose != Purpose.WEAKEN)])
        self._pairs.observe(plans, outcome)

        # These two change the table's rows in place, so they come before `add` reorders them.
        self._count_retries(plans, outcome)
        self._narrow_bisections(plans, outcome)
        self._table.add(self._goals_shown(plans, outcome))

    def _count_retries(self, plans: Plans, outcome: Outcome) -> None:
        goals = self._table.goals
        is_retry = plans.purpose == Purpose.APPROACH
        np.add.at(goals.stalls, plans.goal[is_retry], 1)
        rows = np.flatnonzero(is_retry & outcome.valid)
        retried = goals[plans.goal[rows]]
        leads = outcome.logits[rows, retried.rival] - outcome.logits[rows].max(1)
        np.add.at(self._moves, retried.mutator, np.abs(leads - retried.lead))
        np.add.at(self._retries, retried.mutator, 1)

    def _narrow_bisections(self, plans: Plans, outcome: Outcome) -> None:
        goals = self._table.goals
        rows = np.flatnonzero(plans.purpose == Purpose.WEAKEN)
        weakened = plans.goal[rows]
        share_tried = plans.share[rows]
        still_fails = outcome.failed[rows] & (outcome.prediction[rows] == goals.rival[weakened])
        is_at_end_of_range = (plans.link[rows] == goals.link[weakened]).all(1)

        floors = np.where(still_fails, goals.floor[weakened] / share_tried, share_tried)
        goals.floor[weakened] = np.where(is_at_end_of_range, 1, floors)
        milder_rows = rows[still_fails]
        goals.link[weakened[still_fails]] = plans.link[milder_rows]
        goals.threshold[weakened[still_fails]] = self._thresholds(plans[milder_rows], outcome.margin[milder_rows])

    def _thresholds(self, plans: Plans, margins: np.ndarray) -> np.ndarray:
        """The strength at which each of these failures would begin, if its margin fell in a straight line."""
        clean_margins = self._forecast.clean_margins[plans.seed]
        return self._space.strengths(plans.link) * clean_margins / (clean_margins - margins)

    def _goals_shown(self, plans: Plans, outcome: Outcome) -> Goals:
        """A goal for each of the strongest wrong classes of each valid input of one mutation."""
        rows = np.flatnonzero(outcome.valid & (plans.purpose != Purpose.PAIR))
        leads = outcome.logits[rows] - outcome.logits[rows].max(1, keepdims=True)
        leads[np.arange(len(rows)), self.context.labels[plans.seed[rows]]] = -np.inf
        count = min(RIVALS, self.context.model.classes - 1)
        rivals = np.argpartition(-leads, count - 1, axis=1)[:, :count]
        leads = np.take_along_axis(leads, rivals, axis=1)

        # From here on there is one entry for each input and rival.
        rows = rows.repeat(count)
        rivals = rivals.flatten()
        is_reached = outcome.failed[rows] & (outcome.prediction[rows] == rivals)
        thresholds = np.full(len(rows), np.inf)
        thresholds[is_reached] = self._thresholds(plans[rows[is_reached]], outcome.margin[rows[is_reached]])
        return Goals.untried(plans.seed[rows], rivals, leads.flatten(), thresholds, plans.link[rows])

    def state(self) -> Arrays:
        return {
            **nest("forecast", self._forecast.state()),
            **nest("goals", self._table.state()),
            **nest("pairs", self._pairs.state()),
            "retries": self._retries.copy(),
            "moves": self._moves.copy(),
        }

    def restore(self, state: Arrays, journal: Sequence[Arrays]) -> None:
        self._forecast.restore(unnest("forecast", state))
        self._table.restore(unnest("goals", state))
        self._pairs.restore(unnest("pairs", state))
        self._retries = state["retries"]
        self._moves = state["moves"]
