"""What each strategy's failures look like, from a very short campaign of its preset."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

from fuzzlens.campaign.inputs import CampaignInputs
from fuzzlens.campaign.loop import Campaign
from fuzzlens.gan import quality
from fuzzlens.gan.generator_file import GeneratorFile
from fuzzlens.gan.networks import NOISE, TRUNCATION
from fuzzlens.models.pixels import to_bytes, to_host
from fuzzlens.mutators.noise import noise
from fuzzlens.records import Finding
from fuzzlens.settings import CampaignSettings, files

_MOST_STEPS = 30


@dataclass(frozen=True)
class ExampleFinding:
    """`start` is the seed or, for a generated image, what the same `noise` drew before the generator was steered."""

    finding: Finding
    start: np.ndarray
    noise: np.ndarray | None = None


def exhibits(preset: str, count: int) -> list[ExampleFinding]:
    """The first confirmed findings of different classes; fewer than `count` if a few steps do not give so many."""
    small = {"seeds": 128, "batch_size": 64, "criteria": [], "device": "cpu"}
    parts = CampaignInputs.build(CampaignSettings.build(files.read_values(preset) | small))
    campaign = Campaign(parts)
    found: dict[int, Finding] = {}
    while len(found) < count and campaign.progress.step < _MOST_STEPS and not campaign.step():
        found = {
            each.label: each for each in campaign.drain_commit_batch().findings if each.verdict == "confirmed"
        } | found
    seeds = {seed.id: seed.image for seed in campaign.drawn}
    first = sorted(found.values(), key=lambda finding: finding.id)[:count]
    return [
        _drawn(each, parts.generator) if parts.generator else ExampleFinding(each, seeds[each.seed_id])
        for each in first
    ]


def _drawn(finding: Finding, generator: GeneratorFile) -> ExampleFinding:
    values = noise("normal", torch.tensor([finding.lineage[0].key]), (NOISE,))
    plain = quality.draw(generator.plain, TRUNCATION * values, np.array([finding.label]), None)
    squares = F.pad(0.5 + values / 5, (0, 25 - NOISE)).view(1, 1, 5, 5)
    return ExampleFinding(finding, to_host(plain)[0], to_host(to_bytes(squares))[0])
