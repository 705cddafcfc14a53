"""The survey against `random` and `adaptive`, in weaknesses: `python -m benchmarks.survey`.

`digits` and `cifar10` narrow it to one table, and `photos FOLDER` measures labelled photographs of ImageNet's classes.
It exits 1 if a target is missed.
"""

import sys
from typing import Any

import numpy as np
import pandas as pd

import fuzzlens
from benchmarks import scratch_home
from benchmarks.auditor import label_kept
from fuzzlens.campaign.presets import load_campaign

BASELINES = ("adaptive", "random")
LEAST_RATIO = 1.5
LARGEST_SHARE = 0.3
LEAST_KEPT = 0.97


def of_one_mutator(run: fuzzlens.Run) -> pd.DataFrame:
    weaknesses = run.weaknesses
    return weaknesses[~weaknesses.needs.str.contains(" ")]


def compare(
    preset: str, model: str, data: str, repeats: int, **changes: Any
) -> tuple[list[fuzzlens.Run], float, float]:
    """Print a row. The results are the survey's runs, its lead over the better baseline, and its largest mutator."""
    runs = {}
    means = {}
    cells = []
    for strategy in ("survey", *BASELINES):
        runs[strategy] = [
            fuzzlens.fuzz(model, data, preset=preset, strategy=strategy, random_seed=seed, **changes)
            for seed in range(repeats)
        ]
        counts = [len(of_one_mutator(run)) for run in runs[strategy]]
        means[strategy] = float(np.mean(counts))
        cells.append(f"{means[strategy]:.0f} ({min(counts)}–{max(counts)})")
    surveys = runs["survey"]
    ratio = means["survey"] / max(means[baseline] for baseline in BASELINES)
    largest_share = max(of_one_mutator(run).needs.value_counts(normalize=True).max() for run in surveys)
    combined = np.mean([run.summary["combined_weaknesses"] for run in surveys])
    print(f"| {model} | {' | '.join(cells)} | {ratio:.2f}× | {largest_share:.0%} | {combined:.0f} |", flush=True)
    for strategy, own in runs.items():
        severity = pd.concat([of_one_mutator(run) for run in own]).severity.median()
        seeds = np.mean([run.summary["seeds_broken"] for run in own])
        print(f"  {strategy}: median mildest severity {severity:.1f}, {seeds:.0f} seeds broken", flush=True)
    return surveys, ratio, largest_share


def digits() -> bool:
    met = True
    for model in ("lenet5", "lenet4", "lenet1"):
        surveys, ratio, largest_share = compare("mnist-survey", model, "mnist:test", 3, seeds=500, passes=50_000)
        kept = label_kept(surveys, "confirmed")
        print(f"  The auditor sees the label in {kept:.1%} of the survey's confirmed findings.", flush=True)
        if ratio < LEAST_RATIO or largest_share > LARGEST_SHARE or kept < LEAST_KEPT:
            met = False
    return met


def cifar10() -> bool:
    _, ratio, _ = compare("cifar10-survey", "vgg11-slim", "cifar10:test", 1, seeds=500, passes=50_000)
    return ratio > 1


def photos(folder: str) -> bool:
    _, ratio, _ = compare("imagenet-survey", load_campaign("imagenet-survey").model, folder, 2, passes=400)
    return ratio > 1


if __name__ == "__main__":
    print("| Model | survey | adaptive | random | Ratio | Largest mutator | Pairs |")
    with scratch_home():
        if sys.argv[1:2] == ["photos"]:
            targets_met = [photos(sys.argv[2])]
        else:
            tables = {"digits": digits, "cifar10": cifar10}
            targets_met = [tables[name]() for name in sys.argv[1:] or tables]
    sys.exit(0 if all(targets_met) else 1)
