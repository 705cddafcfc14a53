"""Putting a few images at a time through every condition, so that all cells of a scorecard or a diff fill together."""

import math
import time
from abc import abstractmethod
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from fuzzlens.records import RunState
from fuzzlens.runs import control, pins
from fuzzlens.runs.job import Job
from fuzzlens.sweep.settings import SEVERITIES
from fuzzlens.sweep.store import Answers, SweepSetup, SweepStore
from fuzzlens.text import plural

# Clean images are kept to be shown: the first that fit in so many bytes, and the first so many examples of each cell.
KEPT_BYTES = 16 * 2**20
KEPT_FOR_EACH_CELL = 8
_RECHECKED = 32  # images


class ImageGroup(Protocol):
    """Some images that are ready to be shown to the model. Its answers stay on the device."""

    @property
    def clean_images(self) -> Any:
        """For each image, the uint8 `[H, W, C]` array from which its changed copies are made."""

    def answer_clean(self) -> Tensor:
        """The classes of the unchanged images, `[N, 1, ...]`."""

    def answer_under(self, condition: str) -> Tensor:
        """The classes at each severity of a condition, `[N, 5, ...]`."""


@dataclass
class _UnderWay:
    """A group that is going through the conditions, with its answers for the clean images and each condition so far."""

    rows: np.ndarray
    group: ImageGroup
    predictions: list[Tensor]


class SweepJob(Job):
    """The job of a scorecard or a diff. `rows` are those of the images to measure, in order.

    A step puts one group of images through one condition, so even a slow model obeys a pause at once. A group counts
    only when it has been through all of them, so every cell always rests on the same images.
    """

    def __init__(self, setup: SweepSetup, rows: np.ndarray) -> None:
        self.setup = setup
        self.steps_done = 0  # images that have all their answers
        self._rows = rows
        self._seconds = 0.0
        self._under_way: _UnderWay | None = None
        self._examples_so_far: np.ndarray | int = 0
        self._new_answers: list[Answers] = []
        self._new_clean_images: dict[int, np.ndarray] = {}

    @abstractmethod
    def _open_group(self, rows: np.ndarray) -> ImageGroup: ...

    @abstractmethod
    def _labels(self, rows: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """The class of each image: its label, or else an answer that stands in for one."""

    @abstractmethod
    def _are_examples(self, answers: Answers) -> np.ndarray:
        """Bool `[N, kinds]`: for each kind of example that a page shows, such as a cell's failures, which are one."""

    def resume_from(self, store: Any) -> None:
        """Take up the run where its last commit left it."""
        images = store.last_step()
        if not images:
            return
        self.setup = store.setup()
        if not pins.are_taken(store):
            self._require_same_answers(store, Answers.joined(list(islice(store.answers(images), _RECHECKED))))
        self.steps_done = images
        self._seconds = store.last_point()["seconds"]
        self._examples_so_far = sum(self._are_examples(answers).sum(axis=0) for answers in store.answers(images))

    def _require_same_answers(self, store: SweepStore, stored: Answers) -> None:
        """A run of format 3 or older has only its results by which to tell that a model's code was edited."""
        now = self._open_group(stored.rows[:_RECHECKED]).answer_clean().cpu().numpy()
        if not np.array_equal(now, stored.predictions[:_RECHECKED, :1]):
            raise control.changed(store, "model")

    def step(self) -> str | None:
        if self.steps_done == self.setup.images:
            conditions = plural(len(self.setup.conditions), "condition")
            return f"It measured {plural(self.steps_done, 'image')} under {conditions}."
        start = time.perf_counter()
        if self._under_way is None:
            self._under_way = self._begin_group()
        under_way = self._under_way
        conditions_done = len(under_way.predictions) - 1
        under_way.predictions.append(under_way.group.answer_under(self.setup.conditions[conditions_done].name))
        if conditions_done + 1 == len(self.setup.conditions):
            self._finish_group(under_way)
            self._under_way = None
        self._seconds += time.perf_counter() - start
        return None

    def _begin_group(self) -> _UnderWay:
        # Groups double in size from one image, which gives a rough table soon, until their copies fill a batch.
        largest = max(1, self.setup.batch_size // len(SEVERITIES))
        size = min(largest, max(1, self.steps_done))
        rows = self._rows[self.steps_done : self.steps_done + size]
        group = self._open_group(rows)
        return _UnderWay(rows, group, [group.answer_clean()])

    def _finish_group(self, under_way: _UnderWay) -> None:
        predictions = torch.cat(under_way.predictions, dim=1).cpu().numpy().astype(np.int32)
        labels = self._labels(under_way.rows, predictions).astype(np.int32)
        answers = Answers(under_way.rows, labels, predictions)
        self._keep_clean_images(under_way.group, answers)
        self._new_answers.append(answers)
        self.steps_done += len(answers.rows)

    def _keep_clean_images(self, group: ImageGroup, answers: Answers) -> None:
        is_example = self._are_examples(answers)
        examples_so_far = self._examples_so_far + is_example.cumsum(axis=0)
        self._examples_so_far = examples_so_far[-1]
        is_needed = (is_example & (examples_so_far <= KEPT_FOR_EACH_CELL)).any(axis=1)
        positions = self.steps_done + np.arange(len(answers.rows))
        is_early = positions < KEPT_BYTES / math.prod(self.setup.image_shape)
        for index in np.flatnonzero(is_needed | is_early):
            self._new_clean_images[int(answers.rows[index])] = group.clean_images[index]

    def uncommitted_answers(self) -> Answers:
        return Answers.joined(self._new_answers)

    def commit(self, store: SweepStore, state: RunState, reason: str) -> None:
        store.commit(
            setup=self.setup,
            point=self._progress(),
            answers=self._new_answers,
            clean_images=self._new_clean_images,
            state=state,
            reason=reason,
        )
        self._new_answers = []
        self._new_clean_images = {}

    def _progress(self) -> dict[str, Any]:
        remaining = None
        if self.steps_done:
            remaining = self._seconds / self.steps_done * (self.setup.images - self.steps_done)
        return {
            "step": self.steps_done,
            "steps": self.setup.images,
            "stage": "Measuring",
            "seconds": self._seconds,
            "remaining": remaining,
        }
