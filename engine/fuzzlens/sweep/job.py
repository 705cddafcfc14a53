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
from fuzzlens.sweep.inputs import SweepSample
from fuzzlens.sweep.settings import SEVERITIES
from fuzzlens.sweep.store import Answers, SweepSetup, SweepStore, SweptCondition
from fuzzlens.text import plural

# Clean images are kept to be shown: the first that fit in so many bytes, and the first so many examples of each cell.
KEPT_BYTES = 16 * 2**20
KEPT_FOR_EACH_CELL = 8
CLEAN_STEP_SECONDS = 0.3
_STEP_SECONDS = 0.5
_LARGE_GROUP = 8  # images
_RECHECKED = 32  # images


class ImageGroup(Protocol):
    """Some images that are ready to be shown to the model. Its answers stay on the device."""

    @property
    def clean_images(self) -> Any:
        """For each image, the uint8 `[H, W, C]` array from which its changed copies are made."""

    def answer_clean(self) -> Tensor:
        """The classes of the unchanged images, `[N, 1, ...]`."""

    def answer_under(self, condition: SweptCondition) -> Tensor:
        """The classes at each of a condition's severities, `[N, severities, ...]`."""


@dataclass
class _UnderWay:
    """A group that is going through the conditions, with its answers for the clean images and each condition so far."""

    rows: np.ndarray
    group: ImageGroup
    predictions: list[Tensor]


class SweepJob(Job):
    """The job of a scorecard or a diff.

    It first reads all the clean images, a few batches a step. Then a step puts one group of images through one
    condition, so even a slow model obeys a pause at once. A group counts only when it has been through all of them, so
    the cells fill at the same pace.
    """

    def __init__(self, setup: SweepSetup, sample: SweepSample) -> None:
        self.setup = setup
        self.steps_done = 0  # images that have all their answers
        self._rows = sample.rows
        self._clean_rows = sample.clean_rows
        self._clean_done = 0
        self._clean_examples = 0
        self._new_clean_answers: list[Answers] = []
        self._seconds = 0.0
        self._clean_seconds = 0.0  # the part of those that went on the clean images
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
        point = store.last_point()
        self._clean_done = point.get("clean_step", 0)
        if not images and not self._clean_done:
            return
        self.setup = store.setup()
        if not pins.are_taken(store):
            self._require_same_answers(store, Answers.joined(list(islice(store.answers(images), _RECHECKED))))
        self.steps_done = images
        self._seconds = point["seconds"]
        self._clean_seconds = point.get("clean_seconds", 0.0)
        self._clean_examples = len(store.kept_rows())
        self._examples_so_far = sum(self._are_examples(answers).sum(axis=0) for answers in store.answers(images))

    def adopt_clean_answers(self, predictions: np.ndarray) -> None:
        """Take one model's class for each of the clean images, in their order, from whoever has just read them."""
        if self._clean_done == 0 and len(predictions) == self.setup.clean_images:
            self._new_clean_answers.append(self._as_answers(self._clean_rows, [torch.as_tensor(predictions)[:, None]]))
            self._clean_done = len(predictions)

    def _require_same_answers(self, store: SweepStore, stored: Answers) -> None:
        """A run of format 3 or older has only its results by which to tell that a model's code was edited."""
        now = self._open_group(stored.rows[:_RECHECKED]).answer_clean().cpu().numpy()
        if not np.array_equal(now, stored.predictions[:_RECHECKED, :1]):
            raise control.changed(store, "model")

    def step(self) -> str | None:
        if self.steps_done == self.setup.images:
            conditions = plural(len(self.setup.conditions), "condition")
            how = f"under {conditions}" if self.setup.conditions else "unchanged"
            return f"It measured {plural(self.steps_done, 'image')} {how}."
        start = time.perf_counter()
        if self._clean_done < self.setup.clean_images:
            self._new_clean_answers.append(self._read_clean(self._clean_rows[self._clean_done :]))
            self._clean_done += len(self._new_clean_answers[-1])
            self._clean_seconds += time.perf_counter() - start
        elif self.setup.conditions:
            self._take_next_condition()
        else:
            self._new_answers.append(self._read_clean(self._rows[self.steps_done :]))
            self.steps_done += len(self._new_answers[-1])
        self._seconds += time.perf_counter() - start
        return None

    @property
    def _most_kept(self) -> float:
        return KEPT_BYTES / math.prod(self.setup.image_shape)

    def _read_clean(self, rows_left: np.ndarray) -> Answers:
        """The answers for as many batches of them as take a moment."""
        deadline = time.perf_counter() + CLEAN_STEP_SECONDS
        parts = []
        for start in range(0, len(rows_left), self.setup.batch_size):
            parts.append(self._read_clean_batch(rows_left[start : start + self.setup.batch_size]))
            if time.perf_counter() > deadline:
                break
        return Answers.joined(parts)

    def _read_clean_batch(self, rows: np.ndarray) -> Answers:
        group = self._open_group(rows)
        answers = self._as_answers(rows, [group.answer_clean()])
        for index in np.flatnonzero(self._are_examples(answers).any(axis=1)):
            if self._clean_examples < max(self._most_kept, 2 * KEPT_FOR_EACH_CELL):
                self._new_clean_images[int(rows[index])] = group.clean_images[index]
                self._clean_examples += 1
        return answers

    def _as_answers(self, rows: np.ndarray, columns: list[Tensor]) -> Answers:
        predictions = torch.cat(columns, dim=1).cpu().numpy().astype(np.int32)
        return Answers(rows, self._labels(rows, predictions).astype(np.int32), predictions)

    def _take_next_condition(self) -> None:
        if self._under_way is None:
            self._under_way = self._begin_group()
        under_way = self._under_way
        conditions_done = len(under_way.predictions) - 1
        predictions = self._answer_under(under_way.group, self.setup.conditions[conditions_done])
        under_way.predictions.append(predictions.expand(-1, len(SEVERITIES), *predictions.shape[2:]))
        if conditions_done + 1 == len(self.setup.conditions):
            self._finish_group(under_way.group, self._as_answers(under_way.rows, under_way.predictions))
            self._under_way = None

    def _answer_under(self, group: ImageGroup, condition: SweptCondition) -> Tensor:
        return group.answer_under(condition)

    @property
    def _images_in_a_moment(self) -> int:
        """How many images can go through one condition in a step that does not hold up a pause."""
        images_through_one = self.steps_done * len(self.setup.conditions)
        return int(_STEP_SECONDS * images_through_one / max(self._seconds - self._clean_seconds, 1e-6))

    def _group_size(self) -> int:
        # Groups double in size from one image, which gives a rough table soon, until their copies fill a batch.
        # Of large images, a quick model takes a few more, so that their close calls fill a batch too.
        largest = max(self.setup.batch_size // len(SEVERITIES), min(_LARGE_GROUP, self._images_in_a_moment))
        return max(1, min(largest, self.steps_done))

    def _begin_group(self) -> _UnderWay:
        rows = self._rows[self.steps_done : self.steps_done + self._group_size()]
        group = self._open_group(rows)
        return _UnderWay(rows, group, [group.answer_clean()])

    def _finish_group(self, group: ImageGroup, answers: Answers) -> None:
        self._keep_clean_images(group, answers)
        self._new_answers.append(answers)
        self.steps_done += len(answers.rows)

    def _keep_clean_images(self, group: ImageGroup, answers: Answers) -> None:
        is_example = self._are_examples(answers)
        examples_so_far = self._examples_so_far + is_example.cumsum(axis=0)
        self._examples_so_far = examples_so_far[-1]
        is_needed = (is_example & (examples_so_far <= KEPT_FOR_EACH_CELL)).any(axis=1)
        positions = self.steps_done + np.arange(len(answers.rows))
        is_early = positions < self._most_kept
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
            clean_answers=self._new_clean_answers,
        )
        self._new_clean_answers = []
        self._new_answers = []
        self._new_clean_images = {}

    def _progress(self) -> dict[str, Any]:
        point = {
            "step": self.steps_done,
            "steps": self.setup.images,
            "stage": "Measuring",
            "seconds": self._seconds,
            "remaining": _time_left(self._seconds - self._clean_seconds, self.steps_done, self.setup.images),
            "clean_step": self._clean_done,
            "clean_seconds": self._clean_seconds,
        }
        if self._clean_done < self.setup.clean_images:
            point["stage"] = "Reading the clean images"
            point["within_stage"] = [self._clean_done, self.setup.clean_images]
            point["remaining"] = _time_left(self._clean_seconds, self._clean_done, self.setup.clean_images)
        return point


def _time_left(seconds: float, done: int, images: int) -> float | None:
    return seconds / done * (images - done) if done else None
