"""Surprise coverage (Kim et al.): buckets of a score for how far an input lies from the profile data.

A *trace* is one layer's neurons for one profile image. Traces are grouped by the model's prediction.
"""

import math
from abc import abstractmethod
from typing import ClassVar, TypeVar

import torch
from torch import Tensor

from fuzzlens.coverage.base import CellCriterion, NeuronSpace
from fuzzlens.errors import DataError, SettingsError
from fuzzlens.models import Reading
from fuzzlens.settings.base import unknown
from fuzzlens.settings.criteria import DscSettings, LscSettings, SurpriseSettings

S = TypeVar("S", bound=SurpriseSettings)
MAX_VALUES = 50_000_000
_CHUNK = 512
_LEAST_VARIANCE = 1e-6  # of the largest, in any direction: a flatter class would have an infinite density


def squared_distances(points: Tensor, others: Tensor) -> Tensor:
    """`[points, others]`, by one matrix product."""
    lengths = torch.addmm(others.square().sum(1), points, others.T, alpha=-2)
    return lengths.add_(points.square().sum(1, keepdim=True))


class Surprise(CellCriterion[S]):
    most_units: ClassVar[int]

    def __init__(self, settings: S, space: NeuronSpace) -> None:
        super().__init__(settings, space, settings.buckets)
        assert space.sample is not None
        place = self._place()
        traces, classes = (each.cpu() for each in space.sample(settings.traces, self.spans[place]))
        units = traces.var(0, correction=0).argsort(descending=True, stable=True)[: self.most_units].sort().values
        if len(units) < traces.shape[1]:
            self.notes.append(
                f"{settings.spelling} looks at the {len(units)} most variable of the {traces.shape[1]:,} neurons of "
                f"{space.layers[place].name}, to fit in memory."
            )
        self._columns, self._classes = (units + self.spans[place].start).to(space.device), classes.to(space.device)
        self._fit(traces[:, units], classes)
        self._set_scale(traces[:_CHUNK, units].to(space.device))

    def _place(self) -> int:
        layers, wanted = self.space.layers, self.settings.layer
        names = [layer.name for layer in layers]
        if wanted and wanted not in names:
            raise SettingsError(unknown("layer", wanted, names))
        outputs = 2 if layers[-1].kind == "softmax" else 1
        return names.index(wanted) if wanted else max(0, len(layers) - 1 - outputs)

    def _set_scale(self, traces: Tensor) -> None:
        """From the first traces' own scores, each against all the traces but itself."""
        rows = torch.arange(len(self._classes), device=traces.device)
        classes = self._classes[: len(traces)]
        strangers = (classes[:, None] != self._classes) | (rows[: len(traces), None] == rows)
        scores = self._score(traces, classes, strangers).cpu()
        scores = scores[scores.isfinite()]
        if len(scores) < len(traces) / 2 or not scores.std() > 0:
            raise DataError(
                f"{self.settings.spelling} needs several different profile images for each of at least two predicted "
                f"classes, and these {len(self._classes):,} are too few or too alike. Give more, or raise `traces`."
            )
        self._deviation, self.low = scores.std().item(), 0.0 if self.settings.upper else scores.min().item()
        span = self.settings.upper or 3 * (scores.quantile(0.99).item() - self.low)
        self._width = span / self.settings.buckets

    @abstractmethod
    def _fit(self, traces: Tensor, classes: Tensor) -> None:
        """Given on the CPU, where double precision is always at hand."""

    @abstractmethod
    def _score(self, values: Tensor, classes: Tensor, strangers: Tensor) -> Tensor:
        """`[batch]`, ignoring the traces marked in bool `[batch, traces]`; infinite if that leaves none."""

    def score(self, reading: Reading) -> Tensor:
        classes = reading.logits.argmax(1)
        return self._score(reading.neurons[:, self._columns], classes, classes[:, None] != self._classes)

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        places = ((self.score(reading) - self.low) / self._width)[:, None]
        return self._claim_indices(places.long(), (places >= 0) & (places < self._size) & counted[:, None])

    def aim(self, reading: Reading, neurons: Tensor, chances: Tensor) -> Tensor:
        """One empty bucket for each input, whichever its neurons."""
        return self._any_vacant(torch.zeros_like(neurons[:, :1]), self._size, chances[:, :1]).expand_as(neurons)

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        centres = self.low + (targets + 0.5) * self._width
        return -(self.score(reading)[:, None] - centres).abs() / self._deviation


class LikelihoodSurprise(Surprise[LscSettings], settings=LscSettings):
    """LSC: minus the log of a Gaussian kernel density of the class's traces, with Scott's bandwidth."""

    most_units = 300

    def _fit(self, traces: Tensor, classes: Tensor) -> None:
        count, units = int(classes.max()) + 2, traces.shape[1]  # the last stands for every class beyond
        if count * units**2 > MAX_VALUES:
            raise SettingsError(
                f"{self.settings.spelling} would keep a {units}×{units} matrix for each of {count - 1:,} classes, "
                f"over the limit of {MAX_VALUES:,} values. Use dsc, or name a narrower layer."
            )
        means, whitening = torch.zeros(count, units), torch.zeros(count, units, units)
        constants, whitened = torch.full((count,), torch.inf), torch.zeros_like(traces)
        for label in classes.unique().tolist():
            own = traces[classes == label].double()
            if (own == own[0]).all():
                continue
            variances, axes = torch.linalg.eigh(own.T.cov().view(units, units) * len(own) ** (-2 / (units + 4)))
            variances = variances.clamp_min(_LEAST_VARIANCE * variances[-1])
            means[label], whitening[label] = own.mean(0), axes / variances.sqrt()
            constants[label] = math.log(len(own)) + (2 * math.pi * variances).log().sum() / 2
            whitened[classes == label] = (own.float() - means[label]) @ whitening[label]
        tables = (each.to(self.space.device) for each in (means, whitening, constants, whitened))
        self._means, self._whitening, self._constants, self._whitened = tables

    def _score(self, values: Tensor, classes: Tensor, strangers: Tensor) -> Tensor:
        classes = classes.clamp_max(len(self._means) - 1)
        points = ((values - self._means[classes])[:, None] @ self._whitening[classes])[:, 0]
        exponents = squared_distances(points, self._whitened).mul_(-0.5).masked_fill_(strangers, -torch.inf)
        # Far traces add nothing that a float can hold, and their exponentials would be slow denormals.
        top = exponents.detach().amax(1, keepdim=True)
        total = (exponents - top.nan_to_num(neginf=0)).clamp_min(-40).exp().sum(1)
        return self._constants[classes] - top[:, 0] - total.log()


class DistanceSurprise(Surprise[DscSettings], settings=DscSettings):
    """DSC: the distance to the class's nearest trace, over that trace's distance to the nearest of another class."""

    most_units = 500

    def _fit(self, traces: Tensor, classes: Tensor) -> None:
        mean = traces.mean(0)  # about it, the matrix product loses fewer digits
        centred, gaps = traces - mean, []
        for part, own in zip(centred.split(_CHUNK), classes.split(_CHUNK), strict=True):
            gaps.append(_nearest(part, centred, own[:, None] == classes)[0])
        gap = torch.cat(gaps)
        tables = (mean, centred, gap.masked_fill(gap.isinf(), 0))
        self._mean, self._traces, self._gaps = (each.to(self.space.device) for each in tables)

    def _score(self, values: Tensor, classes: Tensor, strangers: Tensor) -> Tensor:
        distances, rows = _nearest(values - self._mean, self._traces, strangers)
        return distances / self._gaps[rows]


def _nearest(points: Tensor, others: Tensor, ignored: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's distance to the nearest of `others` that it does not ignore, and that one's row."""
    least, rows = squared_distances(points.detach(), others).masked_fill_(ignored, torch.inf).min(1)
    return torch.linalg.vector_norm(points - others[rows], dim=1).masked_fill(least.isinf(), torch.inf), rows
