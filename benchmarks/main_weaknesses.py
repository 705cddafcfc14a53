"""Whether main weaknesses repeat, and their intervals hold: `python -m benchmarks.main_weaknesses [MODEL...]`.

Each of five random seeds splits the test images in two, and each half gets a survey at its preset's budget. Two main
weaknesses are the same if they have the same change and wrong class, and a true class in common. Each interval is held
against the rate on all the images of the other half. It exits 1 if a target is missed.
"""

import sys
from typing import Any

import numpy as np

import fuzzlens
from benchmarks import scratch_home
from fuzzlens.campaign.presets import load_campaign
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models import Classifier
from fuzzlens.models.pixels import to_device
from fuzzlens.mutators.severity import apply_condition
from fuzzlens.settings.mutators import MutatorSettings

# By model: its preset, and how many of ten must be shared.
TARGETS = {
    "lenet5": ("mnist-survey", 7),
    "lenet4": ("mnist-survey", 7),
    "lenet1": ("mnist-survey", 7),
    "vgg11-slim": ("cifar10-survey", 6),
}
LEAST_HELD = 0.9
RANDOM_SEEDS = range(5, 10)  # the method was settled on 0 to 4
_BATCH = 250


def are_the_same(first: dict[str, Any], second: dict[str, Any]) -> bool:
    has_same_outcome = (first["needs"], first["prediction"]) == (second["needs"], second["prediction"])
    return has_same_outcome and bool(set(first["labels"]) & set(second["labels"]))


def uniform_rate(
    weakness: dict[str, Any], model: Classifier, images: np.ndarray, labels: np.ndarray, fill: str
) -> float:
    """The weakness's rate on all these images, with the changes that a scorecard makes."""
    own = np.isin(labels, weakness["labels"])
    clean = to_device(images[own], model.device)
    keys = np.arange(len(clean))

    def answers(names: list[str]) -> np.ndarray:
        changed = clean
        for name in sorted(names, key=lambda name: MutatorSettings.members[name].kind != "geometric"):
            offset = 10**5 * weakness["needs"].index(name)
            changed = apply_condition(name, changed, weakness["severity"], keys + offset, fill)
        return model.predict(changed, _BATCH).cpu().numpy()

    after = answers(weakness["needs"])
    is_turned = after != labels[own] if weakness["prediction"] is None else after == weakness["prediction"]
    if len(weakness["needs"]) > 1:
        for name in weakness["needs"]:
            is_turned &= answers([name]) == labels[own]
    return float(is_turned[answers([]) == labels[own]].mean())


def measure(name: str) -> bool:
    preset, least_shared = TARGETS[name]
    tested = ModelUnderTest.open(load_campaign(preset, {"model": name}), InMemoryInputs())
    images = tested.data.images[:]
    labels = tested.data.labels
    assert labels is not None
    shared = []
    has_held = []
    pairs = []
    for seed in RANDOM_SEEDS:
        halves = np.array_split(np.random.default_rng(seed).permutation(len(images)), 2)
        found = []
        for own, other in (halves, halves[::-1]):
            run = fuzzlens.fuzz(name, images[own], labels[own], preset=preset, **_of_the_preset(preset, seed))
            weaknesses = run.summary["main_weaknesses"]
            found.append(weaknesses)
            pairs.append(sum(len(weakness["needs"]) > 1 for weakness in weaknesses))
            for weakness in weaknesses:
                rate = uniform_rate(
                    weakness, tested.model, images[other], labels[other], run.store.require_setup().fill
                )
                has_held.append(weakness["low"] <= rate <= weakness["high"])
            print(*run.main_weaknesses.sentence, "", sep="\n", file=sys.stderr)
        shared.append(sum(any(are_the_same(first, second) for second in found[1]) for first in found[0]))
        print(f"{name}, random seed {seed}: {shared[-1]} shared", file=sys.stderr, flush=True)
    cells = f"{np.mean(shared):.1f} ({min(shared)}–{max(shared)}) | {sum(has_held)} of {len(has_held)}"
    print(f"| {name} | {cells} | {np.mean(pairs):.1f} |", flush=True)
    return bool(np.mean(shared) >= least_shared and np.mean(has_held) >= LEAST_HELD)


def _of_the_preset(preset: str, seed: int) -> dict[str, Any]:
    """What giving other data would otherwise take away from the preset."""
    settings = load_campaign(preset)
    return {"profile_data": settings.profile_data, "referee": settings.referee, "random_seed": seed}


if __name__ == "__main__":
    print("| Model | Shared, of ten | Intervals that hold | Pairs |")
    with scratch_home():
        targets_met = [measure(name) for name in sys.argv[1:] or TARGETS]
    sys.exit(0 if all(targets_met) else 1)
