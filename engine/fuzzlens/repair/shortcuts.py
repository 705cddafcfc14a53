"""What a repair takes from an audit: its proved marks, to train out of the model and to judge it under."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fuzzlens.audits.mark import Mark
from fuzzlens.audits.results import AuditResults
from fuzzlens.audits.store import AuditStore
from fuzzlens.data import ImageSet
from fuzzlens.repair.causes import Cause

PASTED = "mark_pasted"
PAINTED_OUT = "mark_painted_out"


@dataclass(frozen=True)
class Shortcuts:
    """The marks, and the class that the model takes each for."""

    marks: list[Mark]
    labels: list[int]

    @classmethod
    def of(cls, store: AuditStore) -> "Shortcuts":
        tests = AuditResults.require(store).shortcuts
        marks = [Mark.from_arrays(store.constants(f"mark of {test.key}")) for test in tests]
        return cls(marks, [test.label for test in tests])

    @property
    def causes(self) -> list[Cause]:
        """The two changes under which a model is judged."""
        titles = {PASTED: "The mark pasted on every image", PAINTED_OUT: "The mark painted out"}
        return [Cause(name, title, "", "", is_graded=False) for name, title in titles.items()]

    def changed(self, name: str, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Uint8 `[N, H, W, C]` images under one of the `causes`."""
        for mark in self.marks:
            images = mark.painted_out_of(images)
        if name == PAINTED_OUT:
            return images
        return np.stack([self.marks[rng.integers(len(self.marks))].paste(image, rng) for image in images])

    def scattered(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The images with the marks dealt out by lot, so that none says anything about the class."""
        for mark in self.marks:
            images = mark.scatter(images, rng)
        return images

    def accuracy_by_harm(self, held_out: ImageSet, answers: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """The `accuracy` and `sizes` of the unchanged images that a shortcut harms, and of the rest.

        It harms those of its class that lack the mark, and those of other classes that have it.
        """
        is_harmed = np.zeros(len(held_out), bool)
        for mark, label in zip(self.marks, self.labels, strict=True):
            is_harmed |= mark.find(held_out.images)[0] != (held_out.labels == label)
        parts = {name: is_in for name, is_in in (("harmed", is_harmed), ("unharmed", ~is_harmed)) if is_in.any()}
        right = {model: given[: len(held_out), 0] == held_out.labels for model, given in answers.items()}
        return {
            "accuracy": {
                name: {model: float(right[model][is_in].mean()) for model in right} for name, is_in in parts.items()
            },
            "sizes": {name: int(is_in.sum()) for name, is_in in parts.items()},
        }
