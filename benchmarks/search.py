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
from fuzzlens.campaign.presets import load_campaign

REPEATS = 5
SECONDS = 8
LEAST_FOUND = 50
LEAST_KEPT = 0.95
SEEDS = 500
PASSES = 50_000
LEAST_RATIOS = {"lenet5": 2, "lenet4": 1, "lenet1": 1}


def repeats(preset: str, model: str | None = None, **changes: Any) -> list[fuzzlens.Run]:
    model = model or load_campaign(preset).model
    return [fuzzlens.fuzz(model, "mnist:test", preset=preset, random_seed=seed, **changes) for seed in range(REPEATS)]


def confirmed(runs: list[fuzzlens.Run]) -> np.ndarray:
    return np.array([run.summary["confirmed"] for run in runs])


def table_cells(runs: list[fuzzlens.Run]) -> str:
    counts = confirmed(runs)
    return f"{counts.mean():,.0f} ({counts.min():,}–{counts.max():,}) | {label_kept(runs, 'confirmed'):.1%}"


def meets_targets(runs: list[fuzzlens.Run]) -> bool:
    return confirmed(runs).min() >= LEAST_FOUND and label_kept(runs, "confirmed") >= LEAST_KEPT


def gradient_strategies() -> bool:
    """Print their table, draw their findings, and say whether they meet their targets."""
    print(f"| Preset | Confirmed in {SECONDS} s | Label kept |")
    by_preset = {name: repeats(name, seconds=SECONDS) for name in ("mnist-deepxplore", "mnist-dlfuzz", "mnist-attack")}
    for preset, runs in by_preset.items():
        print(f"| {preset} | {table_cells(runs)} |", flush=True)
    shown = [runs[0] for runs in by_preset.values()]
    shown.append(repeats("mnist-adaptive", inputs=5000)[0])
    findings_sheet(shown, count=40).save(ROOT / "docs/images/strategies.webp", lossless=True)
    del by_preset["mnist-attack"]  # the baseline has no target
    return all(meets_targets(runs) for runs in by_preset.values())


def adaptive_against_random() -> bool:
    """Print their table, and say whether `adaptive` leads by enough on every model."""
    print("| Model | adaptive | Label kept | random | Label kept | Ratio |")
    met = True
    for model, least_ratio in LEAST_RATIOS.items():
        adaptive = repeats("mnist-adaptive", model, seeds=SEEDS, passes=PASSES)
        unguided = repeats("mnist-random", model, seeds=SEEDS, passes=PASSES)
        ratio = confirmed(adaptive).mean() / confirmed(unguided).mean()
        print(f"| {model} | {table_cells(adaptive)} | {table_cells(unguided)} | {ratio:.2f}× |", flush=True)
        if not ratio > least_ratio:
            met = False
    return met


if __name__ == "__main__":
    with scratch_home():
        targets_met = [gradient_strategies(), adaptive_against_random()]
    sys.exit(0 if all(targets_met) else 1)
