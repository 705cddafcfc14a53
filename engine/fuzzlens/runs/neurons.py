"""All that a stored run knows about one neuron."""

from dataclasses import dataclass

import numpy as np

from fuzzlens.records import Layer, Setup
from fuzzlens.runs.campaigns import CampaignStore


@dataclass(frozen=True)
class Cells:
    """One criterion's cells of the neuron: which the seeds `began` with and which are `covered` now, both bool."""

    criterion: str
    began: np.ndarray
    covered: np.ndarray
    first_hit: tuple[int, np.ndarray] | None


@dataclass(frozen=True)
class NeuronReport:
    layer: Layer
    index: int
    profiled: tuple[float, float] | None
    dead: bool
    cells: list[Cells]


def locate(setup: Setup, neuron: int) -> tuple[Layer, int]:
    for layer in setup.layers:
        if neuron < layer.width:
            return layer, neuron
        neuron -= layer.width
    raise IndexError(neuron)


def neuron_report(store: CampaignStore, setup: Setup, neuron: int) -> NeuronReport:
    """`neuron` counts across all layers."""
    now, began, profile = store.state("coverage"), store.constants("baseline"), store.constants("profile")
    cells = []
    for criterion in store.settings.tracked:
        if each := criterion.cells_per_neuron:
            key = f"{criterion.spelling}/covered"
            bits = (_bits(packed, neuron * each, each) for packed in (began[key], now[f"coverage/{key}"]))
            cells.append(Cells(criterion.spelling, next(bits), next(bits), store.first_hit(criterion.spelling, neuron)))
    profiled = (float(profile["low"][neuron]), float(profile["high"][neuron])) if profile else None
    return NeuronReport(*locate(setup, neuron), profiled, neuron in setup.dead, cells)


def _bits(packed: np.ndarray, start: int, count: int) -> np.ndarray:
    return np.unpackbits(packed[start // 8 : (start + count) // 8 + 1])[start % 8 :][:count].astype(bool)
