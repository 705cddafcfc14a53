"""The few scores that are followed through a generator's training, and what they say has gone wrong.

They mean something only together: a generator that has collapsed onto ten junk images can score perfectly on errors
and on label kept.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fuzzlens.data import ImageSet
from fuzzlens.gan.sampling import predict
from fuzzlens.models import Classifier
from fuzzlens.settings.generator import GeneratorSettings
from fuzzlens.text import plural

NEIGHBOURHOOD = 50  # the most images of a class among which spread is measured
COLLAPSED = 0.3  # the spread below which a generator has collapsed
IGNORED = 0.5  # the share drawn as asked below which it ignores its label


@dataclass(frozen=True)
class GeneratorScores:
    """The scores of one sample of generated images. A training stores them under the key `vitals`.

    Attributes:
        errors: the share of the images that the model gets wrong.
        label_kept: the share of those failures that the judge reads as the class asked for; None with no failure.
        drawn_as_asked: the same share, of all the images.
        spread: the variety of the least varied class, where real images score 1; None with too few images.
    """

    errors: float
    label_kept: float | None
    drawn_as_asked: float
    spread: float | None

    @classmethod
    def of(cls, failed: np.ndarray, kept_label: np.ndarray, spreads: dict[int, float]) -> "GeneratorScores":
        """The scores that follow from two booleans for each image, and from each class's spread."""
        return cls(
            errors=float(failed.mean()),
            label_kept=float(kept_label[failed].mean()) if failed.any() else None,
            drawn_as_asked=float(kept_label.mean()),
            spread=min(spreads.values(), default=None),
        )


def vitals(images: Tensor, labels: np.ndarray, model: Classifier, judge: Classifier, data: ImageSet) -> GeneratorScores:
    """Score uint8 images that were drawn to show `labels`. `judge` says what they do show, and `data` is real."""
    failed = predict(model, images) != labels
    kept_label = predict(judge, images) == labels
    return GeneratorScores.of(failed, kept_label, spread(images, labels, data))


def spread(images: Tensor, labels: np.ndarray, data: ImageSet) -> dict[int, float]:
    """The variety of each class: the mean distance to the nearest neighbour, over that of as many real images."""
    images = images.cpu()
    ratios = {}
    for label in np.unique(labels).tolist():
        generated_rows = np.flatnonzero(labels == label)
        real_rows = np.flatnonzero(data.labels == label)
        count = min(NEIGHBOURHOOD, len(generated_rows), len(real_rows))
        if count < 2:
            continue
        generated_distance = _mean_nearest_distance(images[generated_rows[:count]])
        real_distance = _mean_nearest_distance(torch.tensor(data.images[real_rows[:count]]))
        ratios[label] = generated_distance / real_distance if real_distance else 0.0
    return ratios


def _mean_nearest_distance(images: Tensor) -> float:
    points = images.flatten(1).double()
    distances = torch.cdist(points, points).fill_diagonal_(torch.inf)
    return distances.amin(1).mean().item()


def diagnose(
    now: GeneratorScores,
    *,
    steered: bool,
    before_steering: GeneratorScores | None = None,
    settings: GeneratorSettings | None = None,
) -> list[str]:
    """What has gone wrong with a generator, in plain words.

    `before_steering` are the scores of its first stage. A fault that they show too is not the steering's.
    `settings` are those of its training.
    """
    notes = []
    if _has_collapsed(now):
        if steered and not (before_steering and _has_collapsed(before_steering)):
            remedy = "Lower λ1 or raise the anchor."
        else:
            remedy = _first_stage_remedy(settings, "Train for longer, or with another random seed.")
        notes.append(
            f"The generator has collapsed: in some class its images vary only {now.spread:.0%} as much as real ones, "
            f"so its failures are a few images over and over. {remedy}"
        )
    if _ignores_label(now):
        if steered and not (before_steering and _ignores_label(before_steering)):
            remedy = _steering_remedy(settings)
        else:
            remedy = _first_stage_remedy(settings, "Train for longer, or on more images.")
        notes.append(
            f"The generator ignores its label: only {now.drawn_as_asked:.0%} of its images show the class asked for, "
            f"so most of its errors are not the model's fault. {remedy}"
        )
    return notes


def _has_collapsed(scores: GeneratorScores) -> bool:
    return scores.spread is not None and scores.spread < COLLAPSED


def _ignores_label(scores: GeneratorScores) -> bool:
    return scores.drawn_as_asked < IGNORED


def _steering_remedy(settings: GeneratorSettings | None) -> str:
    if settings and settings.objective.kind == "bounded":
        return "Lower λ1, or raise the weight of keeping the label (--keeper)."
    return "Use the bounded objective, or lower λ1."


def _first_stage_remedy(settings: GeneratorSettings | None, otherwise: str) -> str:
    if settings is None:
        return otherwise
    if settings.reuse:
        return f"The reused generator {settings.reuse} had not learnt the data. Reuse another, or none."
    usual = GeneratorSettings.default_of("learn_steps")
    if settings.learn_steps < usual:
        steps = plural(settings.learn_steps, "step")
        return f"It had too few steps to learn the data: {steps}, where {usual:,} are usual. Give more (--learn-steps)."
    return otherwise
