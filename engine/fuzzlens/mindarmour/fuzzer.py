"""MindArmour's fuzzing loop, over the engine's mutators, criteria and constraints."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage import Tracker
from fuzzlens.mindarmour.config import ConfigEntry, read_config
from fuzzlens.mindarmour.methods import ATTACKS, PIXEL_METHODS
from fuzzlens.mindarmour.metrics import METRICS, ModelCoverageMetrics, coverage_by_metric
from fuzzlens.mindarmour.model import Layout, require_array, require_count
from fuzzlens.mindarmour.mutation import mutate
from fuzzlens.models.devices import default_batch_size
from fuzzlens.models.outputs import predicted_classes
from fuzzlens.models.pixels import to_bytes, to_unit
from fuzzlens.mutators import Target
from fuzzlens.oracle import satisfies
from fuzzlens.settings.constraints import ConstraintSettings

# Each name that `eval_metrics` may hold, with its key in the report.
_REPORT_KEYS = {
    "accuracy": "Accuracy",
    "attack_success_rate": "Attack_success_rate",
    "kmnc": "Neural_coverage_KMNC",
    "nbc": "Neural_coverage_NBC",
    "snac": "Neural_coverage_SNAC",
}


@dataclass(frozen=True)
class _Sample:
    """A seed or a mutant.

    Attributes:
        image: uint8 `[C, H, W]`.
        one_hot: its seed's label, as the caller gave it.
        pixel_methods_only: it has had its one affine method or attack, so its mutants may have no other.
        method: the method that made it, if any.
    """

    image: Tensor
    one_hot: np.ndarray
    pixel_methods_only: bool = False
    method: str | None = None

    @property
    def label(self) -> int:
        return int(self.one_hot.argmax())


@dataclass(frozen=True)
class _Result:
    """A sample, with the model's own output for it and the class that this means."""

    sample: _Sample
    output: np.ndarray
    prediction: int


class Fuzzer:
    """Coverage-guided fuzzing after DeepHunter. The arguments are those of `ModelCoverageMetrics`.

    `constraint` is ours: a campaign's constraint, such as `alpha-beta`, which a pixel method or an attack must keep
    against its parent. MindArmour's own check refuses nothing in [0, 1], and so neither does the default.
    """

    def __init__(
        self,
        target_model: Any,
        train_dataset: np.ndarray,
        neuron_num: int,
        segmented_num: int = 1000,
        *,
        constraint: str = "none",
    ) -> None:
        self._metrics = ModelCoverageMetrics(target_model, neuron_num, segmented_num, train_dataset)
        self._reader = self._metrics.reader
        self._constraint = ConstraintSettings.parse(constraint)

    def fuzzing(
        self,
        mutate_config: list[dict[str, Any]],
        initial_seeds: list[Any],
        coverage_metric: str = "KMNC",
        eval_metrics: Any = "auto",
        max_iters: int = 10000,
        mutate_num_per_seed: int = 20,
    ) -> tuple[list[np.ndarray], list[np.ndarray], list[np.ndarray], list[str | None], dict[str, float | None]]:
        """Mutate up to `max_iters` seeds, and queue the mutants that raise `coverage_metric` as seeds in turn.

        `initial_seeds` is `[[image, one-hot label], ...]`, and is left as it was. `numpy.random.seed` fixes the result.

        Returns:
            Every valid mutant, its one-hot label, the model's output for it and its method; then the report.
        """
        entries = read_config(mutate_config)
        wanted_metrics = _read_eval_metrics(eval_metrics)
        if coverage_metric not in METRICS:
            raise ValueError(f"coverage_metric must be one of {', '.join(METRICS)}, not {coverage_metric!r}.")
        parents_left = require_count("max_iters", max_iters)
        mutants_per_parent = require_count("mutate_num_per_seed", mutate_num_per_seed)
        layout, queue = self._read_seeds(initial_seeds)

        rng = np.random.default_rng(np.random.randint(2**31))
        batch_size = default_batch_size(queue[0].image.shape, self._reader.device)
        parents_per_batch = max(1, batch_size // mutants_per_parent)
        tracker = self._metrics.new_tracker()
        for start in range(0, len(queue), batch_size):
            self._evaluate(queue[start : start + batch_size], tracker)  # so a mutant must add to what the seeds cover

        results: list[_Result] = []
        while queue and parents_left:
            parent_count = min(len(queue), parents_left, parents_per_batch)
            parents = [queue.pop(rng.integers(len(queue))) for _ in range(parent_count)]
            parents_left -= parent_count
            mutants = self._mutants(parents, mutants_per_parent, entries, rng)
            batch_results, gains = self._evaluate(mutants, tracker)
            results += batch_results
            queue += [mutant for mutant, gain in zip(mutants, gains[coverage_metric], strict=True) if gain]

        images = [_in_callers_layout(result.sample.image, layout) for result in results]
        labels = [result.sample.one_hot.copy() for result in results]
        outputs = [result.output for result in results]
        methods = [result.sample.method for result in results]
        return images, labels, outputs, methods, _report(results, tracker, wanted_metrics)

    fuzz_testing = fuzzing  # as MindArmour's own example calls it

    def _read_seeds(self, seeds: Any) -> tuple[Layout, list[_Sample]]:
        """Check `initial_seeds`, and return the layout of their images and a sample for each."""
        if not isinstance(seeds, list) or not all(isinstance(seed, list | tuple) for seed in seeds):
            raise TypeError("initial_seeds must be a list of [image, one-hot label] lists.")
        if not seeds or any(len(seed) != 2 for seed in seeds):
            raise ValueError("initial_seeds must hold at least one seed, and each must be [image, one-hot label].")
        images = np.stack([require_array("A seed's image", image) for image, _ in seeds])
        labels = [require_array("A seed's label", label) for _, label in seeds]
        classes = self._reader.model.classes
        if any(label.size != classes for label in labels):
            raise ValueError(f"Each label must be one-hot over the model's {classes} classes.")
        layout = replace(Layout.of("initial_seeds", images), scale=self._reader.layout.scale)
        if not 0 <= images.min() <= images.max() <= layout.scale:
            raise ValueError(
                f"The seeds run from {images.min():.3g} to {images.max():.3g}, and mutation needs plain pixels "
                f"from 0 to {layout.scale}, like train_dataset's. Normalise inside the model instead."
            )
        rounded = to_bytes(layout.to_pixels(images, self._reader.device))
        return layout, [_Sample(image, label) for image, label in zip(rounded, labels, strict=True)]

    def _evaluate(self, samples: list[_Sample], tracker: Tracker) -> tuple[list[_Result], dict[str, list[int]]]:
        """Run the model on the samples, and add them to the coverage. Return their results, and gains by metric."""
        reading, outputs = self._reader.read(to_unit(torch.stack([sample.image for sample in samples])))
        gains = tracker.update(reading, reading.finite).tolist()
        predictions = predicted_classes(reading.logits).tolist()
        results = [
            _Result(sample, output, prediction)
            for sample, output, prediction in zip(samples, outputs.cpu().numpy(), predictions, strict=True)
        ]
        return results, dict(zip(METRICS, gains, strict=True))

    def _mutants(
        self, parents: list[_Sample], mutants_per_parent: int, entries: list[ConfigEntry], rng: np.random.Generator
    ) -> list[_Sample]:
        """Each parent's valid mutants or, if it has none, the parent itself with no method."""
        sources = [parent for parent in parents for _ in range(mutants_per_parent)]
        chosen_entries = _choose_entries(sources, entries, rng)
        attempts: list[_Sample | None] = [None] * len(sources)
        for index in np.unique(chosen_entries).tolist():
            rows = np.flatnonzero(chosen_entries == index).tolist()
            mutated = self._mutate([sources[row] for row in rows], entries[index], rng)
            for row, mutant in zip(rows, mutated, strict=True):
                attempts[row] = mutant

        mutants = []
        for number, parent in enumerate(parents):
            start = number * mutants_per_parent
            valid = [mutant for mutant in attempts[start : start + mutants_per_parent] if mutant is not None]
            mutants += valid or [replace(parent, method=None)]
        return mutants

    def _mutate(self, parents: list[_Sample], entry: ConfigEntry, rng: np.random.Generator) -> list[_Sample | None]:
        """One mutant of each parent by one entry's method, or None where it breaks the constraint."""
        before = torch.stack([parent.image for parent in parents])
        labels = torch.tensor([parent.label for parent in parents], device=before.device)
        target = Target(labels, self._reader.model.loss_gradient)
        after = to_bytes(mutate(entry, to_unit(before), target, self._reader.layout.scale, rng))

        is_pixel_method = entry.method in PIXEL_METHODS
        is_affine = not is_pixel_method and entry.method not in ATTACKS
        references = after if is_affine else before  # the constraint limits changes of value, and not of position
        allowed = satisfies(self._constraint, after, references).tolist()
        mutants: list[_Sample | None] = []
        for parent, image, is_allowed in zip(parents, after, allowed, strict=True):
            pixel_methods_only = parent.pixel_methods_only or not is_pixel_method
            mutant = replace(parent, image=image, pixel_methods_only=pixel_methods_only, method=entry.method)
            mutants.append(mutant if is_allowed else None)
        return mutants


def _choose_entries(samples: list[_Sample], entries: list[ConfigEntry], rng: np.random.Generator) -> np.ndarray:
    """For each sample, the index of a random entry among those that it may have."""
    pixel_entries = [index for index, entry in enumerate(entries) if entry.method in PIXEL_METHODS]
    among_pixel_entries = rng.choice(pixel_entries, len(samples))
    among_all_entries = rng.integers(len(entries), size=len(samples))
    return np.where([sample.pixel_methods_only for sample in samples], among_pixel_entries, among_all_entries)


def _in_callers_layout(image: Tensor, layout: Layout) -> np.ndarray:
    batch_of_one = layout.from_pixels(to_unit(image[None]))
    return batch_of_one[0].cpu().numpy()


def _read_eval_metrics(metrics: Any) -> list[str]:
    """The names in `eval_metrics`, in lower case."""
    if isinstance(metrics, str):
        if metrics != "auto":
            raise ValueError(f"eval_metrics must be 'auto' or a list of names, not {metrics!r}.")
        return list(_REPORT_KEYS)
    if not isinstance(metrics, list | tuple) or not all(isinstance(name, str) for name in metrics):
        raise TypeError("eval_metrics must be 'auto', or a list or tuple of str.")
    for name in metrics:
        if name.lower() not in _REPORT_KEYS:
            raise ValueError(f"Unknown metric {name!r}. Choose from: {', '.join(_REPORT_KEYS)}.")
    return [name.lower() for name in metrics]


def _report(results: list[_Result], tracker: Tracker, wanted_metrics: list[str]) -> dict[str, float | None]:
    attacked = [result for result in results if result.sample.method in ATTACKS]
    values: dict[str, float | None] = {
        "accuracy": _accuracy(results),
        "attack_success_rate": 1 - _accuracy(attacked) if attacked else None,
    }
    for metric, coverage in coverage_by_metric(tracker).items():
        values[metric.lower()] = coverage
    return {_REPORT_KEYS[name]: values[name] for name in wanted_metrics}


def _accuracy(results: list[_Result]) -> float:
    return float(np.mean([result.prediction == result.sample.label for result in results]))
