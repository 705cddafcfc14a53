"""A scorecard as a run."""

from dataclasses import asdict
from typing import Any

import numpy as np
from torch import Tensor

from fuzzlens.campaign.model_under_test import InMemoryInputs
from fuzzlens.models import Classifier
from fuzzlens.models.pixels import to_device
from fuzzlens.records import Fact, RunState
from fuzzlens.runs.scorecards import CLEAN, Answers, AnswerStore, ScorecardSetup
from fuzzlens.scorecards.attacking import WorstCaseSearch
from fuzzlens.scorecards.changes import at_severities, image_keys
from fuzzlens.scorecards.inputs import ScorecardInputs
from fuzzlens.scorecards.sweep import Group, Sweep, predict
from fuzzlens.scorecards.worst_case import AttackLog
from fuzzlens.settings.scorecard import SEVERITIES, ScorecardSettings


class _Images:
    """A group of images, uint8 `[N, H, W, C]`, before one model."""

    def __init__(self, clean_images: np.ndarray, keys: np.ndarray, model: Classifier, setup: ScorecardSetup) -> None:
        self.clean_images = clean_images
        self._images = to_device(clean_images, model.device)
        self._keys = keys
        self._model = model
        self._setup = setup

    def answer_clean(self) -> Tensor:
        return predict(self._model, self._images, self._setup.batch_size).view(-1, 1)

    def answer_under(self, condition: str) -> Tensor:
        changed = at_severities(self._images, self._keys, condition, SEVERITIES, self._setup.fill)
        return predict(self._model, changed, self._setup.batch_size).view(-1, len(SEVERITIES))


class ScorecardJob(Sweep):
    """The job of a scorecard: the conditions, and then the worst case if it was asked for."""

    def __init__(self, settings: ScorecardSettings, supplied: InMemoryInputs | None = None) -> None:
        self.settings = settings
        self._inputs = ScorecardInputs.open(settings, supplied or InMemoryInputs())
        self._data = self._inputs.tested.data
        super().__init__(self._inputs.setup, self._inputs.rows)
        self._worst_case: WorstCaseSearch | None = None
        if settings.worst_case:
            tested = self._inputs.tested
            self._worst_case = WorstCaseSearch(settings, tested.model, tested.data, self._rows, tested.batch_size)

    @property
    def _attacking(self) -> WorstCaseSearch | None:
        """The search for the worst case, while it is what the job is doing."""
        search = self._worst_case
        if search and self.steps_done == self.setup.images and search.log.done < search.log.images:
            return search
        return None

    def step(self) -> str | None:
        if search := self._attacking:
            search.step()
            return None
        return super().step()

    def commit(self, store: AnswerStore, state: RunState, reason: str) -> None:
        if self._worst_case:
            store.set_meta(worst_case=asdict(self._worst_case.log))  # first, so that a finished run has all of it
        super().commit(store, state, reason)

    def resume_from(self, store: Any) -> None:
        super().resume_from(store)
        stored_log = store.meta("worst_case")
        if self._worst_case and stored_log:
            self._worst_case.log = AttackLog(**stored_log)
            self._seconds = max(0.0, self._seconds - self._worst_case.log.seconds)

    def _progress(self) -> dict[str, Any]:
        point = super()._progress()
        if self._worst_case:
            point["seconds"] += self._worst_case.log.seconds
        if search := self._attacking:
            point["stage"] = "Attacking"
            point["within_stage"] = [search.log.done, search.log.images]
            point["remaining"] = search.log.remaining_seconds
        return point

    @property
    def facts(self) -> list[Fact]:
        return self._inputs.facts(self.settings)

    def _open_group(self, rows: np.ndarray) -> Group:
        keys = image_keys(self.settings.random_seed, rows.tolist())
        return _Images(self._data.images[rows], keys, self._inputs.tested.model, self.setup)

    def _labels(self, rows: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        if self._data.labels is None:
            return predictions[:, CLEAN]
        return self._data.labels[rows]

    def _are_examples(self, answers: Answers) -> np.ndarray:
        return answers.are_broken(self.setup.no_answer)
