"""Why an accuracy is low: a search among the usual mistakes, whose result counts only if fresh images confirm it.

The first few images rank the ways to feed the model. The best are then compared with the way at hand on the other
images, by an exact paired test whose error rate is shared among all that are put to it.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fuzzlens.errors import ModelError
from fuzzlens.health.answers import CleanAnswers, Guesses
from fuzzlens.health.feeding import Adjustment, FedModel, Feeding, adjustments
from fuzzlens.health.label_order import Moves, confirmed_moves, moved, suggested_moves
from fuzzlens.stats.accuracy import CleanAccuracy
from fuzzlens.stats.paired import chance_of_luck

_AS_IT_IS: Feeding = frozenset()
_NOTHING_TO_GAIN = 0.97  # an accuracy that no adjustment could raise enough
_POOR = 0.6  # below this balanced accuracy, two mistakes may hide each other
_ROUNDS = ((16, 12), (48, 6), (96, 3))  # after so many images, so many ways of feeding are left in the search
_SEARCHED_SHARE = 1 / 4  # of a small set
_LOOKS = (64, 128, 256, 512, 1024)  # how many fresh images have been read each time that the test is looked at
_MISS_RATE = 0.01  # how often an adjustment that gains nothing at all would pass for one
_EARLY_MISS_RATE = 1e-5  # before the last look
_DEVIATIONS = 2  # a way of feeding is given up once it is behind by so many standard errors
_MOST_STEPS = 3
_COST_OF_AN_ADJUSTMENT = 0.02  # in the score, so that of two ways that do as well, the simpler is taken


@dataclass(frozen=True)
class Mistakes:
    """What is wrong with the set-up: the `adjustments` that it needs, and the classes to move its labels to.

    With all of that put right, the accuracy on `images` images is `accuracy`.
    """

    adjustments: Feeding
    moves: Moves
    accuracy: float
    images: int


def find_mistakes(clean: CleanAnswers) -> Mistakes | None:
    """None if fresh images confirm no mistake."""
    if len(np.unique(clean.truth)) < 2:
        return None  # whatever broke the model enough to make it give that one class would seem a cure
    climb = _Climb(clean)
    feeding = climb.best_feeding()
    answers = climb.all_answers(feeding)
    truth = clean.truth[: len(answers)]
    moves = confirmed_moves(truth, answers, clean.tested.model.classes)
    if not feeding and not moves:
        return None
    return Mistakes(feeding, moves, float(np.mean(answers == moved(truth, moves))), len(answers))


class _Climb:
    """A climb from the way that the model is fed, by one confirmed step at a time."""

    def __init__(self, clean: CleanAnswers) -> None:
        self._clean = clean
        self._classes = clean.tested.model.classes
        self._adjustments = list(adjustments(clean.tested))
        self._searched = min(_ROUNDS[-1][0], math.ceil(_SEARCHED_SHARE * len(clean.rows)))
        self._last = min(len(clean.rows), self._searched + _LOOKS[-1])
        self._models: dict[Feeding, FedModel | None] = {}
        self._known_moves = confirmed_moves(clean.truth, clean.guesses.answers, self._classes)

    def best_feeding(self) -> Feeding:
        feeding = _AS_IT_IS
        for _ in range(_MOST_STEPS):
            better = self._improve(feeding)
            if better is None:
                break
            feeding = better
        # A step may have made up for a mistake that a later one put right, or come along with one that was needed.
        for adjustment in sorted(feeding, key=self._adjustments.index, reverse=True):
            without = feeding - {adjustment}
            if without and self._opens(without) and not self._is_better(feeding, without, tried=1):
                feeding = without
        return feeding

    def all_answers(self, feeding: Feeding) -> np.ndarray:
        model = self._models.get(feeding)
        return model.exact_answers(self._last) if model else self._clean.guesses.answers

    def _improve(self, feeding: Feeding) -> Feeding | None:
        accuracy = self._accuracy(feeding, self._last if feeding else len(self._clean.rows))
        if min(accuracy.overall.value, accuracy.balanced.value) > _NOTHING_TO_GAIN:
            return None
        near = [adjustment for adjustment in self._adjustments if not adjustment.is_far]
        steps: list[Sequence[Adjustment]] = [[adjustment] for adjustment in near]
        if accuracy.balanced.value < _POOR:
            steps += [[adjustment] for adjustment in self._adjustments if adjustment.is_far]
            steps += [pair for pair in combinations(near, 2) if pair[0].setting != pair[1].setting]
        candidates = dict.fromkeys(_with(feeding, step) for step in steps if feeding.isdisjoint(step))
        finalists = self._shortlist(feeding, [candidate for candidate in candidates if self._opens(candidate)])
        confirmed = [finalist for finalist in finalists if self._is_better(finalist, feeding, len(finalists))]
        count = min(self._last, self._searched + _LOOKS[1])
        return max(confirmed, key=lambda candidate: self._scores(candidate, count).mean(), default=None)

    def _shortlist(self, feeding: Feeding, candidates: list[Feeding]) -> list[Feeding]:
        """The few that do best on the searched images, unless they are clearly worse there than `feeding`."""
        for images, kept in _ROUNDS:
            count = min(images, self._searched)
            gains = {
                candidate: self._scores(candidate, count) - self._scores(feeding, count) for candidate in candidates
            }
            hopeful = [candidate for candidate in candidates if _upper_bound(gains[candidate]) > 0]
            candidates = sorted(hopeful, key=lambda candidate: -gains[candidate].mean())[:kept]
        return candidates

    def _is_better(self, candidate: Feeding, feeding: Feeding, tried: int) -> bool:
        """Whether the fresh images show a gain that is worth naming, and is not the luck of one of `tried`."""
        least_gain = max(adjustment.least_gain for adjustment in candidate - feeding)
        for look in _LOOKS:
            count = min(self._last, self._searched + look)
            gains = self._is_right(candidate, count).astype(int) - self._is_right(feeding, count)
            fresh = gains[self._searched :]
            luck = tried * chance_of_luck(int((fresh > 0).sum()), int((fresh < 0).sum()))
            is_last = count == self._last
            if luck < (_MISS_RATE if is_last else _EARLY_MISS_RATE) and fresh.mean() >= least_gain:
                # Where one class is common, a model that is broken enough to answer only that seems to gain too.
                before, after = (self._accuracy(each, count).balanced.value for each in (feeding, candidate))
                return after - before >= least_gain / 2
            if is_last or _upper_bound(fresh) < least_gain:
                break
        return False

    def _opens(self, feeding: Feeding) -> bool:
        if feeding not in self._models:
            try:
                self._models[feeding] = FedModel(feeding, self._clean)
            except ModelError:  # such as a size that it cannot read
                self._models[feeding] = None
        return self._models[feeding] is not None

    def _guesses(self, feeding: Feeding, count: int) -> Guesses:
        model = self._models.get(feeding)
        return model.first(count) if model else self._clean.guesses.first(count)

    def _truth(self, feeding: Feeding, count: int) -> np.ndarray:
        """The first images' classes, since the labels may be in the wrong order as well."""
        truth = self._clean.truth[:count]
        if not feeding:
            return moved(truth, self._known_moves)
        answers = self._guesses(feeding, min(count, self._searched)).answers
        searched = truth[: len(answers)]

        def right(moves: Moves) -> int:
            return int((moved(searched, moves) == answers).sum())

        given = max(self._known_moves, {}, key=right)
        own = suggested_moves(searched, answers, self._classes)
        # An order that is made to suit these very images gets one right in each class for nothing.
        return moved(truth, own if right(own) - len(own) > right(given) else given)

    def _is_right(self, feeding: Feeding, count: int) -> np.ndarray:
        return self._guesses(feeding, count).answers == self._truth(feeding, count)

    def _scores(self, feeding: Feeding, count: int) -> np.ndarray:
        scores = self._guesses(feeding, count).scores(self._truth(feeding, count))
        return scores - _COST_OF_AN_ADJUSTMENT * len(feeding)

    def _accuracy(self, feeding: Feeding, count: int) -> CleanAccuracy:
        return CleanAccuracy(self._clean.truth[:count], self._is_right(feeding, count), classes=self._classes)


def _with(feeding: Feeding, step: Iterable[Adjustment]) -> Feeding:
    return frozenset({adjustment.setting: adjustment for adjustment in (*feeding, *step)}.values())


def _upper_bound(gains: np.ndarray) -> float:
    """How large the mean gain may be. One imagined image that gains is added, for where all are alike so far."""
    padded = np.append(gains, 1)
    return float(padded.mean() + _DEVIATIONS * padded.std() / math.sqrt(len(padded)))
