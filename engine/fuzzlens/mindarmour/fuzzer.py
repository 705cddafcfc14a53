"""MindArmour's fuzzing loop, over the engine's mutators, criteria and constraints."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzlens.mindarmour.config import ATTACKS, PIXEL_METHODS, Entry, read_config
from fuzzlens.mindarmour.metrics import METRICS, ModelCoverageMetrics
from fuzzlens.mindarmour.model import Layout, require_array, require_count
from fuzzlens.mindarmour.mutation import mutate
from fuzzlens.models.devices import default_batch_size
from fuzzlens.models.pixels import to_bytes, to_unit
from fuzzlens.mutators import Target
from fuzzlens.oracle import satisfies
from fuzzlens.settings.constraints import ConstraintSettings

_REPORT_KEYS = {"accuracy": "Accuracy", "attack_success_rate": "Attack_success_rate"}
_REPORT_KEYS |= {name.lower(): f"Neural_coverage_{name}" for name in METRICS}


@dataclass(frozen=True)
class _Sample:
    image: Tensor  # uint8 [C, H, W]
    seed: int
    flagged: bool = False  # it has had its one affine method or attack
    method: str | None = None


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
        self._reader, self._constraint = self._metrics.reader, ConstraintSettings.parse(constraint)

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
        entries, wanted = read_config(mutate_config), _read_eval_metrics(eval_metrics)
        if coverage_metric not in METRICS:
            raise ValueError(f"coverage_metric must be one of {', '.join(METRICS)}, not {coverage_metric!r}.")
        turns, each = require_count("max_iters", max_iters), require_count("mutate_num_per_seed", mutate_num_per_seed)
        layout, images, one_hot = self._read_seeds(initial_seeds)
        labels, tracker = torch.tensor([label.argmax() for label in one_hot]), self._metrics.new_tracker()
        batch, rng = (
            default_batch_size(images.shape[1:], images.device),
            np.random.default_rng(np.random.randint(2**31)),
        )
        for part in images.split(batch):
            reading = self._reader.read(to_unit(part))[0]
            tracker.update(reading, reading.finite)
        queue, samples, outputs, answers = [_Sample(image, seed) for seed, image in enumerate(images)], [], [], []
        while queue and turns:
            parents = [
                queue.pop(rng.integers(len(queue))) for _ in range(min(len(queue), turns, max(1, batch // each)))
            ]
            mutants, turns = self._mutants(parents, each, entries, labels, rng), turns - len(parents)
            reading, output = self._reader.read(to_unit(torch.stack([mutant.image for mutant in mutants])))
            gains = tracker.update(reading, reading.finite)[METRICS.index(coverage_metric)].tolist()
            queue += [mutant for mutant, gain in zip(mutants, gains, strict=True) if gain]
            samples += mutants
            outputs += list(output.cpu().numpy())
            answers += reading.logits.argmax(1).tolist()
        methods, seeds = [sample.method for sample in samples], [sample.seed for sample in samples]
        report = _report(np.array(answers) == labels.numpy()[seeds], methods, list(tracker.compute().values()))
        pictures = [layout.from_pixels(to_unit(sample.image[None]))[0].cpu().numpy() for sample in samples]
        truths = [one_hot[seed].copy() for seed in seeds]
        return pictures, truths, outputs, methods, {_REPORT_KEYS[name]: report[name] for name in wanted}

    fuzz_testing = fuzzing  # as MindArmour's own example calls it

    def _read_seeds(self, seeds: Any) -> tuple[Layout, Tensor, list[np.ndarray]]:
        if not isinstance(seeds, list) or not all(isinstance(seed, list | tuple) for seed in seeds):
            raise TypeError("initial_seeds must be a list of [image, one-hot label] lists.")
        if not seeds or any(len(seed) != 2 for seed in seeds):
            raise ValueError("initial_seeds must hold at least one seed, and each must be [image, one-hot label].")
        images = np.stack([require_array("A seed's image", image) for image, _ in seeds])
        one_hot, classes = [require_array("A seed's label", label) for _, label in seeds], self._reader.model.classes
        if any(label.size != classes for label in one_hot):
            raise ValueError(f"Each label must be one-hot over the model's {classes} classes.")
        layout = replace(Layout.of("initial_seeds", images), scale=self._reader.layout.scale)
        if not 0 <= images.min() <= images.max() <= layout.scale:
            raise ValueError(
                f"The seeds run from {images.min():.3g} to {images.max():.3g}, and mutation needs plain pixels "
                f"from 0 to {layout.scale}, like train_dataset's. Normalise inside the model instead."
            )
        return layout, to_bytes(layout.to_pixels(images, self._reader.device)), one_hot

    def _mutants(
        self, parents: list[_Sample], each: int, entries: list[Entry], labels: Tensor, rng: np.random.Generator
    ) -> list[_Sample]:
        """Each parent's valid mutants or, if it has none, the parent itself with no method."""
        sources = [parent for parent in parents for _ in range(each)]
        free = [place for place, entry in enumerate(entries) if entry.method in PIXEL_METHODS]
        flagged, count = [source.flagged for source in sources], len(sources)
        chosen = np.where(flagged, rng.choice(free, count), rng.integers(len(entries), size=count))
        made: dict[int, _Sample] = {}
        for place in np.unique(chosen).tolist():
            rows, entry = np.flatnonzero(chosen == place).tolist(), entries[place]
            before = torch.stack([sources[row].image for row in rows])
            target = Target(
                labels[[sources[row].seed for row in rows]].to(before.device), self._reader.model.loss_gradient
            )
            after = to_bytes(mutate(entry, to_unit(before), target, self._reader.layout.scale, rng))
            valid = satisfies(self._constraint, after, before if entry.method in (*PIXEL_METHODS, *ATTACKS) else after)
            made |= {
                row: _Sample(image, sources[row].seed, flagged[row] or place not in free, entry.method)
                for row, image, kept in zip(rows, after, valid.tolist(), strict=True)
                if kept
            }
        broods = ([made[row] for row in range(start, start + each) if row in made] for start in range(0, count, each))
        return [
            x for parent, brood in zip(parents, broods, strict=True) for x in brood or [replace(parent, method=None)]
        ]


def _read_eval_metrics(metrics: Any) -> list[str]:
    if isinstance(metrics, str):
        if metrics != "auto":
            raise ValueError(f"eval_metrics must be 'auto' or a list of names, not {metrics!r}.")
        return list(_REPORT_KEYS)
    if not isinstance(metrics, list | tuple) or not all(isinstance(name, str) for name in metrics):
        raise TypeError("eval_metrics must be 'auto', or a list or tuple of str.")
    if stray := [name for name in metrics if name.lower() not in _REPORT_KEYS]:
        raise ValueError(f"Unknown metric {stray[0]!r}. Choose from: {', '.join(_REPORT_KEYS)}.")
    return [name.lower() for name in metrics]


def _report(right: np.ndarray, methods: list[str | None], coverage: list[float]) -> dict[str, float | None]:
    attacked = np.array([method in ATTACKS for method in methods])
    success = float(1 - right[attacked].mean()) if attacked.any() else None
    return dict(zip(_REPORT_KEYS, (float(right.mean()), success, *coverage), strict=True))
