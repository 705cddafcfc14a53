"""The second model that checks whether a failure still shows its label, and how sure it must be.

It is calibrated for each class, on labelled images that it did not learn from. One threshold for all classes would hide
whole classes: a referee that is never sure of shirts would call every failure on a shirt doubtful. So a class whose
unchanged images it seldom confirms is not judged at all. And where it takes other classes' images for a class, that
class's threshold is raised. No threshold is ever lowered.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from fuzzlens.models import Classifier
from fuzzlens.models.transfers import send
from fuzzlens.records import Verdict

LEAST_PER_CLASS = 8  # with fewer images, a class cannot be calibrated
LEAST_CONFIRMED_SHARE = 0.25
# Of the images that are confirmed as a class, so many may be of another. The allowance is for wrong labels.
_WRONG_PER_RIGHT = 0.1
_WRONG_ALLOWED = 2


@dataclass(frozen=True)
class Calibration:
    """What a referee must think of an image to confirm it, class by class. With the defaults, all classes are alike.

    Attributes:
        confidence: the probability of the expected label that confirms a finding.
        raised: by class, a higher probability that takes its place.
        unjudged: the classes whose findings stay unchecked.
        shares: for each class that had enough held-out images, the share of them that is confirmed.
        images: how many held-out images those classes had.
        accuracy: the mean of the referee's accuracies on those classes; None if there were none.
    """

    confidence: float
    raised: Mapping[int, float] = field(default_factory=dict)
    unjudged: frozenset[int] = frozenset()
    shares: Mapping[int, float] = field(default_factory=dict)
    images: int = 0
    accuracy: float | None = None

    def verdict(self, label: int, support: float) -> Verdict:
        """The verdict on an image whose expected `label` the referee gives the probability `support`."""
        if label in self.unjudged:
            return "unchecked"
        return "confirmed" if self.confirms(np.array([label]), np.array([support], np.float32))[0] else "doubtful"

    def confirms(self, labels: np.ndarray, support: np.ndarray) -> np.ndarray:
        """Whether each image is confirmed. `support` is the float32 probability of its label."""
        thresholds = np.full(len(labels), self.confidence, np.float32)
        for label, threshold in self.raised.items():
            thresholds[labels == label] = threshold
        return (support >= thresholds) & ~np.isin(labels, list(self.unjudged))

    def plain(self) -> dict[str, Any]:
        """Values for JSON, which has no numbers for keys."""
        lists = {
            "raised": sorted(self.raised.items()),
            "unjudged": sorted(self.unjudged),
            "shares": sorted(self.shares.items()),
        }
        return {**vars(self), **lists}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> "Calibration":
        collections = {
            "raised": dict(plain["raised"]),
            "unjudged": frozenset(plain["unjudged"]),
            "shares": dict(plain["shares"]),
        }
        return cls(**{**plain, **collections})


def calibrate(probabilities: np.ndarray, labels: np.ndarray, confidence: float, *, is_learnt: bool) -> Calibration:
    """The calibration that a referee's float32 `[N, classes]` probabilities on held-out images call for.

    A class with too few images keeps the usual threshold, unless the referee `is_learnt` from these very images, and
    so cannot know the class either.
    """
    classes = probabilities.shape[1]
    measured = np.flatnonzero(np.bincount(labels, minlength=classes) >= LEAST_PER_CLASS)
    raised = {}
    shares = {}
    for label in measured.tolist():
        of_own = probabilities[labels == label, label]
        of_others = probabilities[labels != label, label]
        threshold = _lowest_safe_threshold(of_own, of_others, confidence)
        shares[label] = float(np.mean(of_own >= threshold))
        if threshold > np.float32(confidence):
            raised[label] = float(threshold)

    unjudged = {label for label, share in shares.items() if share < LEAST_CONFIRMED_SHARE}
    if is_learnt:
        unjudged |= set(range(classes)) - set(shares)
    is_right = probabilities.argmax(1) == labels
    accuracies = [is_right[labels == label].mean() for label in measured]
    return Calibration(
        confidence=confidence,
        raised={label: threshold for label, threshold in raised.items() if label not in unjudged},
        unjudged=frozenset(unjudged),
        shares=shares,
        images=int(np.isin(labels, measured).sum()),
        accuracy=float(np.mean(accuracies)) if accuracies else None,
    )


def _lowest_safe_threshold(of_own: np.ndarray, of_others: np.ndarray, confidence: float) -> np.float32:
    """The lowest threshold from `confidence` up at which few of the images confirmed as a class are of another."""
    threshold = np.float32(confidence)
    while True:
        wrong = of_others[of_others >= threshold]
        right = np.count_nonzero(of_own >= threshold)
        if len(wrong) <= _WRONG_ALLOWED + _WRONG_PER_RIGHT * right:
            return threshold
        threshold = np.nextafter(wrong.min(), np.float32(np.inf))


@dataclass(frozen=True)
class Referee:
    """A model that confirms a failure if it gives the expected label a probability of at least `confidence`.

    If it has been `calibrated`, some classes may need more, or may not be judged at all.
    """

    model: Classifier
    confidence: float
    calibrated: Calibration | None = None

    @property
    def name(self) -> str:
        return self.model.network.name

    @property
    def digest(self) -> str:
        return self.model.network.digest

    @property
    def calibration(self) -> Calibration:
        return self.calibrated or Calibration(self.confidence)

    def probabilities(self, images: Tensor) -> Tensor:
        """The `[batch, classes]` probabilities of uint8 images."""
        return self.model.answer(send(images, self.model.device)).softmax(1).nan_to_num()

    def opinion(self, images: Tensor, labels: Tensor, seeds: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Its own class for each uint8 image, and its probability of the expected label.

        It has learnt from none of the images' `seeds`, so unlike a `LearntReferee` it does not look at them.
        """
        return opinion_from(self.probabilities(images), labels)


def opinion_from(probabilities: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest class in each row of `probabilities`, and the probability of the row's label."""
    return probabilities.argmax(1), probabilities.gather(1, send(labels, probabilities.device)[:, None])[:, 0]
