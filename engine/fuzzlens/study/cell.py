"""One cell of a study, in whichever process it was sent to."""

import pickle
import time
from collections.abc import Mapping, Sequence
from importlib.metadata import version

import numpy as np
import torch

from fuzzlens.campaign.inputs import CampaignInputs
from fuzzlens.campaign.loop import Campaign
from fuzzlens.errors import RunError
from fuzzlens.records import CellResult, Progress
from fuzzlens.settings import CampaignSettings

CURVE_POINTS = 11
_STEPS_BETWEEN_DRAINS = 200


def identity(campaign_inputs: CampaignInputs) -> dict[str, str]:
    """What must be the same wherever a model's cells run."""
    return {**campaign_inputs.hashes, "version of FuzzLens": version("fuzzlens")}


def run_cell(number: int, settings: CampaignSettings, expected: Mapping[str, str], payload: bytes | None) -> CellResult:
    """`payload` holds the models and data that this machine has no file for."""
    torch.set_num_threads(1)  # the same sums and a fair clock, however many cells run beside it
    campaign_inputs = CampaignInputs.build(settings, pickle.loads(payload) if payload else None)
    if differs := next(
        (name for name, digest in identity(campaign_inputs).items() if expected.get(name) != digest), None
    ):
        raise RunError(f"A worker's {differs} differs from the study's. Make them the same, then resume.")
    campaign = Campaign(campaign_inputs)
    start = time.thread_time()
    curve, found = _search(campaign)
    # Processor time, which a busy machine does not stretch. A GPU's work shows only on the wall clock.
    seconds = time.thread_time() - start if campaign.setup.device == "cpu" else curve[-1].seconds
    last, marks = curve[-1], np.linspace(0, settings.budget.passes or 0, CURVE_POINTS)

    def at_marks(values: Sequence[float]) -> list[float]:
        return np.interp(marks, [point.passes for point in curve], values).round(6).tolist()

    return CellResult(
        cell=number,
        device=campaign.setup.device,
        inputs=last.inputs,
        passes=last.passes,
        seconds=round(seconds, 4),
        seeds_broken=last.seeds_broken,
        class_pairs=len({(label, prediction) for label, prediction, _ in found}),
        distance=round(float(np.mean([change for *_, change in found])), 4) if found else None,
        failures=at_marks([point.failures for point in curve]),
        found=at_marks([point.confirmed if campaign_inputs.referee else point.findings for point in curve]),
        coverage={name: at_marks([point.coverage[name] for point in curve]) for name in last.coverage},
    )


def _search(campaign: Campaign) -> tuple[list[Progress], list[tuple[int, int, float]]]:
    """The curve, and the label, prediction and distance of each finding that counts. No picture is kept."""
    found: dict[int, tuple[int, int, float]] = {}
    curve, done = [], False
    while not done:
        done = any(campaign.step() for _ in range(_STEPS_BETWEEN_DRAINS))
        checkpoint = campaign.drain_commit_batch()
        curve += checkpoint.curve
        counted = (finding for finding in checkpoint.findings if finding.verdict != "doubtful")
        found |= {finding.pair: (finding.label, finding.prediction, finding.change) for finding in counted}
    return curve, list(found.values())
