"""Rebuilding a campaign from its store."""

from dataclasses import replace

import numpy as np
import torch

from fuzzlens.campaign import referees
from fuzzlens.campaign.inputs import CampaignInputs
from fuzzlens.campaign.judged_campaign import JudgedCampaign, new_campaign
from fuzzlens.campaign.loop import Campaign
from fuzzlens.campaign.model_under_test import InMemoryInputs, ProgressCallback, silent
from fuzzlens.coverage.profile import Profile
from fuzzlens.data import ImageSet
from fuzzlens.errors import DataError, RunError
from fuzzlens.records import Fact, Seed
from fuzzlens.runs import CampaignStore, control
from fuzzlens.runs.store import NO_ACCOUNT
from fuzzlens.settings import CampaignSettings

_READ_OTHERWISE = Fact(
    "Data",
    "The data is now read otherwise than when this run began, so it went on with the seeds and labels that it had "
    "stored. Those labels may be wrong: compare a new run.",
    doubtful=True,
)


def prepare(store: CampaignStore, supplied: InMemoryInputs | None, on_progress: ProgressCallback = silent) -> Campaign:
    """The stored run's campaign, as it stood at its last commit. This sets torch's thread count to the run's."""
    setup = store.setup()
    if setup is None:
        return new_campaign(store.settings, supplied, on_progress)

    torch.set_num_threads(setup.threads)  # sums are split by thread, so the count changes their last bits
    settings = store.settings.model_copy(update={"device": setup.device, "batch_size": setup.batch_size})
    hashes = dict(setup.hashes)
    if setup.judged_later:
        del hashes["referee"]  # it is compared when the referee is opened
    try:
        campaign_inputs = CampaignInputs.build(settings, supplied, setup)
        control.require_unchanged(store, hashes, campaign_inputs.hashes)
    except (DataError, RunError):
        if NO_ACCOUNT not in store.tested():
            raise
        campaign_inputs = _from_stored_seeds(store, settings, supplied or InMemoryInputs())
        unchanged = {role: digest for role, digest in hashes.items() if role not in ("data", "profile data")}
        control.require_unchanged(store, unchanged, campaign_inputs.hashes)
        store.set_tested([NO_ACCOUNT, _READ_OTHERWISE])
    # The same weights can sit in edited code, which shows in what the model says about the seeds.
    if not np.allclose(_answers(store.seeds()), _answers(campaign_inputs.drawn), atol=1e-3):
        raise control.changed(store, "model")

    if setup.judged_later:
        referee = referees.reopen(store, campaign_inputs.tested.model.device)
        campaign: Campaign = JudgedCampaign(campaign_inputs, referee, on_progress)
    else:
        campaign = Campaign(campaign_inputs, on_progress)
    campaign.facts = store.tested()  # its referee was not learnt or calibrated again, so only the run can describe it
    state = store.state()
    if state:
        campaign.restore(store.stored_progress(), state, store.journal())
    return campaign


def _from_stored_seeds(store: CampaignStore, settings: CampaignSettings, supplied: InMemoryInputs) -> CampaignInputs:
    """The inputs of a run of the first release, with the seeds, labels and profile that it stored.

    That release read some tables and pixels wrongly, so the very same files may give other seeds today.
    """
    seeds = store.seeds()
    if seeds:
        images = np.stack([seed.image for seed in seeds])
        labels = np.array([seed.label for seed in seeds], np.int64)
        data = ImageSet(settings.data, images, labels, facts=(NO_ACCOUNT, _READ_OTHERWISE), is_matched=True)
        supplied = replace(supplied, data=data)
    campaign_inputs = CampaignInputs.build(settings, supplied, store.setup())
    drawn = [replace(seed, id=stored.id) for seed, stored in zip(campaign_inputs.drawn, seeds, strict=True)]
    arrays = store.constants("profile")
    profile = Profile(**{name: torch.tensor(values) for name, values in arrays.items()}) if arrays else None
    return replace(campaign_inputs, tested=replace(campaign_inputs.tested, stored_profile=profile), drawn=drawn)


def _answers(seeds: list[Seed]) -> list[tuple[int, float]]:
    return [(seed.prediction, seed.confidence) for seed in seeds]
