"""A campaign as a run: a new one, one with a learnt referee, and one that is rebuilt from its store."""

import time
from dataclasses import replace

import numpy as np
import torch

from fuzzlens.campaign.live_constants import live_constants
from fuzzlens.campaign.measuring.afterwards import MeasuringAfterwards
from fuzzlens.campaign.measuring.within_budget import MeasuredCampaign
from fuzzlens.campaign.search import referees
from fuzzlens.campaign.search.inputs import CampaignInputs
from fuzzlens.campaign.search.judging import Judge, Judging, learnt_arrays, with_later_referee
from fuzzlens.campaign.search.loop import Campaign
from fuzzlens.campaign.search.referees import AnyReferee, UselessRefereeError
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.verdicts import Aftermath
from fuzzlens.coverage.profile import Profile
from fuzzlens.data import ImageSet
from fuzzlens.errors import DataError, FuzzLensError, RunError
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.messages import Message
from fuzzlens.models.backbone import BackboneUnreachableError
from fuzzlens.progress import ProgressCallback, silent
from fuzzlens.records import CommitBatch, Fact, RunState, Seed, Setup
from fuzzlens.runs import control, pins
from fuzzlens.runs.job import Job, moved_to_cpu
from fuzzlens.runs.migrations import NO_ACCOUNT

_JUDGING_PER_SEARCH_SECOND = 0.25  # so the referee has a fifth of the time
_TURN_SECONDS = 0.5
_READ_OTHERWISE = Fact(
    "Data",
    "The data is now read otherwise than when this run began, so it went on with the seeds and labels that it had "
    "stored. Those labels may be wrong: compare a new run.",
    doubtful=True,
)


class CampaignJob(MeasuredCampaign):
    """Builds the job that a campaign needs: a plain search, one with a learnt referee, or only what is left."""

    @classmethod
    def build(cls, settings: CampaignSettings, objects: InMemoryInputs, on_progress: ProgressCallback) -> Campaign:
        inputs = CampaignInputs.build(settings, objects, keeps_back=settings.measured_share > 0)
        campaign = cls._with_referee(inputs, objects, on_progress)
        campaign._constants |= live_constants(inputs, objects, on_progress)
        return campaign

    @classmethod
    def _with_referee(cls, inputs: CampaignInputs, objects: InMemoryInputs, on_progress: ProgressCallback) -> Campaign:
        """If a referee cannot be learnt for now, the campaign goes on unchecked, and says so."""
        settings = inputs.settings
        if not settings.learns_referee or settings.budget.coverage_only:
            return cls(inputs, on_progress)
        try:
            referee, facts = referees.learn(settings, inputs.tested, objects, on_progress)
        except (BackboneUnreachableError, UselessRefereeError) as error:
            outcome = "This run goes on with no referee, so its findings are unchecked. It can be judged later."
            fact = Fact("Referee", Message(error.message, outcome), doubtful=True)
            return cls(replace(inputs, referee_facts=[fact]), on_progress)
        return JudgedCampaign(replace(inputs, referee_facts=facts), referee, on_progress)

    @classmethod
    def check(cls, settings: CampaignSettings) -> None:
        """Loading is enough: this neither profiles the neurons nor learns a referee."""
        CampaignInputs.build(moved_to_cpu(settings))

    @classmethod
    def rebuild(cls, store: CampaignStore, objects: InMemoryInputs, on_progress: ProgressCallback) -> Job:
        aftermath = Aftermath.of(store)
        if aftermath is None:
            setup = store.setup()
            return (
                _resumed(store, setup, objects, on_progress)
                if setup
                else cls.build(store.settings, objects, on_progress)
            )
        if aftermath.measures:
            try:
                return MeasuringAfterwards.prepare(store, aftermath, objects)
            except FuzzLensError as error:  # which must not turn a finished run into a failed one
                return MeasuringAfterwards(store, aftermath, None, problem=error.message)
        try:
            return Judging.prepare(store, aftermath, objects, on_progress)
        except FuzzLensError as error:
            if aftermath.request is None:
                raise
            # A new referee that cannot be had must not turn a finished run into a failed one.
            return Judging(store, replace(aftermath, problem=error.message), referee=None)


class JudgedCampaign(CampaignJob):
    """Searches exactly as a campaign with no referee does, and stores its findings as waiting.

    Between steps the referee gets short turns, for which the search's clock is stopped. When the search is over, the
    job goes on until every finding is judged.
    """

    def __init__(self, inputs: CampaignInputs, referee: AnyReferee, on_progress: ProgressCallback = silent) -> None:
        super().__init__(inputs, on_progress)
        self.setup = with_later_referee(self.setup, referee)
        self._constants["referee"] = learnt_arrays(referee)
        self._referee: AnyReferee = referee
        self._judge: Judge | None = None  # it is known from the first commit on, like the store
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
        if self._judge is None:
            self._judge = Judge(store, self._referee)


def _resumed(store: CampaignStore, setup: Setup, supplied: InMemoryInputs, on_progress: ProgressCallback) -> Campaign:
    """The stored run's campaign, as it stood at its last commit. This sets torch's thread count to the run's."""
    torch.set_num_threads(setup.threads)  # sums are split by thread, so the count changes their last bits
    settings = store.settings.model_copy(update={"device": setup.device, "batch_size": setup.batch_size})
    try:
        campaign_inputs = CampaignInputs.build(settings, supplied, setup, store.seed_ids())
        pins.require_unchanged(store, campaign_inputs.basis)
    except (DataError, RunError):
        if NO_ACCOUNT not in store.tested():
            raise
        campaign_inputs = _from_stored_seeds(store, settings, supplied)
        hashes = {role: digest for role, digest in campaign_inputs.hashes.items() if not role.endswith("data")}
        pins.require_unchanged(store, replace(campaign_inputs.basis, hashes=hashes))
        store.set_tested([NO_ACCOUNT, _READ_OTHERWISE])
    # The stored search rests on which seeds are usable. A run of format 3 or older has no other stored answers.
    if not np.allclose(_answers(store.seeds()), _answers(campaign_inputs.drawn), atol=1e-3):
        raise control.changed(store, "model")

    if setup.judged_later:
        referee = referees.reopen(store, campaign_inputs.tested.model.device)
        campaign: Campaign = JudgedCampaign(campaign_inputs, referee, on_progress)
    else:
        campaign = CampaignJob(campaign_inputs, on_progress)
    campaign.facts = store.tested()  # its referee was not learnt or calibrated again, so only the run can describe it
    state = store.state()
    if state:
        campaign.restore(store.stored_progress(), state, store.journal())
    return campaign


def _from_stored_seeds(store: CampaignStore, settings: CampaignSettings, supplied: InMemoryInputs) -> CampaignInputs:
    """The inputs of a run of format 1, with the seeds, labels and profile that it stored.

    Some of its tables and pixels were read wrongly, so the very same files may give other seeds today.
    """
    seeds = store.seeds()
    if seeds:
        images = np.stack([seed.image for seed in seeds])
        labels = np.array([seed.label for seed in seeds], np.int64)
        data = ImageSet(settings.data, images, labels, facts=(NO_ACCOUNT, _READ_OTHERWISE), is_matched=True)
        supplied = replace(supplied, data=data)
    campaign_inputs = CampaignInputs.build(settings, supplied, store.setup(), np.arange(len(seeds)))
    drawn = [replace(seed, id=stored.id) for seed, stored in zip(campaign_inputs.drawn, seeds, strict=True)]
    arrays = store.constants("profile")
    profile = Profile(**{name: torch.tensor(values) for name, values in arrays.items()}) if arrays else None
    return replace(campaign_inputs, tested=replace(campaign_inputs.tested, stored_profile=profile), drawn=drawn)


def _answers(seeds: list[Seed]) -> list[tuple[int, float]]:
    return [(seed.prediction, seed.confidence) for seed in seeds]
