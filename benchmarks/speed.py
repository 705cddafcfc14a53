"""What the engine costs beside the model alone: `python -m benchmarks.speed`. It needs no Streamlit.

The baseline is the *tuned* model: the module with frozen weights, in the memory layout that is fastest on the device,
on images that are there already, at the same batch size. ResNet-18 is downloaded.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import fuzzlens
from benchmarks import ratio, scratch_home, seconds
from fuzzlens.campaign.search.inputs import CampaignInputs
from fuzzlens.campaign.search.loop import Campaign
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.models.devices import full_precision, pick_device
from fuzzlens.models.pixels import to_unit
from fuzzlens.progress import silent
from fuzzlens.records import Fact, RunState
from fuzzlens.runs import worker
from fuzzlens.runs.catalogue import create_run, open_store
from fuzzlens.runs.job import Job
from fuzzlens.runs.store import Store
from fuzzlens.settings import files
from fuzzlens.settings.strategies import DlFuzzSettings

DEVICE = pick_device("auto")
LENET = {"model": "lenet5", "data": "mnist:test", "seeds": 2000, "referee": "none"}
RESNET = {"model": "timm:resnet18.a1_in1k", "data": "photos:sample", "profile_data": "photos:sample", "referee": "none"}
CAMPAIGNS = 3


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    torch.zeros((), device=DEVICE).item()  # waits for a GPU
    return time.perf_counter() - start


def timed_over_a_walk(work: Callable[[], object]) -> float:
    """The mean time of the work, when it is done once for each step of a DLFuzz walk."""
    return statistics.mean(timed(work) for _ in range(DlFuzzSettings().steps))


class Workload:
    """A campaign in memory, and one batch of its images."""

    def __init__(self, values: dict[str, Any]) -> None:
        settings = CampaignSettings.build({**values, "budget": {"inputs": 10**9}})
        campaign_inputs = CampaignInputs.build(settings)
        self.campaign = Campaign(campaign_inputs)
        self.size = self.campaign.setup.batch_size
        seeds, _ = campaign_inputs.stacked_seeds()
        self.images = seeds[torch.arange(self.size) % len(seeds)]
        for warm_up in (self.campaign.step, self.tuned, self.forward_and_backward):
            warm_up()

    def tuned(self) -> None:
        self.campaign.model.logits(to_unit(self.images))  # unlike `answer`, this leaves the pooling to PyTorch

    def forward_and_backward(self) -> None:
        pixels = to_unit(self.images).requires_grad_()
        with full_precision(DEVICE):
            torch.autograd.grad(self.campaign.model.logits(pixels).sum(), pixels)

    def measure(self) -> None:
        reading = self.campaign.model.read(self.images)
        self.campaign.tracker.update(reading, reading.finite)


def fuzz(values: dict[str, Any], inputs: int, **changes: Any) -> fuzzlens.Run:
    options = {key: value for key, value in (values | changes).items() if key not in ("model", "data")}
    return fuzzlens.fuzz(values["model"], values["data"], inputs=inputs, **options)


class TakingTurns(Job):
    """A campaign's job that runs the baseline after each of its steps, so that a slow spell slows both alike."""

    def __init__(self, job: Job, baseline: Callable[[], None]) -> None:
        self._job = job
        self._baseline = baseline
        self.commit_seconds = job.commit_seconds
        self.own_seconds = 0.0
        self.baseline_seconds = 0.0

    def account(self) -> list[Fact]:
        return self._job.account()

    def close(self) -> None:
        self._job.close()

    def step(self) -> str | None:
        start = time.perf_counter()
        reason_to_finish = self._job.step()
        self.own_seconds += time.perf_counter() - start
        self.steps_done = self._job.steps_done
        if not reason_to_finish:
            self.baseline_seconds += timed(self._baseline)
        return reason_to_finish

    def commit(self, store: Store, state: RunState, reason: str) -> None:
        took = seconds(partial(self._job.commit, store, state, reason))
        if self.steps_done:  # the first commit stores the seeds, and belongs to the set-up
            self.own_seconds += took


def stored_campaign(title: str, values: dict[str, Any], steps: int, workload: Workload) -> None:
    """Print what a whole stored campaign costs, over as many images through the tuned model."""
    settings = CampaignSettings.build({**values, "budget": {"inputs": steps * workload.size}})
    ratios = []
    for _ in range(CAMPAIGNS):
        turns = TakingTurns(worker.build(settings, silent), workload.tuned)
        worker.work(create_run(settings), turns)
        ratios.append(turns.own_seconds / (turns.baseline_seconds * steps / turns.steps_done))
    print(f"{title}: {statistics.median(ratios):.2f}× ({min(ratios):.2f}–{max(ratios):.2f})", flush=True)


def dlfuzz_values(preset: str) -> dict[str, Any]:
    """How a preset's DLFuzz walks. A step that suits digits would take a photograph out of the constraint at once."""
    values = files.read_values(preset)
    return {key: values[key] for key in ("strategy", "constraint", "guide") if key in values}


def against_the_model(name: str, values: dict[str, Any], steps: int) -> None:
    default = Workload(values)
    dlfuzz_preset = "mnist-dlfuzz" if values is LENET else "imagenet-dlfuzz"
    dlfuzz = Workload(values | dlfuzz_values(dlfuzz_preset))
    threads = torch.get_num_threads()
    print(f"{name} on {threads} threads, in batches of {default.size}: {steps * default.size:,} images a campaign")
    stored_campaign("  campaign", values, steps, default)
    if values is LENET:
        stored_campaign("  campaign with the referee", {**values, "referee": "auto"}, steps, default)
    else:
        stored_campaign("  survey with conditions", {**values, "strategy": "survey"}, steps, default)
    rounds = steps // 3
    ratio("  five criteria", partial(timed, default.measure), partial(timed, default.tuned), rounds)
    # A walk's first step costs the most and its last the least, so each round is as long as a walk.
    walk = partial(timed_over_a_walk, dlfuzz.campaign.step)
    both_ways = partial(timed_over_a_walk, dlfuzz.forward_and_backward)
    ratio("  DLFuzz step, over a forward and backward pass", walk, both_ways, rounds // 2)


def inputs_per_second(run: fuzzlens.Run) -> float:
    return run.summary["inputs"] / run.summary["seconds"]


def megabytes(run: fuzzlens.Run) -> float:
    return (open_store(run.id).folder / "run.sqlite").stat().st_size / 1e6


def ten_times_as_long() -> None:
    # A short run on either side of the long one, so that a drift in the machine's speed cancels.
    before = fuzz(LENET, 50_000)
    long = fuzz(LENET, 500_000)
    after = fuzz(LENET, 50_000)
    speed = inputs_per_second(long)
    short_speed = (inputs_per_second(before) + inputs_per_second(after)) / 2
    print(f"Ten times as long: {speed / short_speed:.2f}× the speed, at {speed:,.0f} inputs a second")
    print(f"  {megabytes(long):.1f} against {megabytes(before):.1f} MB on disk")


def on_one_thread() -> None:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    against_the_model("LeNet-5", LENET, steps=150)
    torch.set_num_threads(threads)


if __name__ == "__main__":
    print(f"{DEVICE.type}, torch {torch.__version__}")
    with scratch_home():
        if DEVICE.type == "cpu":
            on_one_thread()
        against_the_model("LeNet-5", LENET, steps=150)
        against_the_model("ResNet-18", RESNET, steps=42)
        ten_times_as_long()
