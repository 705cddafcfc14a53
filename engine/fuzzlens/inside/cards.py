"""A neuron's card, as plain data: its usual range, the sections that are covered, and where some images fall."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fuzzlens.records import Layer

SECTIONS = 40  # that a card draws, at most


@dataclass(frozen=True)
class UsualRange:
    """A neuron's least and greatest value on the images that `source` names."""

    low: float
    high: float
    source: str

    @classmethod
    def of(cls, values: np.ndarray, source: str) -> "UsualRange":
        return cls(float(values.min()), float(values.max()), source)

    def counts(self, values: np.ndarray) -> np.ndarray:
        """How many of the values lie in each section."""
        if self.high <= self.low:
            return np.zeros(SECTIONS, int)
        counts, _ = np.histogram(values.astype(np.float64), SECTIONS, (self.low, self.high))
        return counts


def locate(layers: Sequence[Layer], neuron: int) -> tuple[int, int]:
    """The index of the layer of a neuron that is counted across all layers, and its channel there."""
    channel = neuron
    for index, layer in enumerate(layers):
        if channel < layer.width:
            return index, channel
        channel -= layer.width
    raise IndexError(neuron)


def card(
    layers: Sequence[Layer],
    neuron: int,
    usual: UsualRange | None,
    *,
    values: np.ndarray,
    covered: np.ndarray,
    covered_by: str,
    marks: Mapping[str, float],
) -> dict[str, Any]:
    """The card, to which a caller may add the `patches` that `Exemplars` gives, `criteria` and a `note`.

    Args:
        values: the neuron's values on real images, for a histogram.
        covered: how much of each of the range's equal sections is covered, by the images that `covered_by` names.
        marks: its value for each image that is on show, by the name of its pass.
    """
    layer, channel = locate(layers, neuron)
    plain = {"neuron": neuron, "layer": layers[layer].name, "channel": channel, "width": layers[layer].width}
    if usual is None or not np.isfinite([usual.low, usual.high]).all():
        return plain
    return plain | {
        "range": vars(usual),
        "counts": usual.counts(values).tolist(),
        "covered": in_sections(covered),
        "coveredBy": covered_by,
        "marks": {name: value for name, value in marks.items() if np.isfinite(value)},
    }


def in_sections(cells: np.ndarray, most: int = SECTIONS) -> list[float]:
    """Bool cells in at most `most` runs, with the share of each run that is set."""
    if len(cells) == 0:
        return []
    return [round(float(run.mean()), 2) for run in np.array_split(cells, min(most, len(cells)))]
