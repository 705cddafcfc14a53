"""The bundled generator beside the FuzzGAN paper's figures: `python -m benchmarks.fuzzgan`.

Exits 1 if a target is missed.
"""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

import fuzzlens
from benchmarks import ROOT, scratch_home
from benchmarks.auditor import audit
from benchmarks.sheets import contact_sheet
from fuzzlens import worker
from fuzzlens.data import load_data
from fuzzlens.gan.generator_file import GeneratorFile
from fuzzlens.gan.learning import draw_noise
from fuzzlens.gan.quality import spread
from fuzzlens.models import load_network
from fuzzlens.models.pixels import to_device
from fuzzlens.presentation import job_summary
from fuzzlens.runs import create_run, locate_generator
from fuzzlens.settings.repair import RepairSettings
from fuzzlens.training.explorer import GeneratorExplorer

REPEATS = 10
IMAGES = 5000
CPU = torch.device("cpu")


def campaign(**changes: Any) -> fuzzlens.Run:
    return fuzzlens.fuzz("lenet1", "mnist:test", preset="mnist-fuzzgan", **changes)


@dataclass(frozen=True)
class FailureQuality:
    """The share of images that the model gets wrong, the share of those that keep their label, and their variety."""

    error_rate: float
    label_kept: float
    least_spread: float  # over the classes


def assess_failures() -> FailureQuality:
    """The quality of images that are aimed at random neurons. No failure is left out."""
    run = campaign(strategy="fuzzgan:aim=any", inputs=IMAGES)
    findings = run.findings
    failure_count = run.summary["failures"]
    # Near-duplicates are not stored, so a copy of the finding stands in for each.
    copies = findings.repeats.to_numpy() + 1
    images = run.images.repeat(copies, 0)
    labels = findings.label.to_numpy().repeat(copies)
    order = np.random.default_rng(0).permutation(failure_count)
    spreads = spread(to_device(images[order], CPU), labels[order], load_data("mnist:train"))

    first = findings[:120]
    captions = [f"{label} as {prediction}" for label, prediction in zip(first.label, first.prediction, strict=True)]
    sheet = contact_sheet(list(run.images[: len(first)]), captions, columns=20, zoom=2)
    sheet.save(ROOT / "docs/images/generated.png", optimize=True)
    print(f"spread by class: {np.round(list(spreads.values()), 2)}")
    print(f"confirmed: {run.summary['confirmed'] / len(findings):.1%} of the findings")
    return FailureQuality(
        error_rate=failure_count / IMAGES,
        label_kept=float((audit(images) == labels).mean()),
        least_spread=min(spreads.get(label, 0) for label in range(10)),
    )


@torch.no_grad()
def errors_without_poses() -> float:
    """How much of the error rate the strokes earn by themselves, before they are shifted, turned and stretched."""
    count = 2000
    generator = GeneratorFile.load(locate_generator("mnist-lenet1"), CPU).steered
    rng = np.random.default_rng(0)
    labels = torch.from_numpy(rng.integers(10, size=count))
    neuron_count = generator.starts[-1]
    neurons = rng.integers(neuron_count, size=count)
    images, _ = generator.draw(draw_noise(rng, count, CPU), labels, neurons)
    predictions = load_network("lenet1").module.eval()(images).argmax(1)
    return float((predictions != labels).float().mean())


def failures_to_full_coverage(aim: str) -> list[float]:
    """Each repeat's failures until every neuron is covered, one image at a time as in the paper's Algorithm 1."""
    runs = [
        campaign(
            strategy=f"fuzzgan:aim={aim}",
            batch_size=1,
            coverage=1,
            inputs=1500,
            criteria=[],
            referee="none",
            random_seed=seed,
        )
        for seed in range(REPEATS)
    ]
    return [run.summary["failures"] if run.coverage["nc:0.6"] == 1 else np.inf for run in runs]


def real_coverage() -> list[float]:
    """The neuron coverage of each of several samples of 100 real images."""
    shuffled = np.random.default_rng(0).permutation(load_data("mnist:test").images[:])
    samples = np.split(shuffled[: 100 * REPEATS], REPEATS)
    return [
        fuzzlens.measure("lenet1", sample, layers="fuzzgan", criteria="nc:0.6").coverage["nc:0.6"] for sample in samples
    ]


def repair() -> dict[str, Any]:
    """The accuracies around a repair like the paper's: 1,000 findings to train on, 1,000 held out, five epochs."""
    settings = RepairSettings(runs=(campaign(inputs=IMAGES).id,))
    store = create_run(settings)
    worker.work(store)
    for row in job_summary.repair_rows(store.meta("report"), settings.fresh_inputs):
        print(*row, sep=" | ")
    return store.meta("report")["accuracy"]


def main() -> int:
    for row in GeneratorExplorer("mnist-lenet1").assess().rows():
        print(*row, sep=" | ")
    quality = assess_failures()
    print(f"errors without poses: {errors_without_poses():.1%}")
    aimed = failures_to_full_coverage("uncovered")
    unaimed = failures_to_full_coverage("any")
    real = real_coverage()
    print(f"failures to 100% NC: {sorted(aimed)}; aimed at any neuron: {sorted(unaimed)}")
    print(f"NC of 100 real images: {np.mean(real):.1%} ({min(real):.1%}–{max(real):.1%})")
    accuracy = repair()
    mixed = 100 * (accuracy["mixed"]["repaired"] - accuracy["mixed"]["original"])
    clean = 100 * (accuracy["clean"]["repaired"] - accuracy["clean"]["original"])
    results = {
        f"errors {quality.error_rate:.1%}": quality.error_rate >= 0.6,
        f"label kept {quality.label_kept:.1%}": quality.label_kept >= 0.9,
        f"least spread {quality.least_spread:.2f}": quality.least_spread >= 0.6,
        f"100% NC within {max(aimed)} failures": max(aimed) <= 100,
        f"mixed set {mixed:+.1f} points": mixed >= 28,
        f"clean accuracy {clean:+.2f} points": clean >= -0.2,
    }
    for text, met in results.items():
        print(f"{text}: {'met' if met else 'MISSED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    with scratch_home():
        sys.exit(main())
