"""Coverage-guided fuzzing, slowed to one mutant at a time."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fuzzlens.campaign.lineages import cause_of
from fuzzlens.coverage import NeuronSpace, Tracker
from fuzzlens.coverage.profile import profile_of
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.mutators import Mutator, build_mutator
from fuzzlens.records import Mutation
from fuzzlens.settings.criteria import KmncSettings
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.teaching.lesson_model import LessonModel

GUIDE = KmncSettings(k=5)
SEEDS = 10
# Stronger than a campaign's, so that a class sees a failure within a few steps.
_GEOMETRIC_MUTATORS = ("rotate:-45..45", "translate:-0.2..0.2:-0.2..0.2", "scale:0.6..1.3:0.6..1.3", "shear:-0.6..0.6")
_PIXEL_MUTATORS = ("noise:0.02..0.15", "blur:0.3..1", "contrast:0.7..1.2")

Fate = Literal["kept", "dropped", "failure"]


@dataclass(frozen=True)
class CorpusImage:
    """A seed or a mutant, as uint8 `[H, W, C]`. Once it has been `moved` by a geometric mutator, it gets no other."""

    image: np.ndarray
    label: int
    prediction: int
    moved: bool = False


@dataclass(frozen=True)
class TriedMutant:
    """One turn of the loop.

    Attributes:
        parent: the index in the corpus of the image that was mutated.
        change: the mutation, in words.
        confidence: the model's probability of the class that it gave the mutant.
        gain: the number of cells that the mutant was the first to hit.
    """

    parent: int
    mutant: CorpusImage
    change: str
    confidence: float
    gain: int
    fate: Fate


class Walkthrough:
    """DeepHunter's loop without its constraint. As there, a failure is reported and adds no coverage.

    Attributes:
        cells, covered: how many cells the guide has, and how many of them the accepted steps and the seeds have hit.
        steps, fates: how many steps have been accepted, in all and with each fate.
    """

    def __init__(self, lesson_model: LessonModel, random_seed: int = 0) -> None:
        lesson_model.require_neurons()
        self._lesson_model = lesson_model
        self._rng = np.random.default_rng(random_seed)
        model = lesson_model.model
        profile = profile_of(iter([lesson_model.training_neurons]), model.layers, "The model gives NaN or infinity.")
        self._tracker = Tracker([GUIDE], NeuronSpace(model.layers, profile, model.device))

        rows = lesson_model.varied(SEEDS)
        images = lesson_model.images[rows]
        labels = lesson_model.labels[rows].tolist()
        reading = lesson_model.read(to_device(images, model.device))
        self._tracker.update(reading, reading.finite)
        self.corpus = [CorpusImage(image, label, prediction=label) for image, label in zip(images, labels, strict=True)]
        self.failures: list[CorpusImage] = []
        self.cells = self._tracker.cells[GUIDE.spelling]
        self.covered = self._count_covered()
        self.steps = 0
        self.fates: Counter[Fate] = Counter()

    def _count_covered(self) -> int:
        return round(self._tracker.compute()[GUIDE.spelling] * self.cells)

    def propose(self) -> TriedMutant:
        """Pick, mutate and measure. Nothing shows in `corpus`, `failures` or `covered` until `accept`."""
        parent_index = int(self._rng.integers(len(self.corpus)))
        parent = self.corpus[parent_index]
        mutator = self._choose_mutator(parent)
        name = mutator.settings.name
        rows = mutator.draw(1, self._rng)
        batch = to_device(parent.image[None], self._lesson_model.model.device)
        mutated = self._lesson_model.mutate(batch, parent.label, name, rows)

        reading = self._lesson_model.read(mutated)
        probabilities = reading.logits[0].softmax(0)
        prediction = int(probabilities.argmax())
        passed = prediction == parent.label
        gain = int(self._tracker.update(reading, reading.finite & passed))
        moved = parent.moved or mutator.settings.kind == "geometric"
        return TriedMutant(
            parent=parent_index,
            mutant=CorpusImage(to_host(mutated)[0], parent.label, prediction, moved),
            change=cause_of(Mutation(name, mutator.parameters_of(rows[0]), key=0)),
            confidence=float(probabilities[prediction]),
            gain=gain,
            fate=_fate(passed, gain),
        )

    def _choose_mutator(self, parent: CorpusImage) -> Mutator:
        choices = _PIXEL_MUTATORS if parent.moved else _GEOMETRIC_MUTATORS + _PIXEL_MUTATORS
        return build_mutator(MutatorSettings.parse(str(self._rng.choice(choices))))

    def accept(self, step: TriedMutant) -> None:
        """Carry out the fate of the step that was last proposed."""
        self.covered = self._count_covered()
        self.steps += 1
        self.fates[step.fate] += 1
        if step.fate == "failure":
            self.failures.append(step.mutant)
        elif step.fate == "kept":
            self.corpus.append(step.mutant)


def _fate(passed: bool, gain: int) -> Fate:
    if not passed:
        return "failure"
    return "kept" if gain else "dropped"
