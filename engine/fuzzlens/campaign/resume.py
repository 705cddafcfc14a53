"""Rebuilding a campaign from its store."""

import numpy as np
import torch

from fuzzlens.campaign.loop import Campaign
from fuzzlens.campaign.parts import Parts
from fuzzlens.campaign.subject import Report, Supplied, silent
from fuzzlens.runs import CampaignStore, control


def prepare(store: CampaignStore, supplied: Supplied | None, report: Report = silent) -> Campaign:
    """The stored run's campaign, as it stood at its last commit."""
    settings, setup = store.settings, store.setup()
    if setup is None:
        return Campaign(Parts.build(settings, supplied), report)
    torch.set_num_threads(setup.threads)  # sums are split by thread, so the count reaches the last bits
    parts = Parts.build(settings.model_copy(update={"device": setup.device, "batch_size": setup.batch_size}), supplied)
    _require_unchanged(store, parts, setup.hashes)
    campaign = Campaign(parts, report)
    if state := store.state():
        campaign.restore(store.stored_progress(), state, store.journal())
    return campaign


def _require_unchanged(store: CampaignStore, parts: Parts, hashes: dict[str, str]) -> None:
    control.require_unchanged(store, hashes, parts.hashes)
    # The same weights can sit in edited code, which shows in what the model says about the seeds.
    then, now = ([(seed.prediction, seed.confidence) for seed in seeds] for seeds in (store.seeds(), parts.drawn))
    if not np.allclose(then, now, atol=1e-3):
        raise control.changed(store, "model")
