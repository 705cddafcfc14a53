"""Criteria that compare a neuron with the others in its layer, and so need no profile."""

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage.base import MARGIN, Criterion, NeuronCells, NeuronSpace
from fuzzlens.models import Reading
from fuzzlens.records import Arrays
from fuzzlens.settings.criteria import NcSettings, TkncSettings, TknpSettings

MAX_PATTERNS = 1_000_000


def scale_layer(values: Tensor) -> Tensor:
    """Each row of `[batch, width]` mapped onto [0, 1]. A flat row becomes zeros."""
    low, high = values.amin(1, keepdim=True), values.amax(1, keepdim=True)
    return (values - low) / (high - low).clamp_min(torch.finfo(values.dtype).tiny)


def top_k(values: Tensor, k: int) -> Tensor:
    """Column numbers `[batch, min(k, width)]` of each row's largest values. Ties go to the lower number."""
    if k > 8:
        return values.argsort(dim=1, descending=True, stable=True)[:, :k]
    # `topk` breaks ties arbitrarily, and a ReLU layer is full of tied zeros; `max` takes the first.
    values, columns = values.clone(), []
    for _ in range(min(k, values.shape[1])):
        columns.append(values.max(1, keepdim=True).indices)
        values.scatter_(1, columns[-1], -torch.inf)
    return torch.cat(columns, 1)


def _strongest(values: Tensor, spans: list[slice], k: int) -> Tensor:
    return torch.cat([top_k(values[:, span], k) + span.start for span in spans], 1)


def _towards_top_k(values: Tensor, neurons: Tensor, space: NeuronSpace, spans: list[slice], k: int) -> Tensor:
    """How far each of `[batch, m]` neurons is above the k-th largest of the others in its layer."""
    bars = []
    for span in spans:
        layer = values[:, span]
        if layer.shape[1] <= k:
            bars.append(layer)
            continue
        kth, after = layer.topk(k + 1).values[:, k - 1 :].split(1, 1)
        bars.append(torch.where(layer >= kth, after, kth))
    return ((values - torch.cat(bars, 1)) / space.spread(values)).gather(1, neurons).clamp_max(MARGIN)


class NeuronCoverage(NeuronCells[NcSettings], settings=NcSettings):
    """NC (Pei et al., DeepXplore): neurons above the threshold for at least one input, over all neurons."""

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        values = reading.neurons
        if self.settings.values == "scaled":
            values = torch.cat([scale_layer(values[:, span]) for span in self.spans], 1)
        return self._claim_mask(values > self.settings.threshold, counted)

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        values, threshold = reading.neurons, self.settings.threshold
        over = values - threshold
        if self.settings.values == "scaled":
            layers = (values[:, span] for span in self.spans)
            over = torch.cat([x - x.amin(1, keepdim=True).lerp(x.amax(1, keepdim=True), threshold) for x in layers], 1)
        return (over / self.space.spread(values)).gather(1, targets).clamp_max(MARGIN)


class TopKCoverage(NeuronCells[TkncSettings], settings=TkncSettings):
    """TKNC (Ma et al., DeepGauge): neurons ever among the k largest of their layer, over all neurons."""

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        return self._claim_indices(_strongest(reading.neurons, self.spans, self.settings.k), counted[:, None])

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        return _towards_top_k(reading.neurons, targets, self.space, self.spans, self.settings.k)


class TopKPatterns(Criterion[TknpSettings], settings=TknpSettings):
    """TKNP (Ma et al., DeepGauge): the number of distinct tuples of the layers' top-k sets.

    A pattern is kept as the 64-bit sum of its neurons' random codes, so rank within a set does not matter. The set
    of patterns grows without a fixed size, so it lives on the host, and stops at `MAX_PATTERNS`.
    """

    def __init__(self, settings: TknpSettings, space: NeuronSpace) -> None:
        super().__init__(settings, space)
        self._codes = np.random.RandomState(0).randint(0, 2**64, space.size, dtype=np.uint64)
        self._seen = np.empty(0, np.uint64)  # sorted

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        values, rows = reading.neurons, np.flatnonzero(counted.cpu().numpy())
        neurons = _strongest(values, self.spans, self.settings.k).cpu().numpy()[rows]
        patterns, first = np.unique(self._codes[neurons].sum(1), return_index=True)
        places = np.searchsorted(self._seen, patterns)
        fresh = places == np.searchsorted(self._seen, patterns, side="right")
        fresh[np.flatnonzero(fresh)[np.argsort(first[fresh])][MAX_PATTERNS - len(self._seen) :]] = False
        self._seen = np.insert(self._seen, places[fresh], patterns[fresh])
        gains = np.zeros(len(values), np.int64)
        gains[rows[first[fresh]]] = 1
        return torch.from_numpy(gains).to(values.device)

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        """Any newcomer to a layer's top k changes the pattern."""
        return _towards_top_k(reading.neurons, targets, self.space, self.spans, self.settings.k)

    def state(self) -> Arrays:
        return {"seen": self._seen}

    def restore(self, state: Arrays) -> None:
        self._seen = state["seen"]
