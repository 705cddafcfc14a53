"""Criteria that measure how unlike each other the inputs are. They have no denominator."""

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage.base import Criterion
from fuzzlens.coverage.space import NeuronSpace
from fuzzlens.coverage.surprise import squared_distances
from fuzzlens.models import Reading
from fuzzlens.records import Arrays, nest, unnest
from fuzzlens.settings.criteria import NlcSettings, NoveltySettings

MAX_WIDTH = 256  # neurons of a layer that NLC looks at
MAX_VECTORS = 20_000  # logit vectors that novelty remembers
MAX_VALUES = 2_000_000  # numbers in all of those vectors


class _RunningCovariance:
    """The mean and population covariance of some of a layer's neurons, over the inputs that were merged in."""

    def __init__(self, columns: Tensor) -> None:
        self.columns = columns
        width = len(columns)
        self.count = torch.zeros(1, device=columns.device)
        self.mean = torch.zeros(width, device=columns.device)
        self.matrix = torch.zeros(width, width, device=columns.device)

    def term(self) -> Tensor:
        """The layer's term of NLC, which is the mean absolute entry of the covariance."""
        return self.matrix.abs().mean()

    def input_terms(self, values: Tensor) -> Tensor:
        """For each row of `[batch, neurons]` values, what the term would move towards, to first order, if it joined."""
        offsets = values[:, self.columns] - self.mean
        signs = torch.where(self.matrix < 0, -1.0, 1.0)
        return ((offsets @ signs) * offsets).sum(1) / self.matrix.numel()

    def update(self, values: Tensor, counted: Tensor) -> Tensor:
        """Merge the inputs that would each raise the term. Returns each one's share of its growth, `[batch]`.

        Choices are made with `where` and not with `if`, which would wait for the device.
        """
        term = self.term()
        is_empty = self.count == 0
        expected_rise = (self.input_terms(values) * self.count / (self.count + 1) - term).clamp_min(0)
        expected_rise = torch.where(is_empty, 1.0, expected_rise)  # the first batch is taken whole
        expected_rise = torch.where(counted, expected_rise, 0.0)

        count, mean, matrix = self._merged(values[:, self.columns], expected_rise > 0)
        growth = (matrix.abs().mean() - term).clamp_min(0)
        # Inputs that each raise the term may still lower it together, and then none is kept.
        is_accepted = (growth > 0) | is_empty
        self.count.copy_(torch.where(is_accepted, count, self.count))
        self.mean.copy_(torch.where(is_accepted, mean, self.mean))
        self.matrix.copy_(torch.where(is_accepted, matrix, self.matrix))
        return growth * expected_rise / expected_rise.sum().clamp_min(1e-30)

    def _merged(self, values: Tensor, taken: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The count, mean and covariance after adding the rows of `[batch, width]` values marked in bool `taken`."""
        count = self.count + taken.sum()
        weight = count.clamp_min(1).reciprocal()
        offsets = torch.where(taken[:, None], values - self.mean, 0.0)
        mean_shift = offsets.sum(0) * weight
        about_old_mean = (self.count * self.matrix + offsets.T @ offsets) * weight
        return count, self.mean + mean_shift, about_old_mean - mean_shift.outer(mean_shift)

    def tensors(self) -> dict[str, Tensor]:
        return {"count": self.count, "mean": self.mean, "matrix": self.matrix}


def _sampled_columns(span: slice) -> Tensor:
    """A layer's columns: all of them, or `MAX_WIDTH` at even intervals."""
    count = min(MAX_WIDTH, span.stop - span.start)
    return torch.tensor(np.linspace(span.start, span.stop - 1, count).round(), dtype=torch.long)


class NeuralCoverage(Criterion[NlcSettings], settings=NlcSettings):
    """NLC (Yuan et al.): the sum over layers of the mean absolute covariance of the inputs that widened it.

    It starts from the whole first batch. Unlike the other criteria, it depends on the inputs' order and batching.
    """

    dtype = torch.float32

    def __init__(self, settings: NlcSettings, space: NeuronSpace) -> None:
        super().__init__(settings, space)
        self._covariances = [_RunningCovariance(_sampled_columns(span).to(space.device)) for span in self.spans]
        wide_layers = [layer for layer in space.layers if layer.width > MAX_WIDTH]
        if wide_layers:
            self.notes.append(
                f"nlc samples {MAX_WIDTH} neurons from each wider layer ({len(wide_layers)} here), to fit in memory."
            )

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        gains_by_layer = [covariance.update(reading.neurons, counted) for covariance in self._covariances]
        return torch.stack(gains_by_layer).sum(0)

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        """How far an input lies from the mean, relative to the spread so far. It is the same for every target."""
        input_terms = [covariance.input_terms(reading.neurons) for covariance in self._covariances]
        input_nlc = torch.stack(input_terms).sum(0)
        nlc = torch.stack([covariance.term() for covariance in self._covariances]).sum()
        # Both are variances, so the root of their ratio is in standard deviations.
        deviations = (input_nlc / nlc.clamp_min(1e-12)).clamp_min(1e-6).sqrt()
        return deviations[:, None].expand_as(targets)

    def state(self) -> Arrays:
        state: Arrays = {}
        for index, covariance in enumerate(self._covariances):
            arrays = {name: tensor.cpu().numpy().copy() for name, tensor in covariance.tensors().items()}
            state |= nest(str(index), arrays)
        return state

    def restore(self, state: Arrays) -> None:
        for index, covariance in enumerate(self._covariances):
            arrays = unnest(str(index), state)
            for name, tensor in covariance.tensors().items():
                tensor.copy_(torch.tensor(arrays[name]))


class Novelty(Criterion[NoveltySettings], settings=NoveltySettings):
    """TensorFuzz's coverage (Odena et al.): inputs whose logits are far from those of every earlier such input.

    The memory of earlier ones is bounded, and drops the oldest. Its size changes, so an update waits for the device.
    """

    def __init__(self, settings: NoveltySettings, space: NeuronSpace) -> None:
        super().__init__(settings, space)
        self._vectors = torch.empty(0, 0, device=space.device)  # the novel inputs' logits, oldest first

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        squared_radius = self.settings.distance**2
        is_candidate = counted
        if len(self._vectors) > 0:
            to_nearest = squared_distances(reading.logits, self._vectors).amin(1)
            is_candidate = counted & (to_nearest > squared_radius)

        # The candidates are far from every earlier batch, but may be close to each other.
        candidate_rows = is_candidate.nonzero().flatten()
        candidates = reading.logits[candidate_rows]
        is_novel = _keep_in_order(squared_distances(candidates, candidates) <= squared_radius)
        novel_rows = candidate_rows[is_novel]
        self._remember(reading.logits[novel_rows])
        return torch.zeros_like(counted, dtype=torch.long).index_fill_(0, novel_rows, 1)

    def _remember(self, logits: Tensor) -> None:
        classes = logits.shape[1]
        limit = min(MAX_VECTORS, MAX_VALUES // classes)
        self._vectors = torch.cat([self._vectors.view(-1, classes), logits])
        if len(self._vectors) > limit:
            self._vectors = self._vectors[-limit:]

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        """The distance to the nearest remembered logits, up to twice what is needed. It ignores the targets."""
        logits = reading.logits
        if len(self._vectors) == 0:
            return torch.zeros_like(targets) * logits[:, :1]  # zeros that a gradient can still be taken through
        nearest = self._vectors[squared_distances(logits.detach(), self._vectors).argmin(1)]
        # A seed is its own nearest, where a distance has no gradient. Shrinking the nearest sends it outwards.
        distances = torch.linalg.vector_norm(logits - 0.999 * nearest, dim=1)
        distances = distances.clamp_max(2 * self.settings.distance)
        spread = logits.detach().std(1).clamp_min(1e-6)
        return (distances / spread)[:, None].expand_as(targets)

    def state(self) -> Arrays:
        return {"vectors": self._vectors.cpu().numpy()}

    def restore(self, state: Arrays) -> None:
        self._vectors = torch.tensor(state["vectors"]).to(self.space.device)


def _keep_in_order(is_close: Tensor) -> Tensor:
    """Which rows are kept, bool `[n]`, if they are taken in order and one that is close to a kept row is dropped.

    `is_close` is bool `[n, n]`. In place of a loop over the rows, all are decided at once until nothing changes. Each
    round settles at least the first row that is still wrong, and most batches take two or three.
    """
    is_close_to_earlier = is_close.tril(-1)
    kept = torch.ones_like(is_close.diagonal())
    while True:
        revised = ~(is_close_to_earlier & kept).any(1)
        if torch.equal(revised, kept):
            return kept
        kept = revised
