"""Coverage-guided fuzzing, slowed to one mutant at a time."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fuzzlens.coverage import NeuronSpace, Tracker
from fuzzlens.coverage.profile import profile_of
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.mutators import build_mutator
from fuzzlens.presentation.lineages import cause_of
from fuzzlens.records import Mutation
from fuzzlens.settings.criteria import KmncSettings
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.teaching.lesson_model import LessonModel

GUIDE = KmncSettings(k=3)
SEEDS = 10
# Stronger than a campaign's, so that a class sees a failure within a few steps.
_MOVES = ("rotate:-45..45", "translate:-0.2..0.2:-0.2..0.2", "scale:0.6..1.3:0.6..1.3", "shear:-0.6..0.6")
_TOUCHES = ("noise:0.02..0.15", "blur:0.3..1", "contrast:0.7..1.2")


@dataclass(frozen=True)
class CorpusImage:
    image: np.ndarray
    label: int
    prediction: int
    moved: bool = False


@dataclass(frozen=True)
class Step:
    parent: int  # its place in the corpus
    mutant: CorpusImage
    change: str
    confidence: float
    gain: int
    fate: Literal["kept", "dropped", "failure"]


class Walkthrough:
    """DeepHunter's loop without its constraint. As there, a failure is reported and adds no coverage."""

    def __init__(self, lesson_model: LessonModel, random_seed: int = 0) -> None:
        self._lab, self._rng, rows, layers = (
            lesson_model,
            np.random.default_rng(random_seed),
            lesson_model.varied(SEEDS),
            lesson_model.model.layers,
        )
        profile = profile_of(iter([lesson_model.training_neurons]), layers, "The model gives NaN or infinity.")
        self._tracker = Tracker([GUIDE], NeuronSpace(layers, profile, lesson_model.model.device))
        reading = lesson_model.read(to_device(lesson_model.images[rows], lesson_model.model.device))
        self._tracker.update(reading, reading.finite)
        self.corpus = [
            CorpusImage(lesson_model.images[row], int(lesson_model.labels[row]), int(lesson_model.labels[row]))
            for row in rows
        ]
        self.failures: list[CorpusImage] = []
        self.cells, self.covered, self.steps = self._tracker.cells[GUIDE.spelling], self._count(), 0

    def _count(self) -> int:
        return round(self._tracker.compute()[GUIDE.spelling] * self._tracker.cells[GUIDE.spelling])

    def propose(self) -> Step:
        """Pick, mutate and measure. Nothing shows in `corpus`, `failures` or `covered` until `accept`."""
        place = int(self._rng.integers(len(self.corpus)))
        parent = self.corpus[place]
        mutator = build_mutator(
            MutatorSettings.parse(str(self._rng.choice(_TOUCHES if parent.moved else _MOVES + _TOUCHES)))
        )
        rows, name = mutator.draw(1, self._rng), mutator.settings.name
        images = self._lab.mutate(to_device(parent.image[None], self._lab.model.device), parent.label, name, rows)
        reading = self._lab.read(images)
        confidence, prediction = reading.logits[0].softmax(0).max(0)
        gain = int(self._tracker.update(reading, reading.finite & (prediction == parent.label)))
        mutant = CorpusImage(
            to_host(images)[0], parent.label, int(prediction), parent.moved or mutator.settings.kind == "geometric"
        )
        change = cause_of(Mutation(name, dict(zip(mutator.names, rows[0, 1:].tolist(), strict=True)), 0))
        return Step(
            place,
            mutant,
            change,
            float(confidence),
            gain,
            "failure" if prediction != parent.label else "kept" if gain else "dropped",
        )

    def accept(self, step: Step) -> None:
        self.covered, self.steps = self._count(), self.steps + 1
        if step.fate != "dropped":
            (self.failures if step.fate == "failure" else self.corpus).append(step.mutant)
