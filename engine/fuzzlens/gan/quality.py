"""How good a generator is. Errors, label kept and spread mean something only together: a generator that has
collapsed onto ten junk images can score perfectly on the first two."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage.activation import scale_layer
from fuzzlens.data import ImageSet
from fuzzlens.gan.learning import draw_noise
from fuzzlens.gan.networks import Generator
from fuzzlens.models import Classifier, Reading
from fuzzlens.models.neurons import spans
from fuzzlens.models.pixels import to_bytes, to_device

THRESHOLD = 0.6
NEIGHBOURHOOD = 50
CASES = 100
COLLAPSED, IGNORED = 0.3, 0.5
_BATCH = 250


@dataclass(frozen=True)
class GeneratorScores:
    """`errors`: the share of images that the model gets wrong. `label_kept`: the share of those failures that the
    judge reads as the class asked for; `drawn_as_asked`, the same over all images. `spread`: the least over the
    classes, where real images score 1."""

    errors: float
    label_kept: float | None
    drawn_as_asked: float
    spread: float | None


@dataclass(frozen=True)
class Quality:
    """Each pair is (generated, real). `coverage` holds NC after each test case, a failure or a real image."""

    judge: str
    vitals: GeneratorScores
    real_errors: float
    failure_spread: dict[int, float]
    inception_score: tuple[float, float]
    frechet_distance: tuple[float, float]
    neuron_output: tuple[float, float]
    neuron_active: tuple[float, float]
    coverage: tuple[list[float], list[float]]

    @property
    def notes(self) -> list[str]:
        return diagnose(self.vitals, steered=True)

    def cases_needed(self, target: float) -> tuple[str, ...]:
        """How many test cases reach this NC, generated and real."""
        reached = (np.flatnonzero(np.array(curve) >= target - 1e-9) for curve in self.coverage)
        return tuple(str(places[0] + 1) if len(places) else f"over {CASES}" for places in reached)

    def rows(self) -> list[tuple[str, ...]]:
        """A row per measure: its name, then its value for generated and for real images."""
        kept, least = self.vitals.label_kept, min(self.failure_spread.values(), default=None)
        gain = self.neuron_output[0] / max(self.neuron_output[1], 1e-9) - 1
        return [
            ("Errors", f"{self.vitals.errors:.1%}", f"{self.real_errors:.1%}"),
            ("Failures that keep their label", "–" if kept is None else f"{kept:.1%}", ""),
            ("Spread of failures, in the narrowest class", "–" if least is None else f"{least:.2f}", "1"),
            ("Inception Score", *(f"{value:.2f}" for value in self.inception_score)),
            ("Fréchet distance to real images", *(f"{value:,.1f}" for value in self.frechet_distance)),
            (f"Target neuron's output (gain {gain:+.0%})", *(f"{value:.2f}" for value in self.neuron_output)),
            (f"Target neuron above {THRESHOLD}", *(f"{value:.0%}" for value in self.neuron_active)),
            *((f"Test cases for {target:.0%} NC", *self.cases_needed(target)) for target in (0.9, 1)),
            (f"NC after {CASES} test cases", *(f"{curve[-1]:.1%}" for curve in self.coverage)),
        ]


@torch.no_grad()
def draw(generator: Generator, noise: Tensor, labels: np.ndarray, neurons: np.ndarray | None) -> Tensor:
    """uint8 images. `neurons` is None for a generator that has not been steered."""
    parts = [slice(start, start + _BATCH) for start in range(0, len(labels), _BATCH)]
    classes = torch.from_numpy(labels).to(noise.device)
    return torch.cat(
        [to_bytes(generator(noise[p], classes[p], None if neurons is None else neurons[p])) for p in parts]
    )


def draw_any(generator: Generator, labels: np.ndarray, rng: np.random.Generator) -> tuple[Tensor, np.ndarray | None]:
    """Images of these classes, each aimed at a random neuron, and those neurons."""
    neurons = rng.integers(generator.starts[-1], size=len(labels)) if generator.widths else None
    return draw(generator, draw_noise(rng, len(labels), next(generator.parameters()).device), labels, neurons), neurons


def read(model: Classifier, images: Tensor) -> Reading:
    readings = [model.read(batch) for batch in images.split(_BATCH)]
    return Reading(torch.cat([each.logits for each in readings]), torch.cat([each.neurons for each in readings]))


def predict(model: Classifier, images: Tensor) -> np.ndarray:
    return read(model, images).logits.argmax(1).cpu().numpy()


def scaled_neurons(model: Classifier, images: Tensor) -> np.ndarray:
    """`[N, neurons]`, each image's values mapped onto [0, 1] within each layer, as NC sees them."""
    values = read(model, images).neurons
    return torch.cat([scale_layer(values[:, span]) for span in spans(model.layers)], 1).cpu().numpy()


def spread(images: Tensor, labels: np.ndarray, data: ImageSet) -> dict[int, float]:
    """Per class: the mean distance to the nearest of up to 50 images, over the same figure for as many real ones."""
    ratios = {}
    for label in np.unique(labels).tolist():
        ours, real = np.flatnonzero(labels == label), np.flatnonzero(data.labels == label)
        if (count := min(NEIGHBOURHOOD, len(ours), len(real))) >= 2:
            reference = _nearest(torch.tensor(data.images[real[:count]]))
            ratios[label] = _nearest(images.cpu()[ours[:count]]) / reference if reference else 0.0
    return ratios


def _nearest(images: Tensor) -> float:
    points = images.flatten(1).double()
    return torch.cdist(points, points).fill_diagonal_(torch.inf).amin(1).mean().item()


def vitals(images: Tensor, labels: np.ndarray, model: Classifier, judge: Classifier, data: ImageSet) -> GeneratorScores:
    failed, kept = predict(model, images) != labels, predict(judge, images) == labels
    among_failures = float(kept[failed].mean()) if failed.any() else None
    least = min(spread(images, labels, data).values(), default=None)
    return GeneratorScores(float(failed.mean()), among_failures, float(kept.mean()), least)


def diagnose(now: GeneratorScores, *, steered: bool) -> list[str]:
    """What has gone wrong with a generator, in plain words."""
    notes = []
    if now.spread is not None and now.spread < COLLAPSED:
        remedy = "Lower λ1 or raise the anchor." if steered else "Train for longer, or with another random seed."
        notes.append(
            f"The generator has collapsed: in some class its images vary only {now.spread:.0%} as much as real ones, "
            f"so its failures are a few images over and over. {remedy}"
        )
    if now.drawn_as_asked < IGNORED:
        remedy = "Use the bounded objective, or lower λ1." if steered else "Train for longer, or on more images."
        notes.append(
            f"The generator ignores its label: only {now.drawn_as_asked:.0%} of its images show the class asked for, "
            f"so most of its errors are not the model's fault. {remedy}"
        )
    return notes


def inception_score(logits: Tensor) -> float:
    """exp(E[KL(p(y|x) ‖ p(y))]) (Salimans et al.): from 1 up to the number of classes."""
    probabilities = logits.cpu().double().softmax(1)
    entropy, mean = torch.special.entr(probabilities).sum(1).mean(), probabilities.mean(0)
    return (torch.special.entr(mean).sum() - entropy).exp().item()


def frechet_distance(these: Tensor, those: Tensor) -> float:
    """‖μ₁ − μ₂‖² + tr(Σ₁ + Σ₂ − 2(Σ₁Σ₂)^½) between Gaussians fitted to two sets of `[N, features]`."""
    a, b = (each.cpu().double() for each in (these, those))
    centred_a, centred_b = ((each - each.mean(0)) / max(1, len(each) - 1) ** 0.5 for each in (a, b))
    # The trace of the root is the sum of the singular values of the factors' product, which needs no matrix root.
    factor_a, factor_b = (torch.linalg.qr(each, mode="r").R for each in (centred_a, centred_b))
    cross = torch.linalg.svdvals(factor_a @ factor_b.T).sum()
    return (
        (a.mean(0) - b.mean(0)).square().sum() + factor_a.square().sum() + factor_b.square().sum() - 2 * cross
    ).item()


def failure_coverage(
    generator: Generator, classes: Sequence[int], model: Classifier, seed: int, limit: int
) -> list[float]:
    """Algorithm 1, one image at a time: NC after each failure, up to `limit` of them or ten times as many tries."""
    rng, covered, curve = np.random.default_rng(seed), np.zeros(generator.starts[-1], bool), []
    for _ in range(10 * limit):
        label, neuron = rng.choice(classes, 1), rng.choice(np.flatnonzero(~covered), 1)
        image = draw(generator, draw_noise(rng, 1, model.device), label, neuron)
        if predict(model, image)[0] != label[0]:
            covered |= scaled_neurons(model, image)[0] > THRESHOLD
            curve.append(float(covered.mean()))
        if covered.all() or len(curve) == limit:
            break
    return curve


def _mean_curve(curves: Sequence[Sequence[float]], length: int) -> list[float]:
    padded = [[*curve, *[curve[-1] if len(curve) else 0.0] * (length - len(curve))] for curve in curves]
    return np.mean(padded, 0).tolist()


def assess(
    generator: Generator,
    classes: Sequence[int],
    model: Classifier,
    judge: Classifier,
    data: ImageSet,
    count: int = 2000,
) -> Quality:
    """`judge` gives the labels, the Inception Score's probabilities and, from its last hidden layer, the features.

    The real side of the Fréchet distance compares two samples of real images: the floor that sampling leaves.
    """
    rng, labels = np.random.default_rng(0), np.resize(classes, count)
    images, neurons = draw_any(generator, labels, rng)
    samples = [rows[:count] for rows in np.array_split(rng.permutation(len(data)), 2)]
    real, other = (to_device(data.images[rows], model.device) for rows in samples)
    assert data.labels is not None
    failed = predict(model, images) != labels
    hidden = spans(judge.layers)[max(0, len(judge.layers) - 2)]
    ours, theirs, more = (read(judge, each) for each in (images, real, other))
    aimed, natural = scaled_neurons(model, images)[np.arange(count), neurons], scaled_neurons(model, real)
    by_failures = [failure_coverage(generator, classes, model, seed, CASES) for seed in range(5)]
    by_real = [
        np.logical_or.accumulate(rng.permutation(natural)[:CASES] > THRESHOLD).mean(1).tolist() for _ in range(5)
    ]
    return Quality(
        judge=judge.network.name,
        vitals=vitals(images, labels, model, judge, data),
        real_errors=float((predict(model, real) != data.labels[samples[0]]).mean()),
        failure_spread=spread(images.cpu()[failed], labels[failed], data),
        inception_score=(inception_score(ours.logits), inception_score(theirs.logits)),
        frechet_distance=(
            frechet_distance(ours.neurons[:, hidden], theirs.neurons[:, hidden]),
            frechet_distance(more.neurons[:, hidden], theirs.neurons[:, hidden]),
        ),
        neuron_output=(float(aimed.mean()), float(natural.mean())),
        neuron_active=(float((aimed > THRESHOLD).mean()), float((natural > THRESHOLD).mean())),
        coverage=(_mean_curve(by_failures, CASES), _mean_curve(by_real, CASES)),
    )
