"""Surprise coverage (Kim et al.): buckets of a score for how far an input lies from the profile data.

A *trace* is one layer's neurons for one profile image. Traces are grouped by the model's prediction, and an input is
compared with those of the class that the model predicts for it.
"""

import math
from abc import abstractmethod
from typing import ClassVar, TypeVar

import torch
from torch import Tensor

from fuzzlens.coverage.base import CellCriterion
from fuzzlens.coverage.space import NeuronSpace
from fuzzlens.errors import DataError, SettingsError
from fuzzlens.models import Reading
from fuzzlens.settings.base import unknown
from fuzzlens.settings.criteria import DscSettings, LscSettings, SurpriseSettings

S = TypeVar("S", bound=SurpriseSettings)
MAX_VALUES = 50_000_000  # numbers in all of LSC's matrices
_CHUNK = 512  # traces that are compared with all the others at once
_LEAST_VARIANCE = 1e-6  # of the largest, in any direction: a flatter class would have an infinite density
_LEAST_EXPONENT = -40  # a smaller term adds nothing that a float can hold, and its exponential may be a slow denormal


def squared_distances(points: Tensor, others: Tensor) -> Tensor:
    """The squared distance from each point to each of the others, `[points, others]`, by one matrix product."""
    # |p − o|² = |o|² − 2 p·o + |p|²
    distances = torch.addmm(others.square().sum(1), points, others.T, alpha=-2)
    return distances.add_(points.square().sum(1, keepdim=True))


class Surprise(CellCriterion[S]):
    """A criterion whose cells are equal buckets of a score, which a subclass defines.

    Attributes:
        most_units: the largest number of neurons that it compares. Of a wider layer, it takes the most variable.
        low: the score at which the first bucket starts.
    """

    most_units: ClassVar[int]

    def __init__(self, settings: S, space: NeuronSpace) -> None:
        super().__init__(settings, space, settings.buckets)
        assert space.sample is not None
        layer_index = self._layer_index()
        span = self.spans[layer_index]
        traces, classes = space.sample(settings.traces, span)
        traces = traces.cpu()
        classes = classes.cpu()

        by_variance = traces.var(0, correction=0).argsort(descending=True, stable=True)
        units = by_variance[: self.most_units].sort().values
        if len(units) < traces.shape[1]:
            self.notes.append(
                f"{settings.spelling} looks at the {len(units)} most variable of the {traces.shape[1]:,} neurons of "
                f"{space.layers[layer_index].name}, to fit in memory."
            )
        self._columns = (span.start + units).to(space.device)
        self._trace_classes = classes.to(space.device)
        self._fit(traces[:, units], classes)
        self._set_buckets(traces[:_CHUNK, units].to(space.device))

    def _layer_index(self) -> int:
        """The layer that the settings name, or else the last one before the logits."""
        names = [layer.name for layer in self.space.layers]
        wanted = self.settings.layer
        if wanted:
            if wanted not in names:
                raise SettingsError(unknown("layer", wanted, names))
            return names.index(wanted)
        logits_index = len(names) - 1
        if self.space.layers[-1].kind == "softmax":
            logits_index -= 1
        return max(0, logits_index - 1)

    def _set_buckets(self, first_traces: Tensor) -> None:
        """Fit the buckets to the scores of the first traces, each scored against all the traces but itself."""
        count = len(first_traces)
        classes = self._trace_classes[:count]
        trace_rows = torch.arange(len(self._trace_classes), device=first_traces.device)
        is_itself = trace_rows[:count, None] == trace_rows
        scores = self._score(first_traces, classes, self._of_other_classes(classes) | is_itself).cpu()
        scores = scores[scores.isfinite()]
        if len(scores) < count / 2 or not scores.std() > 0:  # the deviation of one score is NaN
            raise DataError(
                f"{self.settings.spelling} needs several different profile images for each of at least two predicted "
                f"classes, and these {len(self._trace_classes):,} are too few or too alike. Give more, or raise "
                "`traces`."
            )
        self._score_deviation = scores.std().item()
        if self.settings.upper:
            self.low = 0.0
            extent = self.settings.upper
        else:
            self.low = scores.min().item()
            extent = 3 * (scores.quantile(0.99).item() - self.low)
        self._bucket_width = extent / self.settings.buckets

    def _of_other_classes(self, classes: Tensor) -> Tensor:
        """For each of the `[batch]` classes, which traces belong to another: bool `[batch, traces]`."""
        return classes[:, None] != self._trace_classes

    @abstractmethod
    def _fit(self, traces: Tensor, classes: Tensor) -> None:
        """Prepare to score against `[traces, units]` values. They come on the CPU, which has double precision."""

    @abstractmethod
    def _score(self, values: Tensor, classes: Tensor, ignored: Tensor) -> Tensor:
        """The surprise of each row of `[batch, units]` values, `[batch]`.

        It leaves out the traces marked in bool `[batch, traces]` `ignored`, and is infinite if that leaves none.
        """

    def score(self, reading: Reading) -> Tensor:
        """Each input's surprise, `[batch]`."""
        classes = reading.logits.argmax(1)
        return self._score(reading.neurons[:, self._columns], classes, self._of_other_classes(classes))

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        positions = (self.score(reading) - self.low) / self._bucket_width  # in buckets
        hits = (positions >= 0) & (positions < self.settings.buckets) & counted
        return self._claim_indices(positions.long()[:, None], hits[:, None])

    def aim(self, reading: Reading, neurons: Tensor, chances: Tensor) -> Tensor:
        """One empty bucket for each input, whichever neurons were picked."""
        first_bucket = torch.zeros_like(neurons[:, :1])
        return self._any_vacant(first_bucket, self.settings.buckets, chances[:, :1]).expand_as(neurons)

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        """Minus the distance from the input's score to the centre of the target bucket."""
        centres = self.low + (targets + 0.5) * self._bucket_width
        distances = (self.score(reading)[:, None] - centres).abs()
        return -distances / self._score_deviation


class LikelihoodSurprise(Surprise[LscSettings], settings=LscSettings):
    """LSC: minus the log of a Gaussian kernel density of the class's traces, with Scott's bandwidth.

    Each class's traces are *whitened*: mapped to coordinates in which its kernel is the unit Gaussian.
    """

    most_units = 300

    def _fit(self, traces: Tensor, classes: Tensor) -> None:
        units = traces.shape[1]
        known_classes = int(classes.max()) + 1
        entries = known_classes + 1  # the last stands for every class beyond the known ones
        if entries * units**2 > MAX_VALUES:
            raise SettingsError(
                f"{self.settings.spelling} would keep a {units}×{units} matrix for each of {known_classes:,} classes, "
                f"over the limit of {MAX_VALUES:,} values. Use dsc, or name a narrower layer."
            )
        means = torch.zeros(entries, units)
        whitening = torch.zeros(entries, units, units)
        log_normalisers = torch.full((entries,), torch.inf)  # so a class with no density has an infinite score
        whitened_traces = torch.zeros_like(traces)
        for label in classes.unique().tolist():
            in_class = classes == label
            class_traces = traces[in_class].double()
            if (class_traces == class_traces[0]).all():
                continue
            variances, axes = _kernel_axes(class_traces)
            means[label] = class_traces.mean(0)
            whitening[label] = axes / variances.sqrt()
            log_normalisers[label] = math.log(len(class_traces)) + (2 * math.pi * variances).log().sum() / 2
            whitened_traces[in_class] = (class_traces.float() - means[label]) @ whitening[label]

        device = self.space.device
        self._means = means.to(device)
        self._whitening = whitening.to(device)
        self._log_normalisers = log_normalisers.to(device)
        self._whitened_traces = whitened_traces.to(device)

    def _score(self, values: Tensor, classes: Tensor, ignored: Tensor) -> Tensor:
        classes = classes.clamp_max(len(self._means) - 1)
        centred = values - self._means[classes]
        whitened = (centred[:, None] @ self._whitening[classes])[:, 0]
        exponents = squared_distances(whitened, self._whitened_traces).mul_(-0.5).masked_fill_(ignored, -torch.inf)
        # This is `logsumexp` over the traces, with a floor under the exponents to keep it quick.
        largest = exponents.detach().amax(1)
        shifted = exponents - largest.nan_to_num(neginf=0)[:, None]
        total = shifted.clamp_min(_LEAST_EXPONENT).exp().sum(1)
        return self._log_normalisers[classes] - largest - total.log()


def _kernel_axes(traces: Tensor) -> tuple[Tensor, Tensor]:
    """The kernel's variances along its principal axes, `[units]`, and those axes as columns, `[units, units]`."""
    count, units = traces.shape
    squared_bandwidth = count ** (-2 / (units + 4))  # Scott's rule
    covariance = traces.T.cov().view(units, units)
    variances, axes = torch.linalg.eigh(covariance * squared_bandwidth)
    return variances.clamp_min(_LEAST_VARIANCE * variances.max()), axes


class DistanceSurprise(Surprise[DscSettings], settings=DscSettings):
    """DSC: the distance to the class's nearest trace, over that trace's distance to the nearest of another class."""

    most_units = 500

    def _fit(self, traces: Tensor, classes: Tensor) -> None:
        mean = traces.mean(0)
        centred = traces - mean  # near zero, the matrix product in `squared_distances` loses fewer digits
        chunks = []
        for chunk, chunk_classes in zip(centred.split(_CHUNK), classes.split(_CHUNK), strict=True):
            same_class = chunk_classes[:, None] == classes
            distances, _ = _nearest(chunk, centred, ignored=same_class)
            chunks.append(distances)
        to_other_class = torch.cat(chunks)
        # With no other class, dividing by zero gives a score that no bucket holds.
        to_other_class = to_other_class.masked_fill(to_other_class.isinf(), 0)

        device = self.space.device
        self._mean = mean.to(device)
        self._centred_traces = centred.to(device)
        self._to_other_class = to_other_class.to(device)

    def _score(self, values: Tensor, classes: Tensor, ignored: Tensor) -> Tensor:
        distances, nearest_traces = _nearest(values - self._mean, self._centred_traces, ignored)
        return distances / self._to_other_class[nearest_traces]


def _nearest(points: Tensor, others: Tensor, ignored: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's distance to the nearest of `others` that it does not ignore, and that one's row."""
    least_squared, rows = squared_distances(points.detach(), others).masked_fill_(ignored, torch.inf).min(1)
    # Measured again from the difference, which is more exact than the matrix product and has a cheap gradient.
    distances = torch.linalg.vector_norm(points - others[rows], dim=1)
    return distances.masked_fill(least_squared.isinf(), torch.inf), rows
