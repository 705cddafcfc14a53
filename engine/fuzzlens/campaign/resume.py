"""Rebuilding a campaign from its store."""

import numpy as np
import torch

from fuzzlens.campaign.inputs import CampaignInputs
from fuzzlens.campaign.loop import Campaign
from fuzzlens.campaign.model_under_test import InMemoryInputs, ProgressCallback, silent
from fuzzlens.records import Seed
from fuzzlens.runs import CampaignStore, control


def prepare(store: CampaignStore, supplied: InMemoryInputs | None, on_progress: ProgressCallback = silent) -> Campaign:
    """The stored run's campaign, as it stood at its last commit. This sets torch's thread count to the run's."""
    setup = store.setup()
    if setup is None:
        return Campaign(CampaignInputs.build(store.settings, supplied), on_progress)

    torch.set_num_threads(setup.threads)  # sums are split by thread, so the count changes their last bits
    settings = store.settings.model_copy(update={"device": setup.device, "batch_size": setup.batch_size})
    campaign_inputs = CampaignInputs.build(settings, supplied)
    control.require_unchanged(store, setup.hashes, campaign_inputs.hashes)
    # The same weights can sit in edited code, which shows in what the model says about the seeds.
    if not np.allclose(_answers(store.seeds()), _answers(campaign_inputs.drawn), atol=1e-3):
        raise control.changed(store, "model")

    campaign = Campaign(campaign_inputs, on_progress)
    state = store.state()
    if state:
        campaign.restore(store.stored_progress(), state, store.journal())
    return campaign


def _answers(seeds: list[Seed]) -> list[tuple[int, float]]:
    return [(seed.prediction, seed.confidence) for seed in seeds]
