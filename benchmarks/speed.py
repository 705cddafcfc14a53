"""What the engine costs beside the model alone: `python -m benchmarks.speed`. It needs no Streamlit.

*Bare* is the module as it is loaded, with frozen weights, on floats that are on the device already, at the same batch
size. *Tuned* is the same in the memory layout that the engine picks. ResNet-18 is downloaded.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import fuzzlens
from benchmarks import ratio, scratch_home
from fuzzlens.campaign.inputs import CampaignInputs
from fuzzlens.campaign.loop import Campaign
from fuzzlens.models import load_network
from fuzzlens.models.devices import full_precision, pick_device
from fuzzlens.models.pixels import to_unit
from fuzzlens.runs import open_store
from fuzzlens.settings import CampaignSettings

DEVICE = pick_device("auto")
LENET = {"model": "lenet5", "data": "mnist:test", "seeds": 2000, "referee": "none"}
RESNET = {"model": "timm:resnet18.a1_in1k", "data": "photos:sample", "profile_data": "photos:sample", "referee": "none"}


def repeated(work: Callable[[], object], times: int) -> float:
    start = time.perf_counter()
    for _ in range(times):
        work()
    torch.zeros((), device=DEVICE).item()  # waits for a GPU
    return time.perf_counter() - start


class Workload:
    """A campaign in memory beside its bare module, and one batch of its images."""

    def __init__(self, values: dict[str, Any]) -> None:
        settings = CampaignSettings.build({**values, "budget": {"inputs": 10**9}})
        campaign_inputs = CampaignInputs.build(settings)
        self.campaign = Campaign(campaign_inputs)
        self.module = load_network(values["model"]).module.eval().requires_grad_(False).to(DEVICE)
        self.size = self.campaign.setup.batch_size
        seeds, _ = campaign_inputs.stacked_seeds()
        self.images = seeds[torch.arange(self.size) % len(seeds)]
        self.pixels = to_unit(self.images)
        for warm_up in (self.campaign.step, self.forward, self.backward):
            warm_up()

    def forward(self) -> None:
        with torch.no_grad(), full_precision(DEVICE):
            self.module(self.pixels)

    def backward(self) -> None:
        pixels = self.pixels.clone().requires_grad_()
        with full_precision(DEVICE):
            torch.autograd.grad(self.module(pixels).sum(), pixels)

    def tuned(self) -> None:
        self.campaign.model.answer(self.images)

    def measure(self) -> None:
        reading = self.campaign.model.read(self.images)
        self.campaign.tracker.update(reading, reading.finite)


def fuzz(values: dict[str, Any], inputs: int, **changes: Any) -> fuzzlens.Run:
    options = {key: value for key, value in (values | changes).items() if key not in ("model", "data")}
    return fuzzlens.fuzz(values["model"], values["data"], inputs=inputs, **options)


def against_the_model(name: str, values: dict[str, Any], steps: int) -> None:
    default = Workload(values)
    dlfuzz = Workload({**values, "strategy": "dlfuzz", "guide": "nc:0.75"})
    bare = partial(repeated, default.forward, steps)
    tuned = partial(repeated, default.tuned, steps)

    def campaign(**changes: Any) -> float:
        return fuzz(values, steps * default.size, **changes).summary["seconds"]

    print(f"{name}, in batches of {default.size}: {steps * default.size:,} images a round")
    ratio("  campaign over bare", campaign, bare)
    ratio("  campaign over tuned", campaign, tuned, rounds=3)
    if values is LENET:
        ratio("  campaign with the referee over bare", partial(campaign, referee="auto"), bare, rounds=3)
    measuring = partial(repeated, default.measure, steps // 2)
    ratio("  five criteria over bare", measuring, partial(repeated, default.forward, steps // 2))
    walking = partial(repeated, dlfuzz.campaign.step, steps // 3)
    ratio("  DLFuzz step over bare forward and backward", walking, partial(repeated, dlfuzz.backward, steps // 3))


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


if __name__ == "__main__":
    print(f"{DEVICE.type}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    with scratch_home():
        against_the_model("LeNet-5", LENET, steps=60)
        against_the_model("ResNet-18", RESNET, steps=12)
        ten_times_as_long()
