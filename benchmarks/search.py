"""The gradient strategies in eight seconds, and `adaptive` against `random`: `python -m benchmarks.search`.

Exits 1 if a target is missed.
"""

import sys
from typing import Any

import numpy as np

import fuzzlens
from benchmarks import ROOT, scratch_home
from benchmarks.auditor import label_kept
from benchmarks.sheets import findings_sheet
from fuzzlens.settings import files

REPEATS = 5
SECONDS, LEAST_FOUND, LEAST_KEPT = 8, 50, 0.95
SEEDS, PASSES = 500, 50_000
LEAST_RATIOS = {"lenet5": 2, "lenet4": 1, "lenet1": 1}


def repeats(preset: str, model: str | None = None, **changes: Any) -> list[fuzzlens.Run]:
    model = model or files.load(preset).model
    return [fuzzlens.fuzz(model, "mnist:test", preset=preset, random_seed=seed, **changes) for seed in range(REPEATS)]


def confirmed(runs: list[fuzzlens.Run]) -> np.ndarray:
    return np.array([run.summary["confirmed"] for run in runs])


def cells(runs: list[fuzzlens.Run]) -> str:
    counts = confirmed(runs)
    return f"{counts.mean():,.0f} ({counts.min():,}–{counts.max():,}) | {label_kept(runs, 'confirmed'):.1%}"


def gradient_strategies() -> bool:
    print(f"| Preset | Confirmed in {SECONDS} s | Label kept |")
    runs = {name: repeats(name, seconds=SECONDS) for name in ("mnist-deepxplore", "mnist-dlfuzz", "mnist-attack")}
    for preset, each in runs.items():
        print(f"| {preset} | {cells(each)} |", flush=True)
    shown = [*(each[0] for each in runs.values()), repeats("mnist-adaptive", inputs=5000)[0]]
    findings_sheet(shown, 40).save(ROOT / "docs/images/strategies.png", optimize=True)
    del runs["mnist-attack"]  # the baseline has no target
    return all(
        confirmed(each).min() >= LEAST_FOUND and label_kept(each, "confirmed") >= LEAST_KEPT for each in runs.values()
    )


def adaptive_against_random() -> bool:
    print("| Model | adaptive | Label kept | random | Label kept | Ratio |")
    met = True
    for model, least in LEAST_RATIOS.items():
        ours, blind = (repeats(name, model, seeds=SEEDS, passes=PASSES) for name in ("mnist-adaptive", "mnist-random"))
        ratio = confirmed(ours).mean() / confirmed(blind).mean()
        print(f"| {model} | {cells(ours)} | {cells(blind)} | {ratio:.2f}× |", flush=True)
        met &= bool(ratio > least)
    return met


if __name__ == "__main__":
    with scratch_home():
        sys.exit(int(not all([gradient_strategies(), adaptive_against_random()])))
