"""Spending a scorecard's passes on the conditions that could be its worst.

At a few points on the way, a condition is set aside if it is clearly milder than the third worst. Each look is a chance
to err, and leaves the figures that are set aside a little too high, so the looks are few.
"""

import math

import numpy as np

from fuzzlens.stats.intervals import mean_score
from fuzzlens.sweep.settings import SEVERITIES
from fuzzlens.sweep.store import Answers, SweepSetup

WORST = 3
FIRST_LOOK = 50  # images. Each later look comes after twice as many


class Focus:
    """Which conditions are `set_aside`, by name. That depends on the answers alone, however they are grouped."""

    def __init__(self, setup: SweepSetup) -> None:
        self.set_aside: set[str] = set()
        self._setup = setup
        self._images = 0
        self._next_look = FIRST_LOOK
        self._totals = np.zeros(len(setup.conditions))
        self._totals_of_squares = np.zeros(len(setup.conditions))

    @property
    def images_before_a_look(self) -> int:
        return self._next_look - self._images

    def count(self, answers: Answers) -> None:
        under_conditions = answers.are_right(self._setup.no_answer)[:, 1:]
        for scores in under_conditions.reshape(len(answers), -1, len(SEVERITIES)).mean(axis=2):
            self._images += 1
            self._totals += scores
            self._totals_of_squares += scores**2
            if self._images == self._next_look:
                self._look()
                self._next_look *= 2

    def _look(self) -> None:
        sums = zip(self._setup.conditions, self._totals, self._totals_of_squares, strict=True)
        means = {
            condition.name: mean_score(total, total_of_squares, self._images)
            for condition, total, total_of_squares in sums
            if condition.name not in self.set_aside
        }
        last_of_the_worst = sorted(means.values(), key=lambda mean: mean.value)[:WORST][-1]
        # A condition is named as worse only if the intervals are apart, so the bar is where this one's will end.
        narrowing = math.sqrt(self._images / self._setup.images)
        bar = last_of_the_worst.value + narrowing * (last_of_the_worst.high - last_of_the_worst.value)
        self.set_aside |= {name for name, mean in means.items() if mean.low > bar}
