"""Rebuilding a campaign from its store."""

import numpy as np
import torch

from fuzzlens.campaign.inputs import CampaignInputs
from fuzzlens.campaign.loop import Campaign
from fuzzlens.campaign.model_under_test import InMemoryInputs, ProgressCallback, silent
from fuzzlens.runs import CampaignStore, control


def prepare(store: CampaignStore, supplied: InMemoryInputs | None, on_progress: ProgressCallback = silent) -> Campaign:
    """The stored run's campaign, as it stood at its last commit."""
    settings, setup = store.settings, store.setup()
    if setup is None:
        return Campaign(CampaignInputs.build(settings, supplied), on_progress)
    torch.set_num_threads(setup.threads)  # sums are split by thread, so the count reaches the last bits
    parts = CampaignInputs.build(
        settings.model_copy(update={"device": setup.device, "batch_size": setup.batch_size}), supplied
    )
    _require_unchanged(store, parts, setup.hashes)
    campaign = Campaign(parts, on_progress)
    if state := store.state():
        campaign.restore(store.stored_progress(), state, store.journal())
    return campaign


def _require_unchanged(store: CampaignStore, parts: CampaignInputs, hashes: dict[str, str]) -> None:
    control.require_unchanged(store, hashes, parts.hashes)
    # The same weights can sit in edited code, which shows in what the model says about the seeds.
    then, now = ([(seed.prediction, seed.confidence) for seed in seeds] for seeds in (store.seeds(), parts.drawn))
    if not np.allclose(then, now, atol=1e-3):
        raise control.changed(store, "model")
