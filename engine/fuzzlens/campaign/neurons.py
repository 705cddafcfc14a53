"""All that a stored run knows about one neuron."""

from dataclasses import dataclass

import numpy as np

from fuzzlens.campaign.store import CampaignStore
from fuzzlens.records import Layer, Setup


@dataclass(frozen=True)
class Cells:
    """One criterion's cells of the neuron: which the seeds `began` with and which are `covered` now, both bool."""

    criterion: str
    began: np.ndarray
    covered: np.ndarray
    first_hit: tuple[int, np.ndarray] | None


@dataclass(frozen=True)
class NeuronReport:
    """A neuron's place in its layer, the range that it had on the profile data, and its cells by criterion."""

    layer: Layer
    index: int
    profiled: tuple[float, float] | None
    dead: bool
    cells: list[Cells]


def locate(setup: Setup, neuron: int) -> tuple[Layer, int]:
    """The layer of a neuron that is counted across all layers, and its index there."""
    index = neuron
    for layer in setup.layers:
        if index < layer.width:
            return layer, index
        index -= layer.width
    raise IndexError(neuron)


def neuron_report(store: CampaignStore, setup: Setup, neuron: int) -> NeuronReport:
    """The report on a neuron that is counted across all layers."""
    layer, index = locate(setup, neuron)
    profile = store.constants("profile")
    profiled = None
    if profile:
        profiled = (float(profile["low"][neuron]), float(profile["high"][neuron]))
    return NeuronReport(
        layer=layer, index=index, profiled=profiled, dead=neuron in setup.dead, cells=_cells_of(store, neuron)
    )


def _cells_of(store: CampaignStore, neuron: int) -> list[Cells]:
    baseline = store.constants("baseline")
    state = store.state("coverage")
    found = []
    for criterion in store.settings.tracked:
        count = criterion.cells_per_neuron
        if count == 0:
            continue
        key = f"{criterion.spelling}/covered"
        first_cell = neuron * count
        cells = Cells(
            criterion=criterion.spelling,
            began=_unpack_bits(baseline[key], first_cell, count),
            covered=_unpack_bits(state[f"coverage/{key}"], first_cell, count),
            first_hit=store.first_hit(criterion.spelling, neuron),
        )
        found.append(cells)
    return found


def _unpack_bits(packed: np.ndarray, start: int, count: int) -> np.ndarray:
    """`count` bits from bit `start` of an `np.packbits` array, as bool. Only the bytes that hold them are unpacked."""
    first_byte, first_bit = divmod(start, 8)
    end = first_bit + count
    bits = np.unpackbits(packed[first_byte:], count=end)
    return bits[first_bit:].astype(bool)
