"""DeepHunter (Xie et al., 2019): keep the mutants that reach new coverage."""

import math

import numpy as np

from fuzzlens.settings.strategies import DeepHunterSettings
from fuzzlens.strategies.base import Outcome, SearchContext
from fuzzlens.strategies.corpus import Corpus
from fuzzlens.strategies.mutation import MutationSearch

_WEIGHT_BY_USES = np.array([0.8, 0.6, 0.4, 0.2])
_RECENT = 5


def select_uniform(corpus: Corpus, rng: np.random.Generator, count: int) -> np.ndarray:
    """Corpus slots, all equally likely."""
    return rng.integers(len(corpus), size=count)


def select_prob(corpus: Corpus, rng: np.random.Generator, count: int) -> np.ndarray:
    """Corpus slots, with weights of 0.8, 0.6, 0.4 and 0.2 after none, one, two and more uses."""
    weights = _WEIGHT_BY_USES.take(corpus.uses[: len(corpus)], mode="clip")
    return rng.choice(len(corpus), count, p=weights / weights.sum())


def select_tensorfuzz(corpus: Corpus, rng: np.random.Generator, count: int) -> np.ndarray:
    """Corpus slots, uniform over the five newest entries and one drawn from the whole corpus."""
    recent = corpus.newest_first()[:_RECENT]
    picks = rng.integers(len(recent) + 1, size=count)
    from_anywhere = select_uniform(corpus, rng, count)
    return np.where(picks < len(recent), recent.take(picks, mode="clip"), from_anywhere)


def select_deeptest(corpus: Corpus, rng: np.random.Generator, count: int) -> np.ndarray:
    """The newest entries that have not yet failed to gain. When none is left, all get another turn."""
    order = corpus.newest_first()
    if corpus.retired[order].all():
        corpus.retired[:] = False
    return np.resize(order[~corpus.retired[order]], count)


_RULES = {
    "prob": select_prob,
    "uniform": select_uniform,
    "tensorfuzz": select_tensorfuzz,
    "deeptest": select_deeptest,
}


class DeepHunter(MutationSearch, settings=DeepHunterSettings):
    """A search whose corpus takes, from each batch, the mutants with the largest gains in coverage."""

    def __init__(self, settings: DeepHunterSettings, context: SearchContext) -> None:
        super().__init__(context, mutants=settings.mutants, depth=settings.depth)
        self._rule = _RULES[settings.selection]
        self._most_kept = math.ceil(settings.keep * context.batch_size)

    def select(self, rng: np.random.Generator, count: int) -> np.ndarray:
        slots = self._rule(self.corpus, rng, count)
        np.add.at(self.corpus.uses, slots, 1)
        return slots

    def keep(self, rng: np.random.Generator, rows: np.ndarray, outcome: Outcome) -> np.ndarray:
        # A parent retires unless one of its mutants gained coverage.
        self.corpus.retired[self.parents] = True
        self.corpus.retired[self.parents[outcome.gain > 0]] = False
        # Under a fine criterion nearly every mutant gains something, and keeping them all would guide nothing.
        gaining = rng.permutation(rows[outcome.gain[rows] > 0])
        by_gain = gaining[outcome.gain[gaining].argsort(kind="stable")]
        return by_gain[-self._most_kept :]
