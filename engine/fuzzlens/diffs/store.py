"""The store of a diff: every answer that the two models gave, and some of the clean images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from safetensors.numpy import load, save

from fuzzlens import library
from fuzzlens.diffs.settings import DiffSettings
from fuzzlens.sweep.store import Answers, SweepSetup, SweepStore

OLD = 0  # the places of the two models on the last axis of a diff's predictions
NEW = 1


@dataclass(frozen=True, kw_only=True)
class DiffSetup(SweepSetup):
    """What a diff learnt before its first image.

    Its classes are the old model's, followed by any that only the new one has. Without labels, an image's class is the
    old model's answer for it when clean.
    """

    old_title: str
    new_title: str
    tolerance: float

    def are_right(self, answers: Answers) -> tuple[np.ndarray, np.ndarray]:
        """Bool `[N, columns]` for the old model and for the new one.

        Without labels, whatever the old model answers for an input counts as right for that input.
        """
        old = answers.predictions[:, :, OLD]
        new = answers.predictions[:, :, NEW]
        expected = answers.labels[:, None] if self.is_labelled else old
        return old == expected, new == expected


class DiffStore(SweepStore):
    """The store of a diff."""

    kind = "diff"
    settings_class = DiffSettings
    settings: DiffSettings
    python_opener = "open_diff"

    def setup(self) -> DiffSetup | None:
        """None until the first commit."""
        plain = self.meta("setup")
        return DiffSetup.from_plain(plain) if plain else None

    @property
    def subject(self) -> str:
        return library.with_weights(self.settings.new_source, self.settings.new_options["weights"])

    def clean_images(self, rows: Sequence[int]) -> list[np.ndarray]:
        """The kept images of these rows. Each is uint8 `[H, W, C]`, and may have a shape of its own."""
        return [load(stored)["image"] for stored in self._kept_images(rows)]

    def _as_stored(self, image: np.ndarray) -> bytes:
        return save({"image": np.ascontiguousarray(image)})
