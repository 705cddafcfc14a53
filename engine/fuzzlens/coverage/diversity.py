"""Criteria that measure how unlike each other the inputs are. They have no denominator."""

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage.base import Criterion, NeuronSpace
from fuzzlens.coverage.surprise import squared_distances
from fuzzlens.models import Reading
from fuzzlens.records import Arrays, nest, unnest
from fuzzlens.settings.criteria import NlcSettings, NoveltySettings

MAX_WIDTH = 256
MAX_VECTORS, MAX_VALUES = 20_000, 2_000_000


class _Covariance:
    """One layer's running mean and population covariance. Its term of NLC is the mean absolute entry."""

    def __init__(self, columns: Tensor) -> None:
        self.columns, width = columns, len(columns)
        self.count, self.mean, self.matrix = (
            torch.zeros(shape, device=columns.device) for shape in ((1,), (width,), (width, width))
        )

    def pull(self, values: Tensor) -> Tensor:
        """`[batch]`: to first order, the term that the layer moves towards if an input is added."""
        offsets = values[:, self.columns] - self.mean
        return ((offsets @ torch.where(self.matrix < 0, -1.0, 1.0)) * offsets).sum(1) / self.matrix.numel()

    def update(self, values: Tensor, counted: Tensor) -> Tensor:
        """Merge the inputs that would each widen the term, and share its growth among them by how much."""
        term, empty = self.matrix.abs().mean(), self.count == 0
        promise = (self.pull(values) * self.count / (self.count + 1) - term).clamp_min(0)
        promise = torch.where(counted, torch.where(empty, 1.0, promise), 0.0)
        count, mean, matrix = self._merged(values[:, self.columns], (promise > 0)[:, None])
        growth = (matrix.abs().mean() - term).clamp_min(0)
        for own, merged in ((self.count, count), (self.mean, mean), (self.matrix, matrix)):
            own.copy_(torch.where((growth > 0) | empty, merged, own))
        return growth * promise / promise.sum().clamp_min(1e-30)

    def _merged(self, values: Tensor, taken: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        count = self.count + taken.sum()
        offsets, share = torch.where(taken, values - self.mean, 0.0), count.clamp_min(1).reciprocal()
        shift = offsets.sum(0) * share
        return count, self.mean + shift, (self.count * self.matrix + offsets.T @ offsets) * share - shift.outer(shift)

    def tensors(self) -> dict[str, Tensor]:
        return {"count": self.count, "mean": self.mean, "matrix": self.matrix}


class NeuralCoverage(Criterion[NlcSettings], settings=NlcSettings):
    """NLC (Yuan et al.): the sum over layers of the mean absolute covariance of the inputs that widened it.

    It starts from the whole first batch. Unlike the other criteria, it depends on the inputs' order and batching.
    """

    dtype = torch.float32

    def __init__(self, settings: NlcSettings, space: NeuronSpace) -> None:
        super().__init__(settings, space)
        picks = (np.linspace(span.start, span.stop - 1, min(MAX_WIDTH, span.stop - span.start)) for span in self.spans)
        self._layers = [_Covariance(torch.tensor(each.round(), dtype=torch.long).to(space.device)) for each in picks]
        if wide := sum(layer.width > MAX_WIDTH for layer in space.layers):
            self.notes.append(f"nlc samples {MAX_WIDTH} neurons from each wider layer ({wide} here), to fit in memory.")

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        return torch.stack([layer.update(reading.neurons, counted) for layer in self._layers]).sum(0)

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        pulls = torch.stack([layer.pull(reading.neurons) for layer in self._layers]).sum(0)
        total = torch.stack([layer.matrix.abs().mean() for layer in self._layers]).sum()
        return (pulls / total.clamp_min(1e-12)).clamp_min(1e-6).sqrt()[:, None].expand_as(targets)

    def state(self) -> Arrays:
        state: Arrays = {}
        for place, layer in enumerate(self._layers):
            state |= nest(str(place), {name: each.cpu().numpy().copy() for name, each in layer.tensors().items()})
        return state

    def restore(self, state: Arrays) -> None:
        for place, layer in enumerate(self._layers):
            for name, tensor in layer.tensors().items():
                tensor.copy_(torch.tensor(unnest(str(place), state)[name]))


class Novelty(Criterion[NoveltySettings], settings=NoveltySettings):
    """TensorFuzz's coverage (Odena et al.): inputs whose logits are far from those of every earlier such input.

    The memory of earlier ones is bounded, and drops the oldest. Its size changes, so an update waits for the device.
    """

    def __init__(self, settings: NoveltySettings, space: NeuronSpace) -> None:
        super().__init__(settings, space)
        self._vectors = torch.empty(0, 0, device=space.device)

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        logits, least = reading.logits, self.settings.distance**2
        if len(self._vectors):
            counted = counted & (squared_distances(logits, self._vectors).amin(1) > least)
        rows = counted.nonzero()[:, 0]
        rows = rows[_first_come(squared_distances(logits[rows], logits[rows]) <= least)]
        most = min(MAX_VECTORS, MAX_VALUES // logits.shape[1])
        self._vectors = torch.cat([self._vectors.view(-1, logits.shape[1]), logits[rows]])
        if len(self._vectors) > most:
            self._vectors = self._vectors[-most:]
        return torch.zeros_like(counted, dtype=torch.long).index_fill_(0, rows, 1)

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        logits = reading.logits
        if len(self._vectors) == 0:
            return torch.zeros_like(targets) * logits[:, :1]
        nearest = self._vectors[squared_distances(logits.detach(), self._vectors).argmin(1)]
        # A seed is its own nearest, where a distance has no gradient. The nudge sends it outwards.
        distances = torch.linalg.vector_norm(logits - 0.999 * nearest, dim=1).clamp_max(2 * self.settings.distance)
        return (distances / logits.detach().std(1).clamp_min(1e-6))[:, None].expand_as(targets)

    def state(self) -> Arrays:
        return {"vectors": self._vectors.cpu().numpy()}

    def restore(self, state: Arrays) -> None:
        self._vectors = torch.tensor(state["vectors"]).to(self.space.device)


def _first_come(close: Tensor) -> Tensor:
    """The rows that taking them in order would keep, if a row is dropped when `close` to one kept before it."""
    earlier, kept = close.tril(-1), torch.ones_like(close.diagonal())
    # Each round settles at least the first row that is still wrong, and most batches take two or three.
    while not torch.equal(kept, settled := ~(earlier & kept).any(1)):
        kept = settled
    return kept
