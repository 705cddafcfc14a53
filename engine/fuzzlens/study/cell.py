"""Running one cell of a study, which is one campaign, in whichever process it was sent to."""

import hashlib
import pickle
import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version

import numpy as np
import torch

from fuzzlens.campaign.search import referees
from fuzzlens.campaign.search.inputs import CampaignInputs
from fuzzlens.campaign.search.loop import Campaign
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.campaign.weaknesses import counted_verdicts
from fuzzlens.errors import RunError
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models.pixels import to_device
from fuzzlens.oracle.learnt import LearntReferee
from fuzzlens.progress import ProgressCallback, silent
from fuzzlens.records import Finding, Progress
from fuzzlens.study.payload import unpack_settings
from fuzzlens.study.store import CellResult

CURVE_POINTS = 11
_STEPS_BETWEEN_DRAINS = 200  # the campaign holds its findings' pictures until it is drained


@dataclass(frozen=True)
class _CountedFinding:
    """What a study keeps of a finding that is confirmed or, with no referee, of any."""

    input: int
    seed_id: int
    label: int
    prediction: int
    distance: float
    needs: tuple[str, ...]
    discovered_at: int  # the input that first showed its weakness


def identity(campaign_inputs: CampaignInputs, referee: LearntReferee | None = None) -> dict[str, str]:
    """The hashes and the version that must be the same wherever a model's cells run."""
    hashes = {**campaign_inputs.hashes, "version of FuzzLens": version("fuzzlens")}
    if referee:
        hashes["referee's backbone"] = referee.digest
        hashes["referee data"] = hashlib.sha256(referee.thumbnails.numpy().tobytes()).hexdigest()
    return hashes


def open_inputs(
    settings: CampaignSettings, supplied: InMemoryInputs, on_progress: ProgressCallback = silent
) -> tuple[CampaignInputs, LearntReferee | None]:
    """What a cell starts from, and its referee if that is a learnt one. The features that it rests on are cached."""
    campaign_inputs = CampaignInputs.build(settings, supplied)
    if not settings.learns_referee:
        return campaign_inputs, None
    referee, facts = referees.learn(settings, campaign_inputs.tested, supplied, on_progress)
    return replace(campaign_inputs, referee_facts=facts), referee


class _LastOpened(threading.local):
    """What a worker's last cell opened. With large models, opening them takes as long as a cell's search."""

    group: str | None = None
    inputs: tuple[CampaignInputs, LearntReferee | None] | None = None

    def inputs_for(
        self, group: str, settings: CampaignSettings, supplied: InMemoryInputs
    ) -> tuple[CampaignInputs, LearntReferee | None]:
        if self.inputs and self.group == group:
            opened, learnt_referee = self.inputs
            self.inputs = CampaignInputs.build(settings, supplied, opened=opened), learnt_referee
        else:
            self.inputs = None  # so that two models are never in memory at once
            self.inputs = open_inputs(settings, supplied)
            self.group = group
        return self.inputs


_last_opened = _LastOpened()


def run_packed_cell(
    number: int, settings: bytes, expected: Mapping[str, str], payload: bytes | None, group: str
) -> CellResult:
    """Like `run_cell`, with the settings as `pack_settings` gives them."""
    return run_cell(number, unpack_settings(settings), expected, payload, group)


def run_cell(
    number: int, settings: CampaignSettings, expected: Mapping[str, str], payload: bytes | None, group: str
) -> CellResult:
    """Run a campaign to the end of its budget, in memory, and sum it up.

    Args:
        number: the cell's place in the study's grid.
        expected: the `identity` that the study found on its own machine.
        payload: the pickled models and data that this machine has no file for, from `payload.pack`.
        group: a name that only the cells of one model in one study have. They share what is opened.
    """
    torch.set_num_threads(1)  # the same sums and a fair clock, however many cells run beside it
    supplied = pickle.loads(payload) if payload else InMemoryInputs()
    campaign_inputs, learnt_referee = _last_opened.inputs_for(group, settings, supplied)
    for name, digest in identity(campaign_inputs, learnt_referee).items():
        if expected.get(name) != digest:
            raise RunError(f"A worker's {name} differs from the study's. Make them the same, then resume.")

    campaign = Campaign(campaign_inputs)
    seeds = {seed.id: seed.image for seed in campaign_inputs.seeds}

    def counts(finding: Finding) -> bool:
        if learnt_referee is None:
            return finding.verdict in counted_verdicts(campaign.setup)
        return _is_confirmed(finding, seeds[finding.seed_id], learnt_referee)

    curve, findings, thread_seconds = _run_to_the_end(campaign, counts)
    last = curve[-1]
    # Processor time, which a busy machine does not stretch. A GPU's work shows only on the wall clock.
    seconds = thread_seconds if campaign.setup.device == "cpu" else last.seconds

    # Cells take steps of different sizes, so their curves are resampled at the same evenly spaced passes.
    passes_at_steps = [point.passes for point in curve]
    even_passes = np.linspace(0, settings.budget.passes or 0, CURVE_POINTS)

    def resampled(values: Sequence[float]) -> list[float]:
        return np.interp(even_passes, passes_at_steps, values).round(6).tolist()

    distances = [finding.distance for finding in findings]
    discovered_at = _inputs_that_showed_weaknesses(findings)
    if learnt_referee:  # the campaign has not heard of its verdicts
        confirmed_at = sorted(finding.input for finding in findings)
        found = [bisect_right(confirmed_at, point.inputs) for point in curve]
    else:
        found = [point.confirmed if campaign_inputs.referee else point.findings for point in curve]
    return CellResult(
        cell=number,
        device=campaign.setup.device,
        inputs=last.inputs,
        passes=last.passes,
        seconds=round(seconds, 4),
        seeds_broken=len({finding.seed_id for finding in findings}) if learnt_referee else last.seeds_broken,
        class_pairs=len({(finding.label, finding.prediction) for finding in findings}),
        distance=round(float(np.mean(distances)), 4) if distances else None,
        failures=resampled([point.failures for point in curve]),
        found=resampled(found),
        coverage={name: resampled([point.coverage[name] for point in curve]) for name in last.coverage},
        weaknesses=resampled([bisect_right(discovered_at, point.inputs) for point in curve]),
    )


def _is_confirmed(finding: Finding, seed: np.ndarray, referee: LearntReferee) -> bool:
    image, seed_image = to_device(np.stack([finding.image, seed]), torch.device("cpu")).split(1)
    _, support = referee.opinion(image, torch.tensor([finding.label]), seed_image)
    return referee.calibration.verdict(finding.label, float(support)) == "confirmed"


def _inputs_that_showed_weaknesses(findings: Sequence[_CountedFinding]) -> list[int]:
    """For each weakness of one mutator, the input that first showed it, in rising order.

    Those of several mutators are left out, since a strategy that makes long chains would have many more to choose from.
    """
    return sorted({finding.discovered_at for finding in findings if len(finding.needs) == 1})


def _run_to_the_end(
    campaign: Campaign, counts: Callable[[Finding], bool]
) -> tuple[list[Progress], list[_CountedFinding], float]:
    """The campaign's progress at every step, the findings that count, and its processor time. No picture is kept."""
    seconds = 0.0
    curve: list[Progress] = []
    by_pair: dict[int, _CountedFinding] = {}  # a later finding for a seed and wrong class supersedes the earlier one
    first_inputs: dict[tuple, int] = {}  # by weakness
    stop_reason = None
    while not stop_reason:
        start = time.thread_time()
        for _ in range(_STEPS_BETWEEN_DRAINS):
            stop_reason = campaign.step()
            if stop_reason:
                break
        batch = campaign.drain_commit_batch()
        seconds += time.thread_time() - start
        curve += batch.curve
        for finding in batch.findings:
            if counts(finding):
                weakness = (finding.needs, finding.label, finding.prediction)
                by_pair[finding.pair] = _CountedFinding(
                    input=finding.input,
                    seed_id=finding.seed_id,
                    label=finding.label,
                    prediction=finding.prediction,
                    distance=finding.change,
                    needs=finding.needs,
                    discovered_at=first_inputs.setdefault(weakness, finding.input),
                )
    return curve, list(by_pair.values()), seconds
