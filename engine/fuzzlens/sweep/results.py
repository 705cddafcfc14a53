"""Working a scorecard's or a diff's results out from its stored answers, once for each commit."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from fuzzlens.errors import RunError, SettingsError
from fuzzlens.stats.accuracy import CleanAccuracy
from fuzzlens.sweep.store import CANNOT_DRAW, Answers, SweepStore, can_draw


class SweepResults:
    """The results of a run's first `images` images, which must be at least one. Nothing here needs a model."""

    def __init__(self, store: Any, images: int) -> None:
        self.store = store
        self.setup = store.setup()
        self.images = images

    @classmethod
    def read(cls, store: SweepStore) -> Self | None:
        """The results at the last commit. None until the first image has all its answers."""
        images = store.last_step()
        classes: Any = (cls, type(store))  # mypy does not know that a class is hashable
        return _work_out(classes, store.folder, images) if images else None

    @classmethod
    def require(cls, store: SweepStore) -> Self:
        results = cls.read(store)
        if results is None:
            raise RunError(f"{store.kind.title()} {store.id} has measured no image yet. Wait for it, or resume it.")
        return results

    @cached_property
    def clean_answers(self) -> Answers:
        """The answers, in one column, on which every figure for the clean images rests."""
        under_conditions = self.store.answers(self.images)
        clean = (Answers(part.rows, part.labels, part.predictions[:, :1].copy()) for part in under_conditions)
        return Answers.joined(self.store.clean_answers() or list(clean))

    def _accuracy_of(self, is_right: np.ndarray) -> CleanAccuracy:
        """The accuracy of a model that is right for these of the `clean_answers`."""
        setup = self.setup
        labels = self.clean_answers.labels
        return CleanAccuracy(
            labels, is_right, classes=setup.classes, fair=setup.fair_images, all_images=setup.all_images
        )

    def redrawn(self, images: np.ndarray, rows: Sequence[int], condition: str, severities: Sequence[int]) -> np.ndarray:
        """The kept `[N, H, W, C]` images of these rows as the run changed them, as `[N, severities, H, W, C]`."""
        if not can_draw(self.store, condition):
            raise SettingsError(CANNOT_DRAW)
        # Imported here, so that a page can show its figures while torch is still loading.
        from fuzzlens.sweep.changes import redrawn

        return redrawn(images, rows, self.store.settings.random_seed, condition, severities, self.setup)

    @property
    def measure(self) -> str:
        return "accuracy" if self.setup.is_labelled else "agreement"


@lru_cache(maxsize=6)
def _work_out(classes: tuple[Any, Any], folder: Path, images: int) -> Any:
    results_class, store_class = classes
    return results_class(store_class(folder), images)
