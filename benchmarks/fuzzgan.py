"""The bundled generator beside the FuzzGAN paper's figures: `python -m benchmarks.fuzzgan`.

Exits 1 if a target is missed.
"""

import sys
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
CPU = torch.device("cpu")


def campaign(**changes: Any) -> fuzzlens.Run:
    return fuzzlens.fuzz("lenet1", "mnist:test", preset="mnist-fuzzgan", **changes)


def failures() -> tuple[float, float, float]:
    """Errors, label kept and least spread over 5,000 images aimed at random neurons. No failure is left out."""
    run = campaign(strategy="fuzzgan:aim=any", inputs=5000)
    images, findings, total = run.images, run.findings, run.summary["failures"]
    labels, weights = findings.label.to_numpy(), findings.repeats.to_numpy() + 1
    every, classes = images.repeat(weights, 0), labels.repeat(weights)  # a near-duplicate stands in as a copy
    order = np.random.default_rng(0).permutation(total)
    spreads = spread(to_device(every[order], CPU), classes[order], load_data("mnist:train"))
    captions = [f"{label} as {prediction}" for label, prediction in zip(labels, findings.prediction, strict=True)]
    contact_sheet(list(images[:120]), captions[:120], 20, 2).save(ROOT / "docs/images/generated.png", optimize=True)
    print(f"spread by class: {np.round(list(spreads.values()), 2)}")
    print(f"confirmed: {run.summary['confirmed'] / len(images):.1%} of the findings")
    return total / 5000, float((audit(every) == classes).mean()), min(spreads.get(label, 0) for label in range(10))


@torch.no_grad()
def errors_without_poses() -> float:
    """How much of the error rate the strokes earn by themselves, before they are shifted, turned and stretched."""
    generator, rng = GeneratorFile.load(locate_generator("mnist-lenet1"), CPU).steered, np.random.default_rng(0)
    labels, neurons = torch.from_numpy(rng.integers(10, size=2000)), rng.integers(generator.starts[-1], size=2000)
    images, _ = generator.draw(draw_noise(rng, 2000, CPU), labels, neurons)
    return float((load_network("lenet1").module.eval()(images).argmax(1) != labels).float().mean())


def failures_to_full_coverage(aim: str) -> list[float]:
    """Algorithm 1 as printed: one image at a time, until every neuron is covered."""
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
    samples = np.random.default_rng(0).permutation(load_data("mnist:test").images[:])[: 100 * REPEATS]
    measurements = (
        fuzzlens.measure("lenet1", each, layers="fuzzgan", criteria="nc:0.6") for each in np.split(samples, REPEATS)
    )
    return [each.coverage["nc:0.6"] for each in measurements]


def repair() -> dict[str, Any]:
    """As in the paper: 1,000 findings to train on, 1,000 held out, five epochs."""
    settings = RepairSettings(runs=(campaign(inputs=5000).id,))
    store = create_run(settings)
    worker.work(store)
    for row in job_summary.repair_rows(store.meta("report"), settings.fresh_inputs):
        print(*row, sep=" | ")
    return store.meta("report")["accuracy"]


def main() -> int:
    for row in GeneratorExplorer("mnist-lenet1").assess().rows():
        print(*row, sep=" | ")
    errors, kept, least_spread = failures()
    print(f"errors without poses: {errors_without_poses():.1%}")
    aimed, unaimed, real = failures_to_full_coverage("uncovered"), failures_to_full_coverage("any"), real_coverage()
    print(f"failures to 100% NC: {sorted(aimed)}; aimed at any neuron: {sorted(unaimed)}")
    print(f"NC of 100 real images: {np.mean(real):.1%} ({min(real):.1%}–{max(real):.1%})")
    accuracy = repair()
    mixed, clean = (100 * (accuracy[key]["repaired"] - accuracy[key]["original"]) for key in ("mixed", "clean"))
    results = {
        f"errors {errors:.1%}": errors >= 0.6,
        f"label kept {kept:.1%}": kept >= 0.9,
        f"least spread {least_spread:.2f}": least_spread >= 0.6,
        f"100% NC within {max(aimed)} failures": max(aimed) <= 100,
        f"mixed set {mixed:+.1f} points": mixed >= 28,
        f"clean accuracy {clean:+.2f} points": clean >= -0.2,
    }
    for text, met in results.items():
        print(f"{text}: {'met' if met else 'MISSED'}")
    return int(not all(results.values()))


if __name__ == "__main__":
    with scratch_home():
        sys.exit(main())
