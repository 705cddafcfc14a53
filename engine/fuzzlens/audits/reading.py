"""The images of an audit, and the model's answers on them."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias, TypeVar

import numpy as np
import torch
from scipy.special import logsumexp
from torch import Tensor

from fuzzlens.data.image_set import Stream
from fuzzlens.models import Classifier
from fuzzlens.models.pixels import to_device

T = TypeVar("T")
Work: TypeAlias = Generator[None, None, T]
"""A piece of work that yields wherever the run may pause, and returns its result."""

_LARGEST_LOGIT = 1e4


def finished(work: Work[T]) -> T:
    """Do a piece of work without a pause."""
    try:
        while True:
            next(work)
    except StopIteration as end:
        return end.value


def read_logits(model: Classifier, images: np.ndarray | Stream, *, is_rough: bool = False) -> Work[np.ndarray]:
    """The `[N, classes]` logits of uint8 `[N, H, W, C]` images. Rough ones will do for a search."""
    batches = yield from _in_batches(model, model.rough_answer if is_rough else model.answer, images)
    return torch.cat([torch.empty(0, model.classes), *batches]).numpy()


def read_answers(model: Classifier, images: np.ndarray) -> Work[np.ndarray]:
    batches = yield from _in_batches(model, model.predict, images)
    return torch.cat([torch.empty(0, dtype=torch.int64), *batches]).numpy()


def _in_batches(model: Classifier, read: Callable[[Tensor], Tensor], images: np.ndarray | Stream) -> Work[list[Tensor]]:
    batch_size = model.answering_batch_size(images.shape[1:])
    batches = []
    for start in range(0, len(images), batch_size):
        batches.append(read(to_device(images[start : start + batch_size], model.device)).cpu())
        yield
    return batches


def answers_in(logits: np.ndarray) -> np.ndarray:
    """Each row's class. NaN or infinity is no answer, and gets a number past the last class."""
    return np.where(np.isfinite(logits).all(1), logits.argmax(1), logits.shape[1])


def log_odds(logits: np.ndarray, label: int) -> np.ndarray:
    """How far one class is ahead of all the others together, for each row."""
    bounded = np.nan_to_num(logits).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
    return bounded[:, label] - logsumexp(np.delete(bounded, label, axis=1), axis=1)


@dataclass(frozen=True)
class Audited:
    """A model, and the images that it is audited on, in a random order, with its logits on them.

    Attributes:
        rows: each one's row in the data.
        labels: None for unlabelled images.
        is_for_search: which of them may suggest a cause. The others are kept to prove it on.
    """

    model: Classifier
    images: np.ndarray | Stream
    rows: np.ndarray
    labels: np.ndarray | None
    logits: np.ndarray
    is_for_search: np.ndarray

    @cached_property
    def answers(self) -> np.ndarray:
        return answers_in(self.logits)

    @property
    def classes(self) -> np.ndarray:
        """Each image's class: its label, or for lack of one the model's answer."""
        return self.answers if self.labels is None else self.labels

    @property
    def shape(self) -> tuple[int, ...]:
        return self.images.shape[1:]

    def hosts_for(self, label: int, among: np.ndarray) -> np.ndarray:
        """The images, of those that `among` marks, that are of another class than `label` and are not taken for it."""
        return np.flatnonzero(among & (self.classes != label) & (self.answers != label))
