"""Showing a model the held-out images: clean, under what was trained on, and under every other condition."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fuzzlens.data import ImageSet
from fuzzlens.models import Classifier
from fuzzlens.models.pixels import to_device
from fuzzlens.repair.causes import Cause
from fuzzlens.repair.remedy import Remedy
from fuzzlens.repair.report import Row
from fuzzlens.scorecards.changes import at_severities, image_keys
from fuzzlens.settings.conditions import CONDITIONS, GRADED_WARPS, graded_mutator
from fuzzlens.settings.repair import RepairSettings

NO_ANSWER = -1  # where a model gave NaN or infinity
_SEED_OFFSET = 2**32  # beyond any scorecard's random seed, so that the noise is not the one that chose the conditions


@dataclass(frozen=True)
class _Batch:
    """Some held-out images, from position `start`, in the row that has the number `row`."""

    row: int
    start: int
    stop: int


class Judge:
    """The inputs on which every model of a repair is judged, a batch at a time.

    All models get the same inputs, except that an attack follows the gradient of the model that it is shown to.

    Attributes:
        rows: the clean images first, then the causes that were trained on, and then the other conditions.
    """

    def __init__(
        self, held_out: ImageSet, causes: Sequence[Cause], settings: RepairSettings, fill: str, batch_size: int
    ) -> None:
        self.held_out = held_out
        self._settings = settings
        self._fill = fill
        self._remedies = {cause.name: Remedy(cause.spelling) for cause in causes if not cause.is_graded}
        changed_images = min(settings.images, len(held_out))
        trained = [Row(cause.name, cause.title, "trained", changed_images) for cause in causes]
        other_names = [name for name in (*CONDITIONS, *GRADED_WARPS) if name not in [row.name for row in trained]]
        untrained = [Row(name, graded_mutator(name).title, "untrained", changed_images) for name in other_names]
        self.rows = [Row("clean", "Clean images", "clean", len(held_out)), *trained, *untrained]
        # Each batch of images goes through all its rows in turn, so that its files are read once.
        self._batches = [
            _Batch(number, start, min(start + batch_size, row.images))
            for start in range(0, len(held_out), batch_size)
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
        """The int32 `[images, rows]` array that `step` fills in. Only the clean row need use every image."""
        return np.full((len(self.held_out), len(self.rows)), NO_ANSWER, np.int32)

    def step(self, number: int, model: Classifier, answers: np.ndarray) -> None:
        """Show the model one batch, and note its answers."""
        batch = self._batches[number]
        logits = model.answer(self._inputs(batch, model))
        predictions = torch.where(logits.isfinite().all(dim=1), logits.argmax(dim=1), NO_ANSWER)
        answers[batch.start : batch.stop, batch.row] = predictions.cpu().numpy()

    def _inputs(self, batch: _Batch, model: Classifier) -> Tensor:
        if self._loaded_start != batch.start:
            self._loaded = to_device(self.held_out.images[batch.start : batch.start + self._batch_size], model.device)
            self._loaded_start = batch.start
        images = self._loaded[: batch.stop - batch.start]
        row = self.rows[batch.row]
        random_seed = self._settings.random_seed + _SEED_OFFSET
        if row.group == "clean":
            return images
        if row.name not in self._remedies:
            keys = image_keys(random_seed, range(batch.start, batch.stop))
            return at_severities(images, keys, row.name, [self._settings.severity], self._fill)
        assert self.held_out.labels is not None
        labels = torch.tensor(self.held_out.labels[batch.start : batch.stop], device=model.device)
        rng = np.random.default_rng([random_seed, batch.row, batch.start])
        return self._remedies[row.name].draw_hardest(model.logits, images, labels, 1, rng)
