"""A scorecard as a run: a few images at a time go through every condition, so that all cells fill in together."""

import math
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzlens.campaign.model_under_test import InMemoryInputs
from fuzzlens.models.pixels import to_device
from fuzzlens.records import Fact, RunState
from fuzzlens.runs import control
from fuzzlens.runs.scorecards import CLEAN, Answers, ScorecardStore
from fuzzlens.scorecards.changes import at_severities, image_keys
from fuzzlens.scorecards.inputs import ScorecardInputs
from fuzzlens.scorecards.results import read_results
from fuzzlens.settings.scorecard import SEVERITIES, ScorecardSettings
from fuzzlens.text import plural

# Clean images are kept to be shown: the first that fit in so many bytes, and the first so many that each cell breaks.
KEPT_BYTES = 16 * 2**20
KEPT_FOR_EACH_CELL = 8


@dataclass
class _Group:
    """The images that are going through the conditions.

    Attributes:
        stored_images: uint8 `[N, H, W, C]` on the host.
        images: the same as `[N, C, H, W]` on the device.
        predictions: `[N, 1]` for the clean images, and then `[N, 5]` for each condition that is done.
    """

    rows: np.ndarray
    stored_images: np.ndarray
    images: Tensor
    keys: np.ndarray
    predictions: list[Tensor] = field(default_factory=list)


class ScorecardJob:
    """The job of a scorecard.

    A step puts one group of images through one condition, so even a slow model obeys a pause at once. A group counts
    only when it has been through all of them, so every cell always rests on the same images.
    """

    commit_seconds = 1.0

    def __init__(self, settings: ScorecardSettings, supplied: InMemoryInputs | None = None) -> None:
        self.settings = settings
        self._inputs = ScorecardInputs.open(settings, supplied or InMemoryInputs())
        self.setup = self._inputs.setup
        self._model = self._inputs.tested.model
        self._data = self._inputs.tested.data
        self.steps_done = 0  # images that have all their answers
        self._seconds = 0.0
        self._group: _Group | None = None
        self._broken_by_column = np.zeros(self.setup.columns, np.int64)
        self._new_answers: list[Answers] = []
        self._new_clean_images: dict[int, np.ndarray] = {}

    @property
    def facts(self) -> list[Fact]:
        return self._inputs.facts(self.settings)

    def resume_from(self, store: ScorecardStore) -> None:
        """Take up the run where its last commit left it. Raises if its model or its data has changed since."""
        results = read_results(store)
        if results is None:
            return
        control.require_unchanged(store, results.setup.hashes, self.setup.hashes)
        self.setup = results.setup
        self.steps_done = results.images
        self._seconds = store.last_point()["seconds"]
        self._broken_by_column[:] = [results.broken(column) for column in range(self.setup.columns)]

    def step(self) -> str | None:
        if self.steps_done == self.setup.images:
            conditions = plural(len(self.setup.conditions), "condition")
            return f"It measured {plural(self.steps_done, 'image')} under {conditions}."
        start = time.perf_counter()
        if self._group is None:
            self._group = self._begin_group()
        group = self._group
        conditions_done = len(group.predictions) - 1
        condition = self.setup.conditions[conditions_done]
        changed = at_severities(group.images, group.keys, condition.name, SEVERITIES, self.setup.fill)
        group.predictions.append(self._predict(changed).view(-1, len(SEVERITIES)))
        if conditions_done + 1 == len(self.setup.conditions):
            self._finish_group(group)
            self._group = None
        self._seconds += time.perf_counter() - start
        return None

    def _begin_group(self) -> _Group:
        # Groups double in size from one image, which gives a rough table soon, until their copies fill a batch.
        largest = max(1, self.setup.batch_size // len(SEVERITIES))
        size = min(largest, max(1, self.steps_done))
        rows = self._inputs.rows[self.steps_done : self.steps_done + size]
        stored_images = self._data.images[rows]
        images = to_device(stored_images, self._model.device)
        group = _Group(rows, stored_images, images, image_keys(self.settings.random_seed, rows.tolist()))
        group.predictions.append(self._predict(images).view(-1, 1))
        return group

    def _predict(self, images: Tensor) -> Tensor:
        """The class of each image, left on the device."""
        logits = torch.cat([self._model.answer(batch) for batch in images.split(self.setup.batch_size)])
        is_finite = logits.isfinite().all(dim=1)
        return torch.where(is_finite, logits.argmax(dim=1), self.setup.no_answer)

    def _finish_group(self, group: _Group) -> None:
        predictions = torch.cat(group.predictions, dim=1).cpu().numpy().astype(np.int32)
        if self._data.labels is None:
            labels = predictions[:, CLEAN].copy()
        else:
            labels = self._data.labels[group.rows].astype(np.int32)
        answers = Answers(group.rows, labels, predictions)
        self._keep_clean_images(group, answers)
        self._new_answers.append(answers)
        self.steps_done += len(group.rows)

    def _keep_clean_images(self, group: _Group, answers: Answers) -> None:
        is_broken = answers.are_broken(self.setup.no_answer)
        broken_so_far = self._broken_by_column + is_broken.cumsum(axis=0)
        self._broken_by_column = broken_so_far[-1]
        is_example = (is_broken & (broken_so_far <= KEPT_FOR_EACH_CELL)).any(axis=1)
        positions = self.steps_done + np.arange(len(group.rows))
        is_early = positions < KEPT_BYTES / math.prod(self.setup.image_shape)
        for index in np.flatnonzero(is_example | is_early):
            self._new_clean_images[int(group.rows[index])] = group.stored_images[index]

    def commit(self, store: ScorecardStore, state: RunState, reason: str) -> None:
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

    def close(self) -> None:
        """It starts nothing outside this process."""
