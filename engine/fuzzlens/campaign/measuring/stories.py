"""Joining the failures under one change into stories: what images turn into, and which true classes do."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import bdtrc, comb, gammaln, xlogy

NOT_TURNED = -1
LEAST_TURNED = 3  # fewer images than this are examples, and no story
_CHANCE_OF_NAMING_BY_LUCK = 0.001  # for one change, of a wrong class that is no likelier than the others
_DEVIATIONS_OF_AGREEMENT = 4.0
_LOG_ODDS_TO_NAME_CLASSES = 5.0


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


def stories_in(tally: ChangeTally, classes: int) -> list[Story]:
    """A story for each wrong class or, if the wrong answers look like guesses, one of them all."""
    wrong = tally.answers[tally.answers != NOT_TURNED]
    if len(wrong) < LEAST_TURNED:
        return []
    predictions, counts = np.unique(wrong, return_counts=True)
    stories = []
    if _has_a_favourite(tally, classes) or _repeats_confusions(tally, classes):
        stories = [_with_true_classes(Story(int(number)), tally) for number in predictions[counts >= LEAST_TURNED]]
    stories = [story for story in stories if _count(story, tally) >= LEAST_TURNED]
    return stories or [_with_true_classes(Story(None), tally)]


def _has_a_favourite(tally: ChangeTally, classes: int) -> bool:
    """Whether one wrong class is given clearly more often than a guess would give it."""
    predictions, counts = np.unique(tally.answers[tally.answers != NOT_TURNED], return_counts=True)
    # An image cannot turn into its own class, so a common class is a rarer mistake by chance alone.
    own_shares = np.bincount(tally.labels, minlength=classes)[predictions] / len(tally)
    by_luck = bdtrc(counts - 1, counts.sum(), (1 - own_shares) / (classes - 1))
    return bool(by_luck.min() < _CHANCE_OF_NAMING_BY_LUCK / classes)


def _repeats_confusions(tally: ChangeTally, classes: int) -> bool:
    """Whether two failures of one true class have the same wrong class clearly more often than two guesses would."""
    is_turned = tally.answers != NOT_TURNED
    labels = tally.labels[is_turned]
    pairs = comb(np.unique(labels, return_counts=True)[1], 2).sum()
    agreeing = comb(np.unique(labels * classes + tally.answers[is_turned], return_counts=True)[1], 2).sum()
    chance = 1 / (classes - 1)
    spread = np.sqrt(pairs * chance * (1 - chance))
    return bool(agreeing - pairs * chance > _DEVIATIONS_OF_AGREEMENT * spread + LEAST_TURNED)


def _count(story: Story, tally: ChangeTally) -> int:
    return int(story.is_shown_by(tally.labels, tally.answers).sum())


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
    log_ways = gammaln(len(labels) + 1) - gammaln(sizes + 1) - gammaln(len(labels) - sizes + 1)
    log_odds = evidence - log_ways - 2 * np.log(len(labels))  # for each size of the group, and each wrong class
    if log_odds.max() < _LOG_ODDS_TO_NAME_CLASSES:
        return story
    return Story(story.prediction, tuple(sorted(labels[order[: log_odds.argmax() + 1]].tolist())))


def _log_likelihood(turned: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Of so many turned images, if all turn at one rate."""
    return xlogy(turned, turned / images) + xlogy(images - turned, 1 - turned / images)
