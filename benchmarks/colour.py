"""The colour presets' figures: `python -m benchmarks.colour [cifar10 | generator | imagenet FOLDER | memory FOLDER]`.

FOLDER holds photographs in folders named by ImageNet class. With no arguments, the first two are measured.
"""

import resource
import subprocess
import sys
from typing import Any

import numpy as np

import fuzzlens
from benchmarks import ROOT, scratch_home
from benchmarks.sheets import contact_sheet, findings_sheet
from fuzzlens.data import load_data
from fuzzlens.settings import bundled, files
from fuzzlens.training.explorer import GeneratorExplorer

STRATEGIES = ("adaptive", "deephunter", "random", "deepxplore", "dlfuzz", "attack")


def run_preset(name: str, data: str | None = None, **changes: Any) -> fuzzlens.Run:
    settings = files.load(name)
    run = fuzzlens.fuzz(settings.model, data or settings.data, preset=name, **changes)
    totals = {key: run.summary[key] for key in ("seeds", "inputs", "findings", "confirmed", "seeds_broken")}
    print(
        name,
        totals,
        {key: round(value, 3) for key, value in run.coverage.items()},
        f"{run.summary['seconds']:.0f} s",
        flush=True,
    )
    return run


def cifar10() -> None:
    for name in (name for name, model in bundled.MODELS.items() if model.family == "cifar10"):
        print(
            f"{name}: {fuzzlens.measure(name, 'cifar10:test', criteria='nc').accuracy:.1%} of the bundled test images"
        )
    runs = [run_preset(f"cifar10-{strategy}", passes=8000) for strategy in STRATEGIES]
    findings_sheet(runs, 14, 14).save(ROOT / "docs/images/cifar10.png", optimize=True)


def generator() -> None:
    studio = GeneratorExplorer("cifar10-vgg11")
    for row in studio.assess().rows():
        print(*row, sep=" | ")
    run = run_preset("cifar10-fuzzgan", inputs=3000, batch_size=16)
    print(f"NC after 1,000 failures: {np.interp(1000, run.curves.failures, run.curves['nc:0.6']):.1%}")
    real = fuzzlens.measure("vgg11-slim", load_data("cifar10:test").images[:1000], layers="fuzzgan", criteria="nc:0.6")
    print(f"NC of 1,000 real images: {real.coverage['nc:0.6']:.1%} of {real.neurons:,} neurons")
    first = run.findings[:56]
    captions = [f"{label}\nas {said}" for label, said in zip(first.label_name, first.prediction_name, strict=True)]
    contact_sheet(list(run.images[:56]), captions, 14, 2).save(
        ROOT / "docs/images/cifar10-generated.png", optimize=True
    )


def imagenet(folder: str) -> None:
    for strategy in STRATEGIES:
        run_preset(f"imagenet-{strategy}", folder, seeds=50, passes=600)


def memory(folder: str) -> None:
    """A whole command's peak, profile included."""
    own = ["--model", "timm:resnet50.a1_in1k", "--data", folder, "--profile-data", folder, "--guide", "kmnc:1000"]
    subprocess.run([sys.executable, "-m", "fuzzlens", "run", *own, "--seeds", "100", "--inputs", "200"], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"ResNet-50 with KMNC-1000: {peak / 1e9:.2f} GB at its peak")


if __name__ == "__main__":
    parts: dict[str, Any] = {each.__name__: each for each in (cifar10, generator, imagenet, memory)}
    with scratch_home():
        for part in sys.argv[1:2] or ["cifar10", "generator"]:
            parts[part](*sys.argv[2:])
