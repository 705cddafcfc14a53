"""What each strategy's failures look like, from a very short campaign of its preset."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

from fuzzlens.campaign.search.inputs import CampaignInputs
from fuzzlens.campaign.search.loop import Campaign
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.gan import sampling
from fuzzlens.gan.generator_file import GeneratorFile
from fuzzlens.gan.image_spec import NOISE
from fuzzlens.gan.networks import TRUNCATION
from fuzzlens.models.pixels import to_bytes, to_host
from fuzzlens.mutators.noise import noise
from fuzzlens.records import Finding
from fuzzlens.settings import files

_MAX_STEPS = 30
_SMALL_CAMPAIGN = {"seeds": 128, "batch_size": 64, "criteria": [], "device": "cpu"}
_GENERATED_BATCH = 12  # each image is refined, which takes far longer than a mutation
_NOISE_SIDE = 5  # of the smallest square that holds a noise vector


@dataclass(frozen=True)
class ExampleFinding:
    """A finding, with the image that it started from.

    Attributes:
        start: its seed or, for a generated image, what the same noise drew before steering and refinement.
        noise: a picture of that noise, for a generated image.
    """

    finding: Finding
    start: np.ndarray
    noise: np.ndarray | None = None


def exhibits(preset: str, count: int) -> list[ExampleFinding]:
    """The first confirmed findings of different classes; fewer than `count` if a few steps do not give so many."""
    values = files.read_values(preset) | _SMALL_CAMPAIGN
    if "generator" in values:
        values["batch_size"] = _GENERATED_BATCH
    inputs = CampaignInputs.build(CampaignSettings.build(values))
    campaign = Campaign(inputs)
    findings = _findings_of_different_classes(campaign, count)
    if inputs.generator:
        return [_generated_example(finding, inputs.generator) for finding in findings]
    seed_images = {seed.id: seed.image for seed in inputs.drawn}
    return [ExampleFinding(finding, seed_images[finding.seed_id]) for finding in findings]


def _findings_of_different_classes(campaign: Campaign, count: int) -> list[Finding]:
    by_label: dict[int, Finding] = {}
    while len(by_label) < count and campaign.progress.step < _MAX_STEPS:
        is_over = campaign.step()
        if is_over:
            break
        new_findings = campaign.drain_commit_batch().findings
        confirmed = {finding.label: finding for finding in new_findings if finding.verdict == "confirmed"}
        by_label = confirmed | by_label  # a class keeps the finding of an earlier step
    return sorted(by_label.values(), key=lambda finding: finding.id)[:count]


def _generated_example(finding: Finding, generator: GeneratorFile) -> ExampleFinding:
    noise_key = finding.lineage[0].key
    values = noise("normal", torch.tensor([noise_key]), (NOISE,))
    unsteered = sampling.draw(generator.plain, TRUNCATION * values, np.array([finding.label]), neurons=None)
    greys = 0.5 + values / 5  # black and white lie 2.5 standard deviations from the mean
    square = F.pad(greys, (0, _NOISE_SIDE**2 - NOISE)).view(1, 1, _NOISE_SIDE, _NOISE_SIDE)
    return ExampleFinding(finding, start=to_host(unsteered)[0], noise=to_host(to_bytes(square))[0])
