"""How good a trained generator is, by the measures of the FuzzGAN paper, with real images beside it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fuzzlens.data import ImageSet
from fuzzlens.gan import likeness
from fuzzlens.gan.drawing import Drawing
from fuzzlens.gan.learning import draw_noise
from fuzzlens.gan.networks import Generator
from fuzzlens.gan.sampling import draw, draw_any, predictions_in, read, scaled_neurons_in
from fuzzlens.gan.scores import GeneratorScores, spread
from fuzzlens.models import Classifier
from fuzzlens.models.neurons import spans
from fuzzlens.models.pixels import to_device, to_host
from fuzzlens.mutators import choose_fill

THRESHOLD = 0.6  # the scaled output above which a neuron is active
CASES = 100  # the test cases on a coverage curve
_CURVES_AVERAGED = 5
_TRIES_PER_FAILURE = 10
_REFINED_TOGETHER = 5  # on a coverage curve; one refined image at a time would take minutes


@dataclass(frozen=True)
class Quality:
    """A generator's measures. Each pair is the value for generated images, then for real ones.

    Attributes:
        judge: the name of the model that said what the images show.
        real_images: which real images stand beside the generated ones.
        vitals: the scores that a training follows too.
        real_errors: the share of real images that the model gets wrong.
        failure_spread: the spread of each class's failures.
        neuron_output: the mean scaled output of the neuron aimed at; for real images, of any neuron.
        neuron_active: the share of those outputs that are above `THRESHOLD`.
        coverage: NC after each test case, which is a failure or a real image.
        images: how many were generated.
        errors_in_one_pass: the errors before refinement; None if there is none.
        off_centre: the mean distance in pixels from the real images' centre, of failures and of real images.
        told_apart: a classifier's accuracy at telling images from real ones; 0.5 if it cannot.
    """

    judge: str
    vitals: GeneratorScores
    real_errors: float
    failure_spread: dict[int, float]
    inception_score: tuple[float, float]
    frechet_distance: tuple[float, float]
    neuron_output: tuple[float, float]
    neuron_active: tuple[float, float]
    coverage: tuple[list[float], list[float]]
    images: int = 0
    errors_in_one_pass: float | None = None
    off_centre: tuple[float, float] | None = None
    told_apart: tuple[float | None, float | None] = (None, None)
    real_images: str = ""

    def cases_needed(self, target: float) -> tuple[str, ...]:
        """How many test cases reach this NC, generated and real."""
        return tuple(_cases_to_reach(target, curve) for curve in self.coverage)

    def rows(self) -> list[tuple[str, ...]]:
        """A row per measure: its name, then its value for generated and for real images."""
        least_spread = min(self.failure_spread.values(), default=None)
        aimed_output, natural_output = self.neuron_output
        unrefined_errors = self.vitals.errors if self.errors_in_one_pass is None else self.errors_in_one_pass
        errors_title = "Errors" if self.errors_in_one_pass is None else "Errors with refinement"
        gain = aimed_output / max(natural_output, 1e-9) - 1
        return [
            _row(errors_title, [self.vitals.errors, self.real_errors], ".1%"),
            ("Errors without refinement", _cell(unrefined_errors, ".1%"), ""),
            ("Failures that keep their label", _cell(self.vitals.label_kept, ".1%"), ""),
            ("Spread of failures, in the narrowest class", _cell(least_spread, ".2f"), "1"),
            _row("Pixels off centre, of failures", self.off_centre or (None, None), ".2f"),
            _row("Told from real by a classifier (chance is 50%)", self.told_apart, ".0%"),
            _row("Inception Score", self.inception_score, ".2f"),
            _row("Fréchet distance to real images", self.frechet_distance, ",.1f"),
            _row(f"Target neuron's output (gain {gain:+.0%})", self.neuron_output, ".2f"),
            _row(f"Target neuron above {THRESHOLD}", self.neuron_active, ".0%"),
            ("Test cases for 90% NC", *self.cases_needed(0.9)),
            ("Test cases for 100% NC", *self.cases_needed(1)),
            _row(f"NC after {CASES} test cases", [curve[-1] for curve in self.coverage], ".1%"),
        ]


def _cases_to_reach(target: float, curve: list[float]) -> str:
    for cases, coverage in enumerate(curve, start=1):
        if coverage >= target - 1e-9:  # a mean of curves has rounding errors
            return str(cases)
    return f"over {CASES}"


def _row(name: str, pair: Sequence[float | None], number_format: str) -> tuple[str, str, str]:
    generated, real = pair
    return name, _cell(generated, number_format), _cell(real, number_format)


def _cell(value: float | None, number_format: str) -> str:
    return "–" if value is None else format(value, number_format)


def assess(
    generator: Generator,
    classes: Sequence[int],
    model: Classifier,
    judge: Classifier,
    data: ImageSet,
    count: int = 2000,
    refining: Drawing | None = None,
) -> Quality:
    """Measure `count` generated images, and up to as many real ones.

    `judge` gives the labels, the Inception Score's probabilities and, from its last hidden layer, the features.
    The real side of the Fréchet distance compares two samples of real images: the floor that sampling leaves.
    With `refining`, that draws the images, and `generator` only those that are compared with them.
    """
    assert data.labels is not None
    rng = np.random.default_rng(0)
    labels = np.resize(classes, count)
    generated, targets = draw_any(generator, labels, rng)
    errors_in_one_pass = None
    if refining:
        errors_in_one_pass = float((predictions_in(read(model, generated)) != labels).mean())
        targets = rng.integers(sum(layer.width for layer in model.layers), size=count)
        generated = refining.draw_any(labels, targets, rng)
    first_half, second_half = np.array_split(rng.permutation(len(data)), 2)
    real = to_device(data.images[first_half[:count]], model.device)
    real_labels = data.labels[first_half[:count]]
    other_real = to_device(data.images[second_half[:count]], model.device)

    model_on_generated = read(model, generated)
    model_on_real = read(model, real)
    failed = predictions_in(model_on_generated) != labels
    aimed_outputs = scaled_neurons_in(model_on_generated, model)[np.arange(count), targets]
    natural_outputs = scaled_neurons_in(model_on_real, model)

    judge_on_generated = read(judge, generated)
    judge_on_real = read(judge, real)
    kept_label = predictions_in(judge_on_generated) == labels
    features = _feature_span(judge)
    real_features = judge_on_real.neurons[:, features]
    judge_on_other_real = read(judge, other_real)

    if refining:
        failure_curves = [_failure_coverage(refining.draw_any, classes, model, 0, CASES, _REFINED_TOGETHER)]
    else:
        failure_curves = [failure_coverage(generator, classes, model, seed, CASES) for seed in range(_CURVES_AVERAGED)]
    real_curves = [_shuffled_coverage(natural_outputs, rng) for _ in range(_CURVES_AVERAGED)]
    return Quality(
        judge=judge.network.name,
        vitals=GeneratorScores.of(failed, kept_label, spread(generated, labels, data)),
        real_errors=float((predictions_in(model_on_real) != real_labels).mean()),
        failure_spread=spread(generated.cpu()[failed], labels[failed], data),
        inception_score=(inception_score(judge_on_generated.logits), inception_score(judge_on_real.logits)),
        frechet_distance=(
            frechet_distance(judge_on_generated.neurons[:, features], real_features),
            frechet_distance(judge_on_other_real.neurons[:, features], real_features),
        ),
        neuron_output=(float(aimed_outputs.mean()), float(natural_outputs.mean())),
        neuron_active=(float((aimed_outputs > THRESHOLD).mean()), float((natural_outputs > THRESHOLD).mean())),
        coverage=(_mean_curve(failure_curves), _mean_curve(real_curves)),
        images=count,
        errors_in_one_pass=errors_in_one_pass,
        off_centre=likeness.off_centre(generated[torch.from_numpy(failed)], real, choose_fill(to_host(real))),
        told_apart=(
            likeness.told_apart(judge_on_generated.neurons, judge_on_real.neurons),
            likeness.told_apart(judge_on_other_real.neurons, judge_on_real.neurons),
        ),
    )


def _feature_span(judge: Classifier) -> slice:
    """The neurons of the judge's last hidden layer, or of its output if it has no other layer."""
    *hidden_layers, output_layer = spans(judge.layers)
    return hidden_layers[-1] if hidden_layers else output_layer


def inception_score(logits: Tensor) -> float:
    """The Inception Score, exp(E[KL(p(y|x) ‖ p(y))]) (Salimans et al.): from 1 up to the number of classes."""
    probabilities = logits.cpu().double().softmax(1)
    mean_entropy = torch.special.entr(probabilities).sum(1).mean()
    entropy_of_mean = torch.special.entr(probabilities.mean(0)).sum()
    return (entropy_of_mean - mean_entropy).exp().item()


def frechet_distance(these: Tensor, those: Tensor) -> float:
    """The distance ‖μ₁ − μ₂‖² + tr(Σ₁ + Σ₂ − 2(Σ₁Σ₂)^½) between Gaussians fitted to two sets of `[N, features]`."""
    mean_1, factor_1 = _fit_gaussian(these)
    mean_2, factor_2 = _fit_gaussian(those)
    trace_1 = factor_1.square().sum()
    trace_2 = factor_2.square().sum()
    # The trace of the root is the sum of the singular values of the factors' product, which needs no matrix root.
    trace_of_root = torch.linalg.svdvals(factor_1 @ factor_2.T).sum()
    return ((mean_1 - mean_2).square().sum() + trace_1 + trace_2 - 2 * trace_of_root).item()


def _fit_gaussian(features: Tensor) -> tuple[Tensor, Tensor]:
    """The mean, and a factor R of the covariance RᵀR."""
    features = features.cpu().double()
    mean = features.mean(0)
    deviations = (features - mean) / max(1, len(features) - 1) ** 0.5
    return mean, torch.linalg.qr(deviations, mode="r").R


def failure_coverage(
    generator: Generator, classes: Sequence[int], model: Classifier, seed: int, limit: int
) -> list[float]:
    """NC after each failure that the paper's Algorithm 1 finds, drawing one image at a time.

    It ends at full coverage, at `limit` failures, or after ten times as many tries.
    """

    def draw_once(labels: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> Tensor:
        return draw(generator, draw_noise(rng, len(labels), model.device, generator.canvas.noise), labels, targets)

    return _failure_coverage(draw_once, classes, model, seed, limit, together=1)


def _failure_coverage(
    draw_images: Callable[[np.ndarray, np.ndarray, np.random.Generator], Tensor],
    classes: Sequence[int],
    model: Classifier,
    seed: int,
    limit: int,
    together: int,
) -> list[float]:
    rng = np.random.default_rng(seed)
    covered = np.zeros(sum(layer.width for layer in model.layers), bool)
    curve = []
    for _ in range(_TRIES_PER_FAILURE * limit // together):
        labels = rng.choice(classes, together)
        targets = rng.choice(np.flatnonzero(~covered), together)
        reading = read(model, draw_images(labels, targets, rng))
        for outputs in scaled_neurons_in(reading, model)[predictions_in(reading) != labels]:
            covered |= outputs > THRESHOLD
            curve.append(float(covered.mean()))
            if covered.all() or len(curve) == limit:
                return curve
    return curve


def _shuffled_coverage(scaled_outputs: np.ndarray, rng: np.random.Generator) -> list[float]:
    """NC after each of `CASES` images, picked at random from the rows of `[N, neurons]`."""
    active = rng.permutation(scaled_outputs)[:CASES] > THRESHOLD
    return np.logical_or.accumulate(active).mean(1).tolist()


def _mean_curve(curves: list[list[float]]) -> list[float]:
    """The mean over `CASES` test cases. A curve that ended sooner stays at its last value."""
    padded = []
    for curve in curves:
        last_value = curve[-1] if curve else 0.0
        padded.append(curve + [last_value] * (CASES - len(curve)))
    return np.mean(padded, axis=0).tolist()
