"""What a mutator's settings do to real seeds, before any run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from fuzzlens.campaign.search.inputs import open_tested
from fuzzlens.campaign.search.seeds import draw_seeds
from fuzzlens.campaign.search.universal_pattern import PatternFitting
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models.gradients import GRADIENT_PASSES
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.mutators import Target, build_mutator, choose_fill
from fuzzlens.mutators.attacks.universal import give_pattern
from fuzzlens.oracle import satisfies
from fuzzlens.settings.attacks import UniversalSettings
from fuzzlens.settings.constraints import ConstraintSettings
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.numbers import Range

SAMPLE = 48
_BATCHES_OF_PASSES = 20  # the most that an attack's preview costs, unless one image costs more


@dataclass(frozen=True)
class Preview:
    """Seeds before and after one mutation, as uint8 `[N, H, W, C]`, and whether each result is valid."""

    before: np.ndarray
    after: np.ndarray
    labels: np.ndarray
    predictions: np.ndarray
    valid: np.ndarray


class Previewer:
    """A model and a few of its seeds, on the CPU. It sets no hooks once built, so pages may share it."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        """`values` are the settings that name the model and the data."""
        settings = CampaignSettings.build({**values, "seeds": SAMPLE, "device": "cpu"})
        tested = open_tested(settings, InMemoryInputs(), ())
        settings = settings.model_copy(update={"seeds": min(SAMPLE, 2 * tested.batch_size)})
        self.class_names = tested.data.class_names or tuple(map(str, range(tested.model.classes)))
        drawn = draw_seeds(tested, settings)
        seeds = [seed for seed in drawn if seed.is_usable][: tested.batch_size]
        self._tested = tested
        self._drawn_ids = [seed.id for seed in drawn]
        self._model = tested.model
        self._fill = choose_fill([seed.image for seed in drawn])
        self._images = to_device(np.stack([seed.image for seed in seeds]), tested.model.device)
        self._labels = torch.tensor([seed.label for seed in seeds])

    def preview(self, settings: MutatorSettings, constraint: ConstraintSettings) -> Preview:
        if settings.kind == "gradient":
            self._model.require_gradient(self._images, settings.name)
        mutator = build_mutator(settings, self._fill)
        affordable_passes = _BATCHES_OF_PASSES * self._tested.batch_size
        if isinstance(settings, UniversalSettings):
            images = min(settings.images, max(1, affordable_passes // (GRADIENT_PASSES * settings.epochs)))
            fitting = PatternFitting.beside(
                self._drawn_ids, settings.model_copy(update={"images": images}), self._tested
            )
            give_pattern(mutator, fitting.fit(), self._tested.data.shape, self._model.device)
        rows = mutator.draw(len(self._images), np.random.default_rng(0))
        rows = rows[: max(1, np.count_nonzero(mutator.passes(rows).cumsum() <= affordable_passes))]
        seeds = self._images[: len(rows)]
        labels = self._labels[: len(rows)]
        for name, value in settings:
            if isinstance(value, Range):
                extremes = (value.low, value.high)[: len(rows)]
                rows[: len(extremes), mutator.column_of(name)] = extremes  # the strip opens with them
        mutants = mutator.mutate(seeds, rows, Target.of(self._model, labels))
        return Preview(
            before=to_host(seeds),
            after=to_host(mutants.images),
            labels=labels.numpy(),
            predictions=self._model.predict(mutants.images).numpy(),
            valid=satisfies(constraint, mutants.images, mutants.references).numpy(),
        )
