"""Measuring the main weaknesses of a campaign that is over, as a job that can be paused and resumed."""

from dataclasses import replace

import torch

from fuzzlens.campaign.measuring.choosing import Measuring
from fuzzlens.campaign.measuring.record import MainWeaknesses
from fuzzlens.campaign.search import referees
from fuzzlens.campaign.search.inputs import CampaignInputs
from fuzzlens.campaign.selection import EVERYTHING
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.verdicts import Aftermath
from fuzzlens.campaign.weaknesses import groups, without_doubtful
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.records import Fact, RunState
from fuzzlens.runs import pins
from fuzzlens.runs.job import Job

_PASSES_PER_SEARCH_PASS = 0.25  # as in a survey, where it has a fifth of the whole


class MeasuringAfterwards(Job):
    """With no `measuring`, it stores the `problem` and puts the run back as it was."""

    commit_seconds = 0.4

    def __init__(
        self, store: CampaignStore, aftermath: Aftermath, measuring: Measuring | None, problem: str = ""
    ) -> None:
        self._aftermath = aftermath
        self._measuring = measuring
        self._problem = problem
        self._facts = store.tested()
        self.steps_done = store.last_step()

    @classmethod
    def prepare(cls, store: CampaignStore, aftermath: Aftermath, supplied: InMemoryInputs) -> "MeasuringAfterwards":
        """Load all that it needs, and change nothing in the run. This sets torch's thread count to the run's."""
        setup = store.require_setup()
        torch.set_num_threads(setup.threads)  # sums are split by thread, so the count changes their last bits
        settings = store.settings.model_copy(update={"batch_size": setup.batch_size})
        if setup.judged_later:
            settings = settings.model_copy(update={"referee": "none"})
        inputs = CampaignInputs.build(settings, supplied, setup, store.seed_ids())
        pins.require_unchanged(store, inputs.basis)
        device = inputs.tested.model.device
        referee = referees.reopen(store, device, supplied.referee) if setup.judged_later else inputs.referee

        passes = aftermath.passes or int(_PASSES_PER_SEARCH_PASS * store.progress().passes)
        candidates = groups(store, setup, without_doubtful(store.findings, EVERYTHING))
        return cls(store, aftermath, Measuring(inputs, candidates, referee, passes, is_flexible=not aftermath.passes))

    def step(self) -> str | None:
        return None if self._measuring and self._measuring.step() else "Nothing is left to measure."

    def commit(self, store: CampaignStore, state: RunState, reason: str) -> None:
        if state == RunState.RUNNING and self._measuring:
            text, share = self._measuring.position
            store.mark(state, text, share=share)
        elif state in (RunState.FINISHED, RunState.STOPPED):
            self._save(store, is_done=state == RunState.FINISHED)
        else:
            store.mark(state, reason)

    def _save(self, store: CampaignStore, *, is_done: bool) -> None:
        if is_done:
            result = self._measuring.result if self._measuring else None
            (result or MainWeaknesses(problem=self._problem)).save(store)
        store.set_meta(**replace(self._aftermath, measures=False, passes=None).as_meta())
        store.mark(self._aftermath.state, self._aftermath.reason)

    def account(self) -> list[Fact]:
        return self._facts
