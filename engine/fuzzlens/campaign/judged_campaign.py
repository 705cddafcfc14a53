"""A campaign whose referee is learnt, and so is too slow to be asked about every failure as it is found."""

import time
from dataclasses import replace

from fuzzlens.campaign import referees
from fuzzlens.campaign.inputs import CampaignInputs
from fuzzlens.campaign.judging import Judge, Judging, learnt_arrays, with_later_referee
from fuzzlens.campaign.loop import Campaign
from fuzzlens.campaign.model_under_test import InMemoryInputs, ProgressCallback, silent
from fuzzlens.campaign.referees import AnyReferee, UselessRefereeError
from fuzzlens.models.backbone import BackboneUnreachableError
from fuzzlens.records import CommitBatch, Fact, RunState
from fuzzlens.runs import CampaignStore
from fuzzlens.runs.verdicts import Aftermath
from fuzzlens.settings import CampaignSettings

_JUDGING_PER_SEARCH_SECOND = 0.25  # so the referee has a fifth of the time
_TURN_SECONDS = 0.5


def new_campaign(
    settings: CampaignSettings, supplied: InMemoryInputs | None = None, on_progress: ProgressCallback = silent
) -> Campaign:
    """The campaign that a new run works on. If its referee cannot be had for now, it goes on unchecked, and says so."""
    inputs = CampaignInputs.build(settings, supplied)
    if not settings.learns_referee or settings.budget.coverage_only:
        return Campaign(inputs, on_progress)
    try:
        referee, facts = referees.learn(settings, inputs.tested, supplied or InMemoryInputs(), on_progress)
    except (BackboneUnreachableError, UselessRefereeError) as error:
        text = f"{error} This run goes on with no referee, so its findings are unchecked. It can be judged later."
        return Campaign(replace(inputs, referee_facts=[Fact("Referee", text, doubtful=True)]), on_progress)
    return JudgedCampaign(replace(inputs, referee_facts=facts), referee, on_progress)


class JudgedCampaign(Campaign):
    """Searches exactly as a campaign with no referee does, and stores its findings as waiting.

    Between steps the referee gets short turns, for which the search's clock is stopped. When the search is over, the
    job goes on until every finding is judged.
    """

    def __init__(self, inputs: CampaignInputs, referee: AnyReferee, on_progress: ProgressCallback = silent) -> None:
        super().__init__(inputs, on_progress)
        self.setup = with_later_referee(self.setup, referee)
        self._constants["referee"] = learnt_arrays(referee)
        self._referee = referee
        self._store: CampaignStore | None = None  # it is known from the first commit on, like the judge
        self._judge: Judge | None = None
        self._judging: Judging | None = None
        self._seconds_owed = 0.0

    def step(self) -> str | None:
        if self._judging:
            return self._judging.step()
        seconds_before = self.progress.seconds
        reason = super().step()
        if reason:
            self._end_search(reason)
            return None
        self._seconds_owed += _JUDGING_PER_SEARCH_SECOND * (self.progress.seconds - seconds_before)
        if self._seconds_owed >= _TURN_SECONDS:
            self._give_the_referee_a_turn()
        return None

    def _give_the_referee_a_turn(self) -> None:
        assert self._judge is not None
        assert self._clock_start is not None
        start = time.perf_counter()
        self._judge.forget_the_order()
        while self._judge.judge_next() and time.perf_counter() < start + _TURN_SECONDS:
            pass
        self._judge.save()
        spent = time.perf_counter() - start
        self._clock_start += spent
        self._seconds_owed = min(0, self._seconds_owed - spent)

    def _end_search(self, reason: str) -> None:
        """Store the last findings. From then on, a resumed run needs neither the model nor the data."""
        store = self._store
        assert store is not None
        self.commit(store, RunState.RUNNING, "")
        self.close()  # waits for that commit
        aftermath = Aftermath(RunState.FINISHED, reason)
        store.set_meta(**aftermath.as_meta())
        store.wind_up()
        self._judging = Judging(store, aftermath, self._referee)

    def drain_commit_batch(self) -> CommitBatch:
        batch = super().drain_commit_batch()
        waiting = [replace(finding, verdict="waiting", referee_verdict="waiting") for finding in batch.findings]
        return replace(batch, findings=waiting)

    def commit(self, store: CampaignStore, state: RunState, reason: str) -> None:
        if self._judging:
            self._judging.commit(store, state, reason)
            return
        super().commit(store, state, reason)
        if self._store is None:
            self._store = store
            self._judge = Judge(store, self._referee)
