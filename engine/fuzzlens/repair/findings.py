"""The findings of a repair, split so that nothing leaks from those that it trains on to those that judge it."""

import hashlib
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fuzzlens.campaign.search.inputs import CampaignInputs
from fuzzlens.campaign.search.loop import Campaign
from fuzzlens.campaign.settings import Budget, CampaignSettings
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.data import ImageSet
from fuzzlens.errors import RunError
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models.classifier import Classifier
from fuzzlens.records import NO_SEED, Finding
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.repair.sources import usable_findings

_FRESH_SEED_OFFSET = 1_000_003  # far from any random seed that a user is likely to have tried


@dataclass(frozen=True)
class SplitFindings:
    """Some campaigns' findings, in two parts that share no seed.

    Attributes:
        taught_seeds: the rows of the `taught` findings' seeds in the campaigns' data.
        held_out: one finding for each of the other seeds, since an interval needs independent images.
        campaigns: the settings of the first campaign of each strategy, with the budget of a fresh one.
    """

    taught: ImageSet
    taught_seeds: list[int]
    held_out: ImageSet
    campaigns: list[CampaignSettings]

    @classmethod
    def gather(cls, stores: Sequence[CampaignStore], settings: RepairSettings) -> Self:
        usable = usable_findings(unchecked=settings.unchecked)
        findings = [finding for store in stores for finding in store.findings.select(usable)]
        rng = np.random.default_rng(settings.random_seed)
        taught, others = split_by_seed(findings, settings.findings, rng)

        by_strategy = {store.settings.strategy.name: _with_fresh_budget(store, settings) for store in reversed(stores)}
        return cls(
            taught=_to_image_set(taught),
            taught_seeds=[finding.seed_id for finding in taught],
            held_out=_to_image_set(list({_origin(finding): finding for finding in others}.values())),
            campaigns=list(by_strategy.values()),
        )

    @property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.taught.digest} {self.held_out.digest}".encode()).hexdigest()


def _with_fresh_budget(store: CampaignStore, settings: RepairSettings) -> CampaignSettings:
    inputs = settings.fresh_inputs
    if store.settings.strategy.generates:  # a refined image costs as much as a hundred mutated ones
        inputs = min(inputs, store.progress().inputs)
    return store.settings.model_copy(update={"budget": Budget(inputs=inputs)})


def _origin(finding: Finding) -> int | bytes:
    """Its seed. A generated image is its own."""
    return finding.image.tobytes() if finding.seed_id == NO_SEED else finding.seed_id


def split_by_seed(
    findings: Sequence[Finding], limit: int, rng: np.random.Generator
) -> tuple[list[Finding], list[Finding]]:
    """Two shuffled halves of at most `limit` findings: one to train on, and one to hold out.

    A seed's findings all fall on one side, whichever run made them. A generated image counts once.
    """
    by_origin: dict[int | bytes, list[Finding]] = {}
    for finding in findings:
        if finding.seed_id != NO_SEED or _origin(finding) not in by_origin:
            by_origin.setdefault(_origin(finding), []).append(finding)
    groups = list(by_origin.values())
    if len(groups) < 2:
        raise RunError("All the usable findings come from one seed, so none can be held out. Fuzz more seeds first.")

    train: list[Finding] = []
    held_out: list[Finding] = []
    for index in rng.permutation(len(groups)):
        smaller_half = min(train, held_out, key=len)
        smaller_half.extend(groups[index])
    return train[: limit // 2], held_out[: limit // 2]


def _to_image_set(findings: Sequence[Finding]) -> ImageSet:
    images = np.stack([finding.image for finding in findings])
    labels = np.array([finding.label for finding in findings])
    return ImageSet("findings", images, labels)


def count_fresh_findings(
    original: CampaignSettings, settings: RepairSettings, model: Classifier, seeds: ImageSet
) -> int:
    """Run a campaign again on another model, from another random seed and other seeds."""
    changes = {
        **settings.hardware,
        "random_seed": (original.random_seed + _FRESH_SEED_OFFSET) % 2**32,
        # The model and the seeds have had these applied already.
        "weights": None,
        "weights_entry": None,
        "mapping": (),
    }
    network = replace(model.network, module=deepcopy(model.network.module))  # a campaign freezes its model
    campaign = Campaign(CampaignInputs.build(original.model_copy(update=changes), InMemoryInputs(network, seeds)))
    while not campaign.step():
        pass
    return campaign.progress.confirmed if campaign.setup.referee else campaign.progress.findings
