"""How often a diff's verdict is wrong, how small a regression it finds, and what a diff costs.

python -m benchmarks.diff
"""

import time

import numpy as np

import fuzzlens
from benchmarks import scratch_home
from benchmarks.simulated_answers import CONDITIONS, simulate_pair
from fuzzlens.diffs.results import DiffResults, compare_models
from fuzzlens.diffs.store import DiffStore
from fuzzlens.runs.catalogue import open_store
from fuzzlens.stats.paired import Verdict

PAIRS = 200
SIZES = (100, 300, 1000)
LOSSES = (0.05, 0.10, 0.20)
_MODELS = ("lenet1", "lenet4")
_MANY_PAIRS = 2000
_REAL_IMAGES = 2000


def false_verdicts_of_simulated_models(images: int, count: int = PAIRS) -> int:
    """The pairs range from nearly the same model to two that fail on quite different images."""
    pairs = (simulate_pair(seed, images, own=(0.1, 0.5, 1.5)[seed % 3]) for seed in range(count))
    return sum(compare_models(*pair, CONDITIONS).verdict != Verdict.NO_CLEAR_DIFFERENCE for pair in pairs)


def shuffled_pair(results: DiffResults, images: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Two equally good models that err as real ones do: for each image, a coin says which gets whose real answers."""
    rng = np.random.default_rng(seed)
    rows = rng.choice(results.images, images, replace=False)
    is_swapped = rng.random((images, 1)) < 0.5
    old = results.old_is_right[rows]
    new = results.new_is_right[rows]
    return np.where(is_swapped, new, old), np.where(is_swapped, old, new), results.answers.labels[rows]


def false_verdicts_of_shuffled_models(results: DiffResults, images: int) -> int:
    names = list(results.comparison.conditions)
    pairs = (shuffled_pair(results, images, seed) for seed in range(PAIRS))
    return sum(compare_models(*pair, names).verdict != Verdict.NO_CLEAR_DIFFERENCE for pair in pairs)


def regressions_found(results: DiffResults, images: int, loss: float) -> int:
    """In how many shuffled pairs a loss of accuracy, planted at random inputs of one condition, is found there."""
    names = list(results.comparison.conditions)
    found = 0
    for seed in range(PAIRS):
        old, new, labels = shuffled_pair(results, images, seed)
        name = names[seed % len(names)]
        columns = results.columns(results.part(name))
        chance = loss / new[:, columns].mean()
        # Whole images are broken, at every severity, which is the hardest kind of loss to be sure of.
        is_broken = np.random.default_rng([seed, 1]).random((images, 1)) < chance
        new[:, columns] &= ~is_broken
        comparison = compare_models(old, new, labels, names)
        changes = [comparison.conditions[name], *comparison.classes_under[name].values()]
        changes += [change for (condition, _), change in comparison.cells.items() if condition == name]
        found += any(change.is_worse for change in changes)
    return found


def main() -> None:
    start = time.process_time()
    diff = fuzzlens.diff(*_MODELS, "mnist:test", images=_REAL_IMAGES, device="cpu")
    diff_seconds = time.process_time() - start
    results = DiffResults.require(open_store(diff.id, DiffStore))

    print(f"Of {PAIRS} pairs:")
    print("images  false verdicts, simulated  false verdicts, shuffled", *(f"{loss:.0%} found" for loss in LOSSES))
    for images in SIZES:
        false = (false_verdicts_of_simulated_models(images), false_verdicts_of_shuffled_models(results, images))
        print(images, *false, *(regressions_found(results, images, loss) for loss in LOSSES), sep="\t", flush=True)

    false_in_many = false_verdicts_of_simulated_models(SIZES[-1], _MANY_PAIRS)
    print(f"Of {_MANY_PAIRS} simulated pairs on {SIZES[-1]} images, {false_in_many} get a false verdict.")

    start = time.process_time()
    for model in _MODELS:
        fuzzlens.scorecard(model, "mnist:test", images=_REAL_IMAGES, device="cpu")
    print(f"A diff takes {diff_seconds / (time.process_time() - start):.2f} of the CPU time of two scorecards.")


if __name__ == "__main__":
    with scratch_home():
        main()
