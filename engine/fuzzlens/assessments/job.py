"""An assessment as a run. After its health check, it is the worker of its audit, scorecard and survey in turn."""

import time
from contextlib import ExitStack
from typing import Self

import numpy as np

from fuzzlens.assessments import plan
from fuzzlens.assessments.settings import AssessmentSettings
from fuzzlens.assessments.store import AssessmentSetup, AssessmentStore
from fuzzlens.audits.inputs import open_training
from fuzzlens.audits.job import AuditJob
from fuzzlens.audits.reading import answers_in
from fuzzlens.audits.store import AuditStore
from fuzzlens.health.examination import examine
from fuzzlens.loading.basis import Basis
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.loading.second_models import open_referee
from fuzzlens.progress import ProgressCallback, silent
from fuzzlens.records import Fact, RunState
from fuzzlens.runs import control, pins, worker
from fuzzlens.runs.catalogue import create_run
from fuzzlens.runs.driver import commit_checked
from fuzzlens.runs.job import Job, moved_to_cpu
from fuzzlens.runs.store import Store
from fuzzlens.scorecards.store import ScorecardStore
from fuzzlens.settings.run import RunSettings
from fuzzlens.sweep.job import SweepJob

_OVER = (RunState.FINISHED, RunState.STOPPED)


class _Part:
    """A queued run that this process claims and works on, until `close`."""

    def __init__(self, store: Store, whole: Store, objects: InMemoryInputs, on_progress: ProgressCallback) -> None:
        self.store = store

        def report_progress(activity: str, share: float) -> None:
            store.mark(RunState.RUNNING, activity, share=share)
            on_progress(activity, share)

        with ExitStack() as held:
            held.enter_context(control.hold(store))
            self.job = worker.rebuild(store, report_progress, objects)
            held.callback(self.job.close)
            pins.require_unchanged(whole, self.job.basis())  # each part loads the model and the data afresh
            worker.begin(store, self.job)
            if not pins.are_taken(whole):
                pins.take(whole, self.job.basis())
            self.commit(RunState.RUNNING)
            self._held = held.pop_all()

    def commit(self, state: RunState, reason: str = "") -> None:
        commit_checked(self.store, self.job, state, reason)

    def close(self) -> None:
        self._held.close()


class AssessmentJob(Job):
    """The job of an assessment whose health check is done.

    Each part is a run of its own, so every page and command can open it. Pausing a part pauses the assessment, and
    stopping one moves on to the next.
    """

    def __init__(self, setup: AssessmentSetup, facts: list[Fact], objects: InMemoryInputs) -> None:
        self._basis = Basis()
        self._clean_logits: np.ndarray | None = None  # the health check's, which spare the parts a pass
        self._facts = facts
        self._setup = setup
        self._stages = 1 + len(setup.kinds)  # the health check is the first
        self._objects = objects
        self._seconds = 0.0
        self._part: _Part | None = None
        self._on_progress: ProgressCallback = silent

    @classmethod
    def build(cls, settings: AssessmentSettings, objects: InMemoryInputs, on_progress: ProgressCallback) -> Self:
        if settings.train_data:  # a mistake in it is then refused before the health check, and leaves no run
            open_training(settings, ModelUnderTest.open(settings, objects), settings.train_data, objects.train_data)
        # The referee is learnt later, so that the first figures do not wait for it.
        checked = examine(plan.survey_to_check(settings), objects, on_progress, may_learn=False)
        job = cls(plan.setup_from(checked.health, settings), checked.health.tested, objects)
        job._basis = checked.basis
        job._clean_logits = checked.logits
        return job

    @classmethod
    def check(cls, settings: AssessmentSettings) -> None:
        """It only opens the models and the data, since a health check reads every image."""
        survey = plan.survey_to_check(moved_to_cpu(settings))
        tested = ModelUnderTest.open(survey, InMemoryInputs())
        open_referee(survey, tested)
        if settings.train_data:
            open_training(settings, tested, settings.train_data, None)

    @classmethod
    def rebuild(cls, store: AssessmentStore, objects: InMemoryInputs, on_progress: ProgressCallback) -> Self:
        setup = store.setup()
        if setup is None:
            return cls.build(store.settings, objects, on_progress)
        job = cls(setup, store.tested(), objects)
        job.resume_from(store)
        return job

    def account(self) -> list[Fact]:
        return self._facts

    def basis(self) -> Basis:
        return self._basis

    def resume_from(self, store: AssessmentStore) -> None:
        self.steps_done = store.last_step()
        self._seconds = store.last_point()["seconds"]

    def attach(self, store: AssessmentStore, on_progress: ProgressCallback) -> None:
        self._store = store
        self._on_progress = on_progress
        self.steps_done = max(1, self.steps_done)

    @property
    def _kind_at_hand(self) -> type[Store]:
        return list(self._setup.kinds)[min(self.steps_done, self._stages - 1) - 1]

    def step(self) -> str | None:
        if self.steps_done == self._stages:
            return "All its parts are done."
        start = time.perf_counter()
        if self._part is None:
            self._begin_part()
        else:
            self._work_on(self._part)
        self._seconds += time.perf_counter() - start
        return None

    def _begin_part(self) -> None:
        self._basis = Basis()  # it is pinned, and the part loads a model of its own
        part = self._store.part(self._kind_at_hand)
        if part is None:
            part = create_run(self._settings_at_hand(), self._store.meta("owner"))
            self._store.set_part(part)
        elif control.status(part).state in _OVER:
            self.steps_done += 1
            return
        else:
            control.requeue(part)
        self._part = _Part(part, self._store, self._objects, self._on_progress)
        if self._clean_logits is None:
            return
        if isinstance(self._part.job, AuditJob):
            self._part.job.clean_logits = self._clean_logits
        elif isinstance(self._part.job, SweepJob):
            self._part.job.adopt_clean_answers(answers_in(self._clean_logits))

    def _settings_at_hand(self) -> RunSettings:
        settings = AssessmentStore(self._store.folder).settings  # afresh, as the Library may have been corrected since
        if self._kind_at_hand is AuditStore:
            return plan.audit_settings(settings, self._setup)
        if self._kind_at_hand is ScorecardStore:
            return plan.scorecard_settings(settings, self._setup)
        return plan.survey_settings(settings, self._setup)

    def _work_on(self, part: _Part) -> None:
        requested = control.requested(part.store)
        if requested == RunState.PAUSED:
            control.pause(self._store)
        elif requested == RunState.STOPPED:
            self._end_part(part, RunState.STOPPED, "")
        elif reason := part.job.step():
            self._end_part(part, RunState.FINISHED, reason)

    def _end_part(self, part: _Part, state: RunState, reason: str) -> None:
        part.commit(state, reason)
        self.close()
        self.steps_done += 1

    def commit(self, store: AssessmentStore, state: RunState, reason: str) -> None:
        if self._part:
            # A stop reaches the part through `AssessmentStore.wind_up`, as it does when nothing is at work.
            self._part.commit(RunState.RUNNING if state == RunState.RUNNING else RunState.PAUSED)
        point = {
            "step": self.steps_done,
            "steps": self._stages,
            "stage": self._setup.kinds[self._kind_at_hand],
            "seconds": self._seconds,
            "remaining": None,
        }
        store.commit(self._setup, point, state, reason)

    def close(self) -> None:
        part = self._part
        self._part = None
        if part:
            part.close()
