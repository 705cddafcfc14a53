"""One image under each attack, with the size of each change."""

from dataclasses import dataclass

import numpy as np
import torch

from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.mutators import Target, build_mutator
from fuzzlens.mutators.attacks.universal import give_pattern
from fuzzlens.oracle.constraints import Distances
from fuzzlens.settings.attacks import UniversalSettings
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.teaching.lesson_model import LessonModel

# Each attack's title and settings. The first six use all of eps, and the others seek a small change by themselves.
_BOUNDED = {
    "FGSM": "fgsm:eps={eps}",
    "BIM": "pgd:eps={eps}:step={step}:steps=10:start=0",
    "PGD": "pgd:eps={eps}:step={step}:steps=10",
    "APGD": "apgd:eps={eps}",
    "Square": "square:eps={eps}:queries={queries}",
    "Universal": "universal:eps={eps}:images={images}",
}
_MINIMAL = {
    "DeepFool": "deepfool:eps=1",
    "FMN": "fmn:eps=1",
    "C&W": "cw:eps=1",
    "JSMA": "jsma:steps=30",
    "One pixel": "one_pixel:generations={generations}",
}
BOUNDED_ATTACKS = tuple(_BOUNDED)
MINIMAL_ATTACKS = tuple(_MINIMAL)
_EFFORT = {"queries": 600, "images": 128, "generations": 15}
_EFFORT_ON_A_LARGE_MODEL = {"queries": 150, "images": 16, "generations": 5}


@dataclass(frozen=True)
class AttackResult:
    """What one attack made of an image, uint8 `[H, W, C]`, and what that cost in passes.

    Attributes:
        values_changed, largest_change, length: the change's L0 norm, L∞ norm in grey levels, and L2 norm.
    """

    title: str
    image: np.ndarray
    prediction: int
    values_changed: int
    largest_change: int
    length: float
    passes: int


def attack(lesson: LessonModel, row: int, title: str, eps: float) -> AttackResult:
    """One of the lesson's images under the attack with this title."""
    effort = _EFFORT if lesson.small else _EFFORT_ON_A_LARGE_MODEL
    settings = MutatorSettings.parse((_BOUNDED | _MINIMAL)[title].format(eps=eps, step=eps / 4, **effort))
    mutator = build_mutator(settings)
    model = lesson.model
    original = to_device(lesson.images[[row]], model.device)
    rows = mutator.draw(1, np.random.default_rng(0))
    with lesson.lock:
        if settings.kind == "gradient":
            model.require_gradient(original, title)
        if isinstance(settings, UniversalSettings):
            fitting = lesson.pattern_fitting(settings, row)
            give_pattern(mutator, fitting.fit(), lesson.images.shape[1:], model.device)
            passes = fitting.passes
        else:
            passes = int(mutator.passes(rows)[0])
        changed = mutator.mutate(original, rows, Target.of(model, torch.tensor([int(lesson.labels[row])]))).images
        prediction = int(model.predict(changed))
    distances = Distances.between(changed, original)
    return AttackResult(
        title=title,
        image=to_host(changed)[0],
        prediction=prediction,
        values_changed=int(distances.l0),
        largest_change=int(distances.linf),
        length=float(distances.l2) / 255,
        passes=passes,
    )
