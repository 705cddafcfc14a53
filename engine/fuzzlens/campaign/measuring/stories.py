"""Joining the failures under one change into stories: what images turn into, and which true classes do."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy  # it loads `special` on first use, so a campaign with no stories does not wait for it

NOT_TURNED = -1
LEAST_TURNED = 3  # fewer images than this are examples, and no story
_LOG_ODDS_TO_NAME_CLASSES = 5.0


class _Evidence(NamedTuple):
    """How seldom guesses may give such a favourite, and by how many standard deviations they must agree less."""

    chance: float
    deviations: float


_STRONG_EVIDENCE = _Evidence(0.0005, 5)
_SOME_EVIDENCE = _Evidence(0.1, 1.5)


@dataclass
class ChangeTally:
    """What one change did to images that the model gets right unchanged.

    Attributes:
        answers: each image's wrong class, or `NOT_TURNED`.
    """

    labels: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    answers: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.labels)

    def add(self, labels: np.ndarray, answers: np.ndarray) -> None:
        self.labels = np.concatenate([self.labels, labels])
        self.answers = np.concatenate([self.answers, answers])


@dataclass(frozen=True)
class Story:
    """Images of some true classes turn into one wrong class.

    Attributes:
        prediction: None if no wrong class stands out.
        labels: None if no true class stands out.
    """

    prediction: int | None
    labels: tuple[int, ...] | None = None

    def concerns(self, labels: np.ndarray) -> np.ndarray:
        """Which images of these true classes it speaks of."""
        if self.labels is not None:
            return np.isin(labels, self.labels)
        return labels != self.prediction

    def is_shown_by(self, labels: np.ndarray, answers: np.ndarray) -> np.ndarray:
        is_turned = answers != NOT_TURNED if self.prediction is None else answers == self.prediction
        return is_turned & self.concerns(labels)


def stories_in(tallies: Sequence[ChangeTally], classes: int) -> list[list[Story]]:
    """For each change, a story for each wrong class or, if its wrong answers look like guesses, one of them all.

    It takes strong evidence to show that a model does not simply guess. After that, each change needs less.
    """
    has_habits = any(_is_no_guessing(tally, classes, _STRONG_EVIDENCE) for tally in tallies)
    return [
        _stories(tally, is_named=has_habits and _is_no_guessing(tally, classes, _SOME_EVIDENCE)) for tally in tallies
    ]


def _stories(tally: ChangeTally, *, is_named: bool) -> list[Story]:
    predictions, counts = np.unique(tally.answers[tally.answers != NOT_TURNED], return_counts=True)
    named = predictions[counts >= LEAST_TURNED].tolist() if is_named else []
    stories = [_with_true_classes(Story(prediction), tally) for prediction in named]
    if not stories and counts.sum() >= LEAST_TURNED:
        stories = [_with_true_classes(Story(None), tally)]
    return [story for story in stories if story.is_shown_by(tally.labels, tally.answers).sum() >= LEAST_TURNED]


def _is_no_guessing(tally: ChangeTally, classes: int, evidence: _Evidence) -> bool:
    if np.sum(tally.answers != NOT_TURNED) < LEAST_TURNED:
        return False
    return _has_a_favourite(tally, classes, evidence.chance) or _repeats_confusions(tally, classes, evidence.deviations)


def _has_a_favourite(tally: ChangeTally, classes: int, chance: float) -> bool:
    """Whether one wrong class is given clearly more often than a guess would give it."""
    predictions, counts = np.unique(tally.answers[tally.answers != NOT_TURNED], return_counts=True)
    # An image cannot turn into its own class, so a common class is a rarer mistake by chance alone.
    own_shares = np.bincount(tally.labels, minlength=classes)[predictions] / len(tally)
    by_luck = scipy.special.bdtrc(counts - 1, counts.sum(), (1 - own_shares) / (classes - 1))
    return bool(by_luck.min() < chance / classes)


def _repeats_confusions(tally: ChangeTally, classes: int, deviations: float) -> bool:
    """Whether two failures of one true class have the same wrong class clearly more often than two guesses would."""
    is_turned = tally.answers != NOT_TURNED
    labels = tally.labels[is_turned]
    pairs = scipy.special.comb(np.unique(labels, return_counts=True)[1], 2).sum()
    confusions = labels * classes + tally.answers[is_turned]
    agreeing = scipy.special.comb(np.unique(confusions, return_counts=True)[1], 2).sum()
    chance = 1 / (classes - 1)
    spread = np.sqrt(pairs * chance * (1 - chance))
    return bool(agreeing - pairs * chance > deviations * spread + LEAST_TURNED)


def _with_true_classes(story: Story, tally: ChangeTally) -> Story:
    """The story, limited to the true classes that turn clearly more often than the others, if there are such."""
    is_concerned = story.concerns(tally.labels)
    labels, numbers, images = np.unique(tally.labels[is_concerned], return_inverse=True, return_counts=True)
    if len(labels) == 1:
        return Story(story.prediction, (int(labels[0]),))
    turned = np.bincount(numbers, story.is_shown_by(tally.labels, tally.answers)[is_concerned])
    order = np.argsort(-turned / images, kind="stable")
    turned_within = turned[order].cumsum()[:-1]
    images_within = images[order].cumsum()[:-1]
    evidence = (
        _log_likelihood(turned_within, images_within)
        + _log_likelihood(turned.sum() - turned_within, images.sum() - images_within)
        - _log_likelihood(turned.sum(), images.sum())
    )
    # The worst few of many classes look bad by luck, the more so the more ways there are to choose them.
    sizes = np.arange(1, len(labels))
    gammaln = scipy.special.gammaln
    log_ways = gammaln(len(labels) + 1) - gammaln(sizes + 1) - gammaln(len(labels) - sizes + 1)
    log_odds = evidence - log_ways - 2 * np.log(len(labels))  # for each size of the group, and each wrong class
    if log_odds.max() < _LOG_ODDS_TO_NAME_CLASSES:
        return story
    return Story(story.prediction, tuple(sorted(labels[order[: log_odds.argmax() + 1]].tolist())))


def _log_likelihood(turned: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Of so many turned images, if all turn at one rate."""
    return scipy.special.xlogy(turned, turned / images) + scipy.special.xlogy(images - turned, 1 - turned / images)
