"""A scorecard as a run."""

from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from fuzzlens.data import labels
from fuzzlens.data.class_names import are_same_classes
from fuzzlens.loading import trained_on
from fuzzlens.loading.basis import Basis
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models import Classifier
from fuzzlens.models.pixels import to_device
from fuzzlens.progress import ProgressCallback
from fuzzlens.records import Fact, RunState
from fuzzlens.scorecards.attacking import WorstCaseSearch
from fuzzlens.scorecards.focus import Focus
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.scorecards.worst_case import AttackLog
from fuzzlens.sweep.changes import at_severities, image_keys
from fuzzlens.sweep.inputs import condition_hashes, describe_condition, draw_sample, package_versions, sample_facts
from fuzzlens.sweep.job import ImageGroup, SweepJob
from fuzzlens.sweep.store import CLEAN, NOT_ASKED, Answers, SweepSetup, SweepStore, SweptCondition
from fuzzlens.text import distinct

NO_LABELS = (
    "The images have no labels, so this scorecard gives no accuracy. It shows how often the model's answer differs "
    "from its answer for the clean image."
)
_IMAGENET_CLASSES = 1000


class _Images:
    """A group of images, uint8 `[N, H, W, C]`, before one model."""

    def __init__(self, clean_images: np.ndarray, keys: np.ndarray, model: Classifier, setup: SweepSetup) -> None:
        self.clean_images = clean_images
        self._images = to_device(clean_images, model.device)
        self._keys = keys
        self._model = model
        self._setup = setup

    def answer_clean(self) -> Tensor:
        return self._model.predict(self._images, self._setup.batch_size).view(-1, 1)

    def answer_under(self, condition: SweptCondition) -> Tensor:
        setup = self._setup
        changed = at_severities(
            self._images, self._keys, condition.name, condition.severities, setup.fill, setup.tables
        )
        return self._model.predict(changed, self._setup.batch_size).view(-1, len(condition.severities))


class ScorecardJob(SweepJob):
    """The job of a scorecard: the conditions, and then the worst case if it was asked for."""

    def __init__(self, settings: ScorecardSettings, tested: ModelUnderTest) -> None:
        self.settings = settings
        self._tested = tested
        self._data = data = tested.data
        sample = draw_sample(settings, data, tested.held_out_rows, reads_clean=data.labels is not None)
        setup = SweepSetup(
            device=tested.model.device.type,
            batch_size=settings.batch_size or tested.model.answering_batch_size(data.shape),
            image_shape=data.shape,
            classes=tested.model.classes,
            class_names=distinct(data.class_names),
            is_labelled=data.labels is not None,
            is_imagenet=_are_imagenet_classes(data.class_names),
            conditions=[describe_condition(name, data.shape) for name in settings.conditions],
            **sample.of_setup,
            hashes={**tested.basis.hashes, **condition_hashes(settings, data)},
            versions=package_versions(),
        )
        super().__init__(setup, sample)
        self._focus = Focus(setup) if settings.focus else None
        self._worst_case: WorstCaseSearch | None = None
        if settings.worst_case:
            self._worst_case = WorstCaseSearch(settings, tested.model, data, sample.rows, tested.batch_size)

    @classmethod
    def build(cls, settings: ScorecardSettings, objects: InMemoryInputs, on_progress: ProgressCallback) -> Self:
        return cls(settings, ModelUnderTest.open(settings, objects))

    def account(self) -> list[Fact]:
        facts = [fact for fact in self._tested.facts if fact.text != labels.NO_LABELS]
        if not self.setup.is_labelled:
            facts.append(Fact("Labels", NO_LABELS, doubtful=True))
        available = len(self._tested.held_out_rows)
        facts += trained_on.facts(left_out=len(self._data) - available)
        return facts + sample_facts(self.settings, self.setup, available)

    def basis(self) -> Basis:
        return replace(self._tested.basis, hashes=self.setup.hashes)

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

    def commit(self, store: SweepStore, state: RunState, reason: str) -> None:
        if self._worst_case:
            store.set_meta(worst_case=asdict(self._worst_case.log))  # first, so that a finished run has all of it
        super().commit(store, state, reason)

    def resume_from(self, store: Any) -> None:
        super().resume_from(store)
        if self._focus:
            for answers in store.answers(self.steps_done):
                self._focus.count(answers)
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

    def _group_size(self) -> int:
        size = super()._group_size()
        return min(size, self._focus.images_before_a_look) if self._focus else size

    def _answer_under(self, group: ImageGroup, condition: SweptCondition) -> Tensor:
        if self._focus and condition.name in self._focus.set_aside:
            return torch.full((len(group.clean_images), 1), NOT_ASKED, device=self._tested.model.device)
        return super()._answer_under(group, condition)

    def _finish_group(self, group: ImageGroup, answers: Answers) -> None:
        super()._finish_group(group, answers)
        if self._focus:
            self._focus.count(answers)

    def _open_group(self, rows: np.ndarray) -> ImageGroup:
        keys = image_keys(self.settings.random_seed, rows.tolist())
        return _Images(self._data.images[rows], keys, self._tested.model, self.setup)

    def _labels(self, rows: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        if self._data.labels is None:
            return predictions[:, CLEAN]
        return self._data.labels[rows]

    def _are_examples(self, answers: Answers) -> np.ndarray:
        return answers.are_broken(self.setup.no_answer)


def _are_imagenet_classes(names: tuple[str, ...]) -> bool:
    if len(names) != _IMAGENET_CLASSES:
        return False
    imagenet = labels.Classes(_IMAGENET_CLASSES, labels.imagenet_names()).titles
    return are_same_classes(names, imagenet)
