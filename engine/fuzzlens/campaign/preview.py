"""What a mutator's settings do to real seeds, before any run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from fuzzlens.campaign.inputs import draw_seeds
from fuzzlens.campaign.model_under_test import InMemoryInputs, ModelUnderTest
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.mutators import Target, build_mutator
from fuzzlens.oracle import satisfies
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.constraints import ConstraintSettings
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.numbers import Range

SAMPLE = 48


@dataclass(frozen=True)
class Preview:
    """uint8 `[N, H, W, C]` images before and after one mutation, with each result's validity."""

    before: np.ndarray
    after: np.ndarray
    labels: np.ndarray
    predictions: np.ndarray
    valid: np.ndarray


class Previewer:
    """Holds a model and a few of its seeds on the CPU. It sets no hooks once built, so pages may share it."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        """`values` are the settings that name the model and the data."""
        settings = CampaignSettings.build({**values, "seeds": SAMPLE, "device": "cpu"})
        tested = ModelUnderTest.open(settings, InMemoryInputs(), ())
        settings = settings.model_copy(update={"seeds": min(SAMPLE, 2 * tested.batch_size)})
        self.class_names = tested.data.class_names or tuple(map(str, range(tested.model.classes)))
        seeds = [seed for seed in draw_seeds(tested, settings) if seed.prediction == seed.label][: tested.batch_size]
        self._model = tested.model
        self._images = to_device(np.stack([seed.image for seed in seeds]), tested.model.device)
        self._labels = torch.tensor([seed.label for seed in seeds])

    def preview(self, settings: MutatorSettings, constraint: ConstraintSettings) -> Preview:
        if settings.kind == "gradient":
            self._model.require_gradient(self._images, settings.name)
        mutator = build_mutator(settings)
        rows = mutator.draw(len(self._images), np.random.default_rng(0))
        for column, (_, value) in enumerate(settings, start=1):
            if isinstance(value, Range):
                rows[:2, column] = (value.low, value.high)[: len(rows)]  # the strip opens with both extremes
        mutants = mutator.mutate(self._images, rows, Target(self._labels, self._model.loss_gradient))
        after, valid = mutants.images, satisfies(constraint, mutants.images, mutants.references)
        predictions = self._model.predict(after).numpy()
        return Preview(to_host(self._images), to_host(after), self._labels.numpy(), predictions, valid.numpy())
