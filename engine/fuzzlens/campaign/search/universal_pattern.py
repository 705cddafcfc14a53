"""Fitting a campaign's universal perturbation, to images that it will never be judged on."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fuzzlens.errors import SettingsError
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.messages import Fix
from fuzzlens.models.pixels import to_device, to_unit
from fuzzlens.mutators import Target
from fuzzlens.mutators.attacks.search import Attempts
from fuzzlens.mutators.attacks.universal import Universal, pattern_to_text
from fuzzlens.records import Fact
from fuzzlens.settings.attacks import UniversalSettings
from fuzzlens.text import plural

_LEAST_IMAGES = 8
_BATCH = 32


@dataclass(frozen=True)
class PatternFitting:
    """The fitting of a pattern to `rows` of the data, none of which is a seed."""

    settings: UniversalSettings
    tested: ModelUnderTest
    rows: np.ndarray

    @classmethod
    def beside(cls, seed_ids: Iterable[int], settings: UniversalSettings, tested: ModelUnderTest) -> "PatternFitting":
        spare_rows = np.setdiff1d(np.arange(len(tested.data)), list(seed_ids))
        if len(spare_rows) < _LEAST_IMAGES:
            raise SettingsError(
                f"A universal perturbation is fitted to at least {_LEAST_IMAGES} images that are not seeds, and "
                f"{tested.data.name} has {len(spare_rows)} of {len(tested.data):,} left.",
                Fix("draw fewer seeds", "seeds"),
                Fix("give more images"),
            )
        return cls(settings, tested, np.random.default_rng(0).permutation(spare_rows)[: settings.images])

    @property
    def passes(self) -> int:
        """What it costs, with one pass for each image's class."""
        return len(self.rows) * (1 + Universal(self.settings).fitting_passes)

    @property
    def fact(self) -> Fact:
        text = f"The universal perturbation is fitted to {plural(len(self.rows), 'image')} that are not seeds"
        return Fact("Mutators", f"{text}, which takes the first {self.passes:,} passes.")

    def fit(self) -> str:
        """The pattern, as a run stores it. It aims to change the model's own answers, so it needs no labels."""
        model = self.tested.model
        size = min(_BATCH, self.tested.batch_size)
        batches = []
        for start in range(0, len(self.rows), size):
            images = to_device(self.tested.data.images[self.rows[start : start + size]], model.device)
            batches.append(Attempts(to_unit(images), Target.of(model, model.predict(images))))
        return pattern_to_text(Universal(self.settings).fit(batches))
