"""Criteria that compare a neuron with the others in its layer, and so need no profile."""

import numpy as np
import torch
from torch import Tensor

from fuzzlens.coverage.base import MARGIN, Criterion, NeuronCells
from fuzzlens.coverage.kernels import above, largest_in_turn
from fuzzlens.coverage.space import NeuronSpace
from fuzzlens.models import Reading
from fuzzlens.records import Arrays
from fuzzlens.settings.criteria import NcSettings, TkncSettings, TknpSettings

MAX_PATTERNS = 1_000_000
_SORT_ABOVE_K = 8  # up to this k, taking the maximum k times is quicker than sorting


def scale_layer(values: Tensor) -> Tensor:
    """Each row of `[batch, width]` values, mapped onto [0, 1]. A flat row becomes zeros."""
    low = values.amin(1, keepdim=True)
    high = values.amax(1, keepdim=True)
    return (values - low).div_((high - low).clamp_min_(torch.finfo(values.dtype).tiny))


def top_k(values: Tensor, k: int) -> Tensor:
    """The columns of each row's k largest values, `[batch, min(k, width)]`. A tie goes to the lower column."""
    # `topk` breaks ties arbitrarily, and a ReLU layer is full of tied zeros. A stable sort and `max` take the first.
    if k > _SORT_ABOVE_K:
        return values.argsort(dim=1, descending=True, stable=True)[:, :k]
    return largest_in_turn(values, min(k, values.shape[1]))


def _top_k_neurons(values: Tensor, spans: list[slice], k: int) -> Tensor:
    """The k strongest neurons of every layer, as columns of the `[batch, neurons]` values."""
    return torch.cat([span.start + top_k(values[:, span], k) for span in spans], 1)


def _top_k_objective(values: Tensor, neurons: Tensor, space: NeuronSpace, spans: list[slice], k: int) -> Tensor:
    """How far each of the `[batch, m]` neurons is above the k-th largest of the others in its layer."""
    thresholds = [_kth_largest_of_others(values[:, span], k) for span in spans]
    lead = (values - torch.cat(thresholds, 1)) / space.spread(values)
    return lead.gather(1, neurons).clamp_max(MARGIN)


def _kth_largest_of_others(layer: Tensor, k: int) -> Tensor:
    """The value that each neuron of a `[batch, width]` layer must exceed to be in the top k."""
    if layer.shape[1] <= k:
        return layer  # all of them are in it already, so there is nothing to climb
    largest = layer.topk(k + 1).values
    last_inside, first_outside = largest[:, k - 1 :].split(1, 1)
    return torch.where(layer >= last_inside, first_outside, last_inside)


class NeuronCoverage(NeuronCells[NcSettings], settings=NcSettings):
    """NC (Pei et al., DeepXplore): neurons above the threshold for at least one input, over all neurons."""

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        values = reading.neurons
        if self.settings.values != "scaled":
            return self._claim_mask(above(values, self.settings.threshold), counted)
        hits = torch.zeros_like(values, dtype=torch.bool)
        for span in self._open_spans():
            hits[:, span] = above(scale_layer(values[:, span]), self.settings.threshold)
        return self._claim_mask(hits, counted)

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        values = reading.neurons
        if self.settings.values == "scaled":
            excess = torch.cat([self._excess_over_scaled_threshold(values[:, span]) for span in self.spans], 1)
        else:
            excess = values - self.settings.threshold
        return (excess / self.space.spread(values)).gather(1, targets).clamp_max(MARGIN)

    def _excess_over_scaled_threshold(self, layer: Tensor) -> Tensor:
        """How far each value of a `[batch, width]` layer is above the threshold, in the layer's own units."""
        low = layer.amin(1, keepdim=True)
        high = layer.amax(1, keepdim=True)
        return layer - low.lerp(high, self.settings.threshold)


class TopKCoverage(NeuronCells[TkncSettings], settings=TkncSettings):
    """TKNC (Ma et al., DeepGauge): neurons ever among the k largest of their layer, over all neurons."""

    def update(self, reading: Reading, counted: Tensor) -> Tensor:
        spans = self._open_spans() or self.spans[:1]  # with all covered, any layer gives the gains of zero
        strongest = _top_k_neurons(reading.neurons, spans, self.settings.k)
        return self._claim_indices(strongest, counted[:, None])

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        return _top_k_objective(reading.neurons, targets, self.space, self.spans, self.settings.k)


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
        counted_rows = np.flatnonzero(counted.cpu().numpy())
        strongest = _top_k_neurons(reading.neurons, self.spans, self.settings.k).cpu().numpy()
        row_patterns = self._codes[strongest[counted_rows]].sum(1)
        patterns, first_occurrences = np.unique(row_patterns, return_index=True)
        first_rows = counted_rows[first_occurrences]

        places = np.searchsorted(self._seen, patterns)
        is_new = places == np.searchsorted(self._seen, patterns, side="right")
        # If there is no room for all the new patterns, those of the latest rows are left out.
        room = MAX_PATTERNS - len(self._seen)
        new_in_row_order = np.flatnonzero(is_new)[np.argsort(first_rows[is_new])]
        is_new[new_in_row_order[room:]] = False
        self._seen = np.insert(self._seen, places[is_new], patterns[is_new])

        gains = np.zeros(len(strongest), np.int64)
        gains[first_rows[is_new]] = 1
        return torch.from_numpy(gains).to(reading.neurons.device)

    def objective(self, reading: Reading, targets: Tensor) -> Tensor:
        """The same as TKNC's, since any neuron that enters a layer's top k changes the pattern."""
        return _top_k_objective(reading.neurons, targets, self.space, self.spans, self.settings.k)

    def state(self) -> Arrays:
        return {"seen": self._seen}

    def restore(self, state: Arrays) -> None:
        self._seen = state["seen"]
