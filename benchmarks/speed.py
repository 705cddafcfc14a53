"""What the engine costs beside the model alone: `python -m benchmarks.speed`. It needs no Streamlit.

*Bare* is the module as it is loaded, with frozen weights, on floats that are on the device already, at the same batch
size. *Tuned* is the same in the memory layout that the engine picks. ResNet-18 is downloaded.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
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


class Rig:
    """A campaign in memory beside its bare module, and one batch of its images."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.campaign = Campaign(CampaignInputs.build(CampaignSettings.build({**values, "budget": {"inputs": 10**9}})))
        self.module = load_network(values["model"]).module.eval().requires_grad_(False).to(DEVICE)
        seeds, self.size = self.campaign.strategy.context.seeds, self.campaign.setup.batch_size  # type: ignore[attr-defined]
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
    rig, walker = Rig(values), Rig({**values, "strategy": "dlfuzz", "guide": "nc:0.75"})
    bare, tuned = (partial(repeated, work, steps) for work in (rig.forward, rig.tuned))

    def campaign(**changes: Any) -> float:
        return fuzz(values, steps * rig.size, **changes).summary["seconds"]

    print(f"{name}, in batches of {rig.size}: {steps * rig.size:,} images a round")
    ratio("  campaign over bare", campaign, bare)
    ratio("  campaign over tuned", campaign, tuned, 3)
    if values is LENET:
        ratio("  campaign with the referee over bare", partial(campaign, referee="auto"), bare, 3)
    ratio(
        "  five criteria over bare",
        partial(repeated, rig.measure, steps // 2),
        partial(repeated, rig.forward, steps // 2),
    )
    walk, gradient = (partial(repeated, work, steps // 3) for work in (walker.campaign.step, walker.backward))
    ratio("  DLFuzz step over bare forward and backward", walk, gradient)


def ten_times_as_long() -> None:
    runs = [fuzz(LENET, inputs) for inputs in (50_000, 500_000, 50_000)]
    speeds = [run.summary["inputs"] / run.summary["seconds"] for run in runs]
    sizes = [(open_store(run.id).folder / "run.sqlite").stat().st_size / 1e6 for run in runs]
    print(f"Ten times as long: {speeds[1] / np.mean(speeds[::2]):.2f}× the speed, at {speeds[1]:,.0f} inputs a second")
    print(f"  {sizes[1]:.1f} against {sizes[0]:.1f} MB on disk")


if __name__ == "__main__":
    print(f"{DEVICE.type}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    with scratch_home():
        against_the_model("LeNet-5", LENET, 60)
        against_the_model("ResNet-18", RESNET, 12)
        ten_times_as_long()
