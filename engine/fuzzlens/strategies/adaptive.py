"""Our own strategy: a search for each (seed, wrong class) that spends its inputs where findings are nearest."""

from collections.abc import Sequence

import numpy as np

from fuzzlens.records import Arrays
from fuzzlens.settings.strategies import AdaptiveSettings
from fuzzlens.strategies.base import Allowance, Outcome, Proposal, SearchContext, Strategy
from fuzzlens.strategies.space import MutationSpace

RIVALS = 9
_MEMORY = 0.98  # of a mutator's record, from one batch to the next
_SHARPNESS = 2.0
_PATIENCE = 2.0
_BORROWED, _FRESH = 0.3, 0.1
_REACH = (0.05, 0.4)


class Adaptive(Strategy, settings=AdaptiveSettings):
    """Every input is one mutation of one seed, from the very space that `random` samples.

    A *goal* is a seed and one of its rival classes. Its *lead* is how far the rival's logit has come towards the top,
    and the link that came furthest is kept. One reading informs all of a seed's goals. Most of a batch nudges the
    links of open goals, preferring those that are close and still improving. The rest borrow a link that broke another
    seed of the same class, or draw afresh from the mutators that have paid. The referee is never consulted.
    """

    def __init__(self, settings: AdaptiveSettings, context: SearchContext) -> None:
        self.settings, self.context, self._space = settings, context, MutationSpace(context, context.mutators)
        self.operators = self._space.operators
        shape = (len(context.seeds), min(RIVALS, context.model.classes - 1))
        self._rivals = np.zeros(shape, np.int64)  # known after a seed's first valid mutant
        self._leads = np.full(shape, -np.inf, np.float32)
        self._links = np.zeros((*shape, self._space.width))
        self._stalls = np.zeros(shape, np.float32)
        self._found = np.zeros(shape, bool)
        self._tries, self._gains = np.zeros((2, len(context.seeds)), np.float32)
        self._paid, self._spent = np.zeros((2, len(self.operators)))

    def propose(self, rng: np.random.Generator, allowance: Allowance) -> Proposal | None:
        size = self.context.batch_size
        explored = rng.binomial(size, self.settings.explore)
        fresh, borrowed, nudged = rng.multinomial(size - explored, self._shares())
        uniform = self._space.draw(rng, rng.integers(len(self.operators), size=explored))
        parts = (
            (rng.integers(len(self._tries), size=explored), uniform),
            self._draw(rng, fresh),
            self._borrow(rng, borrowed),
            self._nudge(rng, nudged),
        )
        shuffle = rng.permutation(size)  # so that a last, short batch keeps the mix
        seeds, links = (np.concatenate(column)[shuffle] for column in zip(*parts, strict=True))
        rows = self._space.afford(links, allowance)
        return self._space.propose_from_seeds(seeds[rows], links[rows]) if len(rows) else None

    def _shares(self) -> list[float]:
        """Of fresh, borrowed and nudged links. At first there is little to nudge, and nothing to borrow."""
        borrowed = _BORROWED if self._found.any() else 0
        nudged = (1 - _BORROWED - _FRESH) * np.minimum(self._tries / 8, 1).mean() * self._open.any()
        return [1 - borrowed - nudged, borrowed, nudged]

    @property
    def _open(self) -> np.ndarray:
        return ~self._found & (self._leads > -np.inf)

    def _choose_seeds(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """The least tried, and those whose mutants have lately gained the most coverage."""
        weights = (1 + self._gains) / (1 + self._tries)
        return _choose(rng, weights, count)

    def _draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        yields = (self._paid + 1) / (self._spent + 1)
        return self._choose_seeds(rng, count), self._space.draw(rng, _choose(rng, yields, count))

    def _borrow(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        seeds, (lenders, rivals) = self._choose_seeds(rng, count), self._found.nonzero()
        order = self.context.labels[lenders].argsort(kind="stable")
        classes, wanted = self.context.labels[lenders[order]], self.context.labels[seeds]
        first, last = np.searchsorted(classes, wanted), np.searchsorted(classes, wanted, side="right")
        alone = first == last  # no seed of this class has broken yet, so any may lend
        picks = order[rng.integers(np.where(alone, 0, first), np.where(alone, max(1, len(order)), last))]
        return seeds, self._space.nudge(rng, self._links[lenders[picks], rivals[picks]], np.full(count, _REACH[0]))

    def _nudge(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        seeds, rivals = self._open.nonzero()
        gaps = -np.minimum(self._leads[seeds, rivals], 0)
        scale = max(float(np.median(gaps)), 1e-6) / 4 if len(gaps) else 1  # so that the logits' size does not matter
        weights = (1 + gaps / scale) ** -(2 * _SHARPNESS) * (1 + self._stalls[seeds, rivals]) ** -_PATIENCE
        picks = _choose(rng, weights * (1 + self._gains[seeds]), count)
        goals = seeds[picks], rivals[picks]
        np.add.at(self._stalls, goals, 1)
        reach = np.exp(rng.uniform(np.log(_REACH[0]), np.log(_REACH[1]), count))
        return goals[0], self._space.nudge(rng, self._links[goals], reach)

    def observe(self, rng: np.random.Generator, proposal: Proposal, outcome: Outcome) -> None:
        seeds, links, rows = proposal.lineages.seed, proposal.lineages.links[:, 0], np.flatnonzero(outcome.valid)
        reward = np.zeros(len(seeds))
        reward[rows] = self._advance(seeds[rows], links[rows], outcome.logits[rows], outcome.failed[rows])
        gain = self.settings.weight * outcome.gain / max(outcome.gain.mean(), 1e-12)
        self._gains[seeds] *= 0.5
        np.add.at(self._gains, seeds, gain)
        np.add.at(self._tries, seeds, 1)
        mutators, count = proposal.lineages.last_mutator, len(self.operators)
        self._paid = _MEMORY * self._paid + np.bincount(mutators, reward + reward.mean() * gain, count)
        self._spent = _MEMORY * self._spent + np.bincount(mutators, proposal.passes, count)

    def _advance(self, seeds: np.ndarray, links: np.ndarray, logits: np.ndarray, failed: np.ndarray) -> np.ndarray:
        """Keep each open goal's best link. Returns how many goals each input was the one to reach."""
        self._meet(seeds, logits)
        rivals = self._rivals[seeds]
        leads = np.take_along_axis(logits, rivals, 1) - logits.max(1, keepdims=True)
        leads += failed[:, None] & (rivals == logits.argmax(1)[:, None])  # above zero only for a failure
        rows, places = ((leads > self._leads[seeds]) & ~self._found[seeds]).nonzero()
        ranked = np.argsort(-leads[rows, places], kind="stable")
        best = ranked[np.unique((seeds[rows] * RIVALS + places)[ranked], return_index=True)[1]]
        rows, places = rows[best], places[best]
        goals = seeds[rows], places
        self._leads[goals], self._links[goals], self._found[goals] = (
            leads[rows, places],
            links[rows],
            leads[rows, places] > 0,
        )
        self._stalls[goals] *= 0.5
        return np.bincount(rows, self._found[goals], len(seeds))

    def _meet(self, seeds: np.ndarray, logits: np.ndarray) -> None:
        """A seed's rivals are the strongest wrong classes of its first valid mutant."""
        strangers, rows = np.unique(seeds, return_index=True)
        new = self._leads[strangers, 0] == -np.inf
        strangers, wrong = strangers[new], logits[rows[new]]
        wrong[np.arange(len(wrong)), self.context.labels[strangers]] = -np.inf
        self._rivals[strangers] = np.argsort(-wrong, axis=1, kind="stable")[:, : self._rivals.shape[1]]

    _STATE = ("rivals", "leads", "links", "stalls", "found", "tries", "gains", "paid", "spent")

    def state(self) -> Arrays:
        return {name: getattr(self, f"_{name}").copy() for name in self._STATE}

    def restore(self, state: Arrays, journal: Sequence[Arrays]) -> None:
        for name in self._STATE:
            setattr(self, f"_{name}", state[name])


def _choose(rng: np.random.Generator, weights: np.ndarray, count: int) -> np.ndarray:
    """Systematic sampling: each row is drawn as nearly in proportion to its weight as whole numbers allow."""
    if count == 0:
        return np.empty(0, np.int64)
    totals = weights.cumsum(dtype=np.float64)
    return rng.permutation(np.searchsorted(totals, (rng.random() + np.arange(count)) / count * totals[-1]))
