"""The colour presets' figures: `python -m benchmarks.colour [cifar10 | generator | imagenet FOLDER | memory FOLDER]`.

FOLDER holds photographs in folders named by ImageNet class. With no arguments, the first two are measured.
"""

import resource
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import fuzzlens
from benchmarks import ROOT, scratch_home
from benchmarks.referees import judge
from benchmarks.sheets import findings_sheet
from fuzzlens.campaign.presets import load_campaign
from fuzzlens.campaign.search import referees
from fuzzlens.campaign.search.inputs import CampaignInputs
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.data import load_data
from fuzzlens.gan.scores import spread
from fuzzlens.generators.explorer import GeneratorExplorer
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models.pixels import to_device
from fuzzlens.progress import silent
from fuzzlens.settings import bundled

STRATEGIES = ("adaptive", "deephunter", "random", "deepxplore", "dlfuzz", "attack")
NAMED = 600


def run_preset(name: str, data: str | None = None, **changes: Any) -> fuzzlens.Run:
    settings = load_campaign(name)
    run = fuzzlens.fuzz(settings.model, data or settings.data, preset=name, **changes)
    totals = {key: run.summary[key] for key in ("seeds", "inputs", "findings", "confirmed", "seeds_broken")}
    coverage = {criterion: round(value, 3) for criterion, value in run.coverage.items()}
    print(name, totals, coverage, f"{run.summary['seconds']:.0f} s", flush=True)
    return run


def cifar10() -> None:
    for name, model in bundled.MODELS.items():
        if model.family == "cifar10":
            accuracy = fuzzlens.measure(name, "cifar10:test", criteria="nc").accuracy
            print(f"{name}: {accuracy:.1%} of the bundled test images")
    runs = [run_preset(f"cifar10-{strategy}", passes=8000) for strategy in STRATEGIES]
    findings_sheet(runs, count=14, columns=14).save(ROOT / "docs/images/cifar10.webp", lossless=True)


def print_named_by_a_learnt_referee(run: fuzzlens.Run) -> None:
    """How many confirmed findings a pretrained backbone names rightly, which unlike a small CNN goes by shapes."""
    inputs = CampaignInputs.build(CampaignSettings.build({"model": "vgg11-slim", "device": "cpu"}))
    settings = inputs.settings.model_copy(update={"referee": "learn"})
    referee, _ = referees.learn(settings, inputs.tested, InMemoryInputs(), silent)
    confirmed = run.findings.query("verdict == 'confirmed'")[:NAMED]
    images = to_device(run.images[confirmed.index], torch.device("cpu"))
    confirmed["is_named"], _ = judge(referee, images, confirmed.label.to_numpy(), images)
    print(f"A learnt referee names {confirmed.is_named.mean():.1%} of {len(confirmed)} confirmed findings")
    print(confirmed.groupby("label_name").is_named.mean().round(2).to_dict())
    narrowest = min(spread(images, confirmed.label.to_numpy(), inputs.tested.data).values())
    print(f"Their spread in the narrowest class: {narrowest:.2f}")


def generator() -> None:
    for row in GeneratorExplorer("cifar10-photos").assess().rows():
        print(*row, sep=" | ")
    run = run_preset("cifar10-fuzzgan", inputs=1200)
    print(f"NC after 1,000 failures: {np.interp(1000, run.curves.failures, run.curves['nc:0.6']):.1%}")
    real = fuzzlens.measure("vgg11-slim", load_data("cifar10:test").images[:1000], layers="fuzzgan", criteria="nc:0.6")
    print(f"NC of 1,000 real images: {real.coverage['nc:0.6']:.1%} of {real.neurons:,} neurons")
    print_named_by_a_learnt_referee(run)
    sheet = findings_sheet([run], count=56, columns=14)
    sheet.save(ROOT / "docs/images/cifar10-generated.webp", lossless=True)


def imagenet(folder: str) -> None:
    for strategy in STRATEGIES:
        run_preset(f"imagenet-{strategy}", folder, seeds=50, passes=600)


def memory(folder: str) -> None:
    """Print the peak memory of a whole command, profiling included."""
    flags = ["--model", "timm:resnet50.a1_in1k", "--data", folder, "--profile-data", folder, "--guide", "kmnc:1000"]
    subprocess.run([sys.executable, "-m", "fuzzlens", "run", *flags, "--seeds", "100", "--inputs", "200"], check=True)
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * bytes_per_unit
    print(f"ResNet-50 with KMNC-1000: {peak / 1e9:.2f} GB at its peak")


PARTS: dict[str, Callable[..., None]] = {
    "cifar10": cifar10,
    "generator": generator,
    "imagenet": imagenet,
    "memory": memory,
}

if __name__ == "__main__":
    with scratch_home():
        if len(sys.argv) > 1:
            part, *arguments = sys.argv[1:]
            PARTS[part](*arguments)
        else:
            cifar10()
            generator()
