"""An assessment as a run. After its health check, it is the worker of its scorecard, and then of its survey."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TypeAlias

from fuzzlens.assessments import plan
from fuzzlens.campaign.model_under_test import ProgressCallback, silent
from fuzzlens.records import Fact, RunState
from fuzzlens.runs import AssessmentStore, CampaignStore, ScorecardStore, Store, control, create_run
from fuzzlens.runs.assessments import AssessmentSetup
from fuzzlens.runs.driver import Job
from fuzzlens.settings.base import RunSettings

Rebuild: TypeAlias = Callable[[Store, ProgressCallback], Job]

_PARTS: dict[type[Store], str] = {ScorecardStore: "Scorecard", CampaignStore: "Survey"}
_STAGES = 1 + len(_PARTS)  # the health check is the first
_OVER = (RunState.FINISHED, RunState.STOPPED)


class _Part:
    """A queued run that this process claims and works on, until `close`."""

    def __init__(self, store: Store, rebuild: Rebuild, on_progress: ProgressCallback) -> None:
        self.store = store

        def report_progress(activity: str, share: float) -> None:
            store.mark(RunState.RUNNING, activity, share=share)
            on_progress(activity, share)

        with ExitStack() as held:
            held.enter_context(control.hold(store))
            self.job = rebuild(store, report_progress)
            held.callback(self.job.close)
            if self.job.steps_done == 0:
                store.set_tested(getattr(self.job, "facts", []))
            self.commit(RunState.RUNNING)
            self._held = held.pop_all()

    def commit(self, state: RunState, reason: str = "") -> None:
        self.job.commit(self.store, state, reason)

    def close(self) -> None:
        self._held.close()


class AssessmentJob:
    """The job of an assessment whose health check is done.

    Each part is a run of its own, so every page and command can open it. Pausing a part pauses the assessment, and
    stopping one moves on to the next.
    """

    commit_seconds = 1.0

    def __init__(self, setup: AssessmentSetup, facts: list[Fact], rebuild: Rebuild) -> None:
        self.facts = facts
        self.steps_done = 0
        self._setup = setup
        self._rebuild = rebuild
        self._seconds = 0.0
        self._part: _Part | None = None
        self._on_progress: ProgressCallback = silent

    def resume_from(self, store: AssessmentStore) -> None:
        self.steps_done = store.last_step()
        self._seconds = store.last_point()["seconds"]

    def attach(self, store: Store, on_progress: ProgressCallback) -> None:
        assert isinstance(store, AssessmentStore)
        self._store = store
        self._on_progress = on_progress
        self.steps_done = max(1, self.steps_done)

    @property
    def _kind_at_hand(self) -> type[Store]:
        return list(_PARTS)[min(self.steps_done, len(_PARTS)) - 1]

    def step(self) -> str | None:
        if self.steps_done == _STAGES:
            return "The health check, the scorecard and the survey are done."
        start = time.perf_counter()
        if self._part is None:
            self._begin_part()
        else:
            self._work_on(self._part)
        self._seconds += time.perf_counter() - start
        return None

    def _begin_part(self) -> None:
        part = self._store.part(self._kind_at_hand)
        if part is None:
            part = create_run(self._settings_at_hand(), self._store.meta("owner"))
            self._store.set_part(part)
        elif control.status(part).state in _OVER:
            self.steps_done += 1
            return
        else:
            control.requeue(part)
        self._part = _Part(part, self._rebuild, self._on_progress)

    def _settings_at_hand(self) -> RunSettings:
        if self._kind_at_hand is ScorecardStore:
            return plan.scorecard_settings(self._store.settings, self._setup)
        return plan.survey_settings(self._store.settings, self._setup)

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
            "steps": _STAGES,
            "stage": _PARTS[self._kind_at_hand],
            "seconds": self._seconds,
            "remaining": None,
        }
        store.commit(self._setup, point, state, reason)

    def close(self) -> None:
        part = self._part
        self._part = None
        if part:
            part.close()
