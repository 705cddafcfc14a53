"""Showing a model the held-out images: clean, under what was trained on, and under every other condition."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fuzzlens.data import ImageSet
from fuzzlens.models import Classifier
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.repair.causes import fill_of
from fuzzlens.repair.inputs import RepairInputs
from fuzzlens.repair.remedy import Remedy
from fuzzlens.repair.results import HELD_OUT, Row
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.settings.conditions import CONDITIONS, GRADED_WARPS, graded_mutator
from fuzzlens.sweep.changes import at_severities, image_keys

_SEED_OFFSET = 2**32  # beyond any scorecard's random seed, so that the noise is not the one that chose the conditions


@dataclass(frozen=True)
class _Batch:
    """Some held-out images, from position `start`, in the row that has the number `row`."""

    row: int
    start: int
    stop: int


class HeldOutTrials:
    """The inputs on which every model of a repair is judged, a batch at a time.

    All models get the same inputs, except that an attack follows the gradient of the model that it is shown to.

    Attributes:
        rows: the clean images first, then what was trained on, and then the other conditions.
    """

    def __init__(self, held_out: ImageSet, inputs: RepairInputs, settings: RepairSettings, batch_size: int) -> None:
        causes = inputs.causes
        self.held_out = held_out
        self._findings = inputs.findings.held_out if inputs.findings else None
        self._settings = settings
        self._fill = fill_of(inputs.sources[0])
        self._shortcuts = inputs.shortcuts
        self._remedies = {
            cause.name: Remedy(cause.spelling) for cause in causes if cause.spelling and not cause.is_graded
        }
        changed_images = min(settings.images, len(held_out))
        trained = [Row(cause.name, cause.title, "trained", changed_images) for cause in causes]
        if self._findings:
            trained = [Row(HELD_OUT, "Held-out findings", "trained", len(self._findings))]
        other_names = [name for name in (*CONDITIONS, *GRADED_WARPS) if name not in [row.name for row in trained]]
        untrained = [Row(name, graded_mutator(name).title, "untrained", changed_images) for name in other_names]
        self.rows = [Row("clean", "Clean images", "clean", len(held_out)), *trained, *untrained]
        self._most_images = max(row.images for row in self.rows)
        # Each batch of images goes through all its rows in turn, so that its files are read once.
        self._batches = [
            _Batch(number, start, min(start + batch_size, row.images))
            for start in range(0, self._most_images, batch_size)
            for number, row in enumerate(self.rows)
            if start < row.images
        ]
        self._batch_size = batch_size
        self._loaded_start = -math.inf
        self._loaded = torch.empty(0)

    @property
    def steps(self) -> int:
        """How many steps one model takes."""
        return len(self._batches)

    def blank_answers(self) -> np.ndarray:
        """The int32 `[images, rows]` array that `step` fills in. A row's own images come first."""
        return np.full((self._most_images, len(self.rows)), -1, np.int32)

    def labels(self) -> np.ndarray:
        """The right answers, laid out in the same way."""
        labels = self.blank_answers()
        for number, row in enumerate(self.rows):
            source = self._findings if self._findings and row.group == "trained" else self.held_out
            assert source.labels is not None
            labels[: row.images, number] = source.labels[: row.images]
        return labels

    def step(self, number: int, model: Classifier, answers: np.ndarray) -> None:
        """Show the model one batch, and note its answers."""
        batch = self._batches[number]
        answers[batch.start : batch.stop, batch.row] = model.predict(self._inputs(batch, model)).cpu().numpy()

    def _inputs(self, batch: _Batch, model: Classifier) -> Tensor:
        row = self.rows[batch.row]
        if self._findings and row.group == "trained":
            return to_device(self._findings.images[batch.start : batch.stop], model.device)
        if self._loaded_start != batch.start:
            self._loaded = to_device(self.held_out.images[batch.start : batch.start + self._batch_size], model.device)
            self._loaded_start = batch.start
        images = self._loaded[: batch.stop - batch.start]
        random_seed = self._settings.random_seed + _SEED_OFFSET
        if row.group == "clean":
            return images
        rng = np.random.default_rng([random_seed, batch.row, batch.start])
        if self._shortcuts and row.group == "trained":
            return to_device(self._shortcuts.changed(row.name, to_host(images), rng), model.device)
        if row.name not in self._remedies:
            keys = image_keys(random_seed, range(batch.start, batch.stop))
            return at_severities(images, keys, row.name, [self._settings.severity], self._fill)
        assert self.held_out.labels is not None
        labels = torch.tensor(self.held_out.labels[batch.start : batch.stop], device=model.device)
        return self._remedies[row.name].draw_hardest(model.logits, images, labels, 1, rng)
