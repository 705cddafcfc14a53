"""Are the findings real, and does guidance help? `python -m benchmarks.findings`."""

from typing import Any

import numpy as np
import torch

import fuzzlens
from benchmarks import ROOT, scratch_home
from benchmarks.auditor import audit, label_kept
from benchmarks.sheets import findings_sheet
from fuzzlens.data import load_data
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.pixels import to_device
from fuzzlens.oracle import Referee
from fuzzlens.settings import bundled

INPUTS = 30_000
REPEATS = 5
SURE = 0.9  # the confidence that the referee needs
CPU = torch.device("cpu")


def accuracies() -> None:
    test = load_data("mnist:test")
    assert test.labels is not None
    for name, model in bundled.MODELS.items():
        if model.family == "mnist":
            accuracy = fuzzlens.measure(name, "mnist:test", criteria="nc").accuracy
            print(f"{name}: {accuracy:.2%} of the test images")
    print(f"auditor: {(audit(test.images[:]) == test.labels).mean():.2%}")

    referee = Referee(ModelSpec("mnist-referee").open(test.images, CPU), SURE)
    images = to_device(test.images[:2000], CPU)
    labels = torch.from_numpy(test.labels[:2000])

    def share_sure_of(claimed: torch.Tensor) -> float:
        _, confidence = referee.opinion(images, claimed)
        return (confidence >= SURE).float().mean().item()

    right = share_sure_of(labels)
    wrong = sum(share_sure_of((labels + shift) % 10) for shift in range(1, 10))
    print(f"On 2,000 test images the referee is sure of the true label for {right:.1%}, of a wrong one for {wrong:.2%}")


def print_row(model: str, preset: str, **changes: Any) -> None:
    runs = [
        fuzzlens.fuzz(model, "mnist:test", preset=preset, inputs=INPUTS, random_seed=seed, **changes)
        for seed in range(REPEATS)
    ]
    kmnc = [100 * run.coverage["kmnc:1000"] for run in runs]
    confirmed = [run.summary["confirmed"] for run in runs]
    cells = [
        model,
        " ".join([preset, *changes.values()]),
        f"{np.mean(kmnc):.1f}% ({min(kmnc):.1f}–{max(kmnc):.1f})",
        f"{np.mean(confirmed):.0f} ({min(confirmed)}–{max(confirmed)})",
        f"{label_kept(runs, 'confirmed'):.1%}",
        f"{label_kept(runs, 'doubtful'):.0%}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def sheet() -> None:
    run = fuzzlens.fuzz("lenet5", "mnist:test", preset="mnist-deephunter", inputs=INPUTS)
    findings_sheet([run], count=120).save(ROOT / "docs/images/findings.webp", lossless=True)


if __name__ == "__main__":
    with scratch_home():
        accuracies()
        print("| Model | Campaign | KMNC-1000 | Confirmed | Label kept, confirmed | Label kept, doubtful |")
        for name in ("lenet5", "lenet4", "lenet1"):
            print_row(name, "mnist-deephunter")
            print_row(name, "mnist-random")
        print_row("lenet5", "mnist-deephunter", strategy="deephunter:keep=1")
        print_row("lenet5", "mnist-random", strategy="random:keep=0.03")
        print_row("lenet5", "mnist-deephunter-attacks")
        sheet()
