"""What a survey remembers: for each possible weakness, the few seeds that came nearest to it or showed it."""

from dataclasses import dataclass

import numpy as np

from fuzzlens.records import Arrays
from fuzzlens.strategies.lineages import operators_of

GOALS_PER_WEAKNESS = 8  # of those that are open, and as many of those that are reached
MAX_GOALS = 50_000


@dataclass(frozen=True)
class Goals:
    """Goals as parallel arrays. A *goal* is to make one seed fail under one mutator with one wrong class, its *rival*.

    Attributes:
        lead: the rival's logit minus the top logit, at its best so far. It is zero once the goal is reached.
        threshold: the strength from which the goal is likely to be reached; infinite while it is open.
        link: the mutation that gave that lead or, once the goal is reached, the mildest that reaches it.
        stalls: the tries since its link last changed.
        floor: for a reached goal, the largest share of its link's strength that was too weak.
    """

    seed: np.ndarray
    rival: np.ndarray
    lead: np.ndarray
    threshold: np.ndarray
    link: np.ndarray
    stalls: np.ndarray
    floor: np.ndarray

    @classmethod
    def untried(
        cls, seed: np.ndarray, rival: np.ndarray, lead: np.ndarray, threshold: np.ndarray, link: np.ndarray
    ) -> "Goals":
        zeros = np.zeros(len(seed), np.float32)
        return cls(
            seed, rival, lead.astype(np.float32), threshold.astype(np.float32), link, stalls=zeros, floor=zeros.copy()
        )

    def __getitem__(self, rows: np.ndarray) -> "Goals":
        return Goals(**{name: column[rows] for name, column in vars(self).items()})

    def followed_by(self, others: "Goals") -> "Goals":
        return Goals(**{name: np.concatenate([column, getattr(others, name)]) for name, column in vars(self).items()})

    @property
    def mutator(self) -> np.ndarray:
        return operators_of(self.link)

    @property
    def is_reached(self) -> np.ndarray:
        return self.threshold < np.inf


class GoalTable:
    """The best goals of each weakness, sorted by weakness: its reached goals, mildest first, and then its nearest.

    Its size follows the weaknesses that are within reach, and not the number of seeds or classes.

    Attributes:
        breaks: for each goal, how many seeds have shown its weakness.
        rank: for each goal, its place among its weakness's open goals, or among its reached ones.
    """

    def __init__(self, labels: np.ndarray, classes: int, mutators: int, link_width: int) -> None:
        self._labels = labels
        self._classes = classes
        self._mutators = mutators
        nothing = np.empty(0, np.int64)
        self._set(Goals.untried(nothing, nothing, nothing, nothing, np.empty((0, link_width))))

    def add(self, new: Goals) -> None:
        """Enter new goals, and better leads for known ones. A goal that is reached already stays as it is."""
        goals = self.goals.followed_by(new)
        keys = self._keys(goals.seed, goals)
        best_first = np.lexsort((-goals.lead, ~goals.is_reached, keys))
        goals = goals[best_first[_places_in_runs(keys[best_first]) == 0]]

        self._set(goals[np.lexsort((-goals.lead, goals.threshold, self._weaknesses(goals)))])
        kept = np.flatnonzero(self.rank < GOALS_PER_WEAKNESS)
        if len(kept) > MAX_GOALS:
            most_useful = np.lexsort((-self.goals.lead[kept], self.rank[kept]))[:MAX_GOALS]
            kept = np.sort(kept[most_useful])
        self._set(self.goals[kept])

    def _set(self, goals: Goals) -> None:
        weaknesses = self._weaknesses(goals)
        _, weakness_numbers = np.unique(weaknesses, return_inverse=True)
        self.goals = goals
        self.breaks = np.bincount(weakness_numbers, weights=goals.is_reached)[weakness_numbers]
        self.rank = _places_in_runs(2 * weaknesses + goals.is_reached)

    def _weaknesses(self, goals: Goals) -> np.ndarray:
        """One number for each combination of true class, mutator and rival."""
        return self._keys(self._labels[goals.seed], goals)

    def _keys(self, first_part: np.ndarray, goals: Goals) -> np.ndarray:
        return (first_part * self._mutators + goals.mutator) * self._classes + goals.rival

    def state(self) -> Arrays:
        return {name: column.copy() for name, column in vars(self.goals).items()}

    def restore(self, state: Arrays) -> None:
        self._set(Goals(**state))


def _places_in_runs(values: np.ndarray) -> np.ndarray:
    """Each value's place, from 0, in the run of equal values that it is part of."""
    positions = np.arange(len(values))
    starts_run = np.ones(len(values), bool)
    starts_run[1:] = values[1:] != values[:-1]
    return positions - np.maximum.accumulate(np.where(starts_run, positions, 0))
