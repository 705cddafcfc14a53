"""All that a stored run knows about one neuron."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fuzzlens.campaign.store import CampaignStore
from fuzzlens.inside.cards import UsualRange, card, locate
from fuzzlens.pictures import data_url
from fuzzlens.records import Layer, Setup, seed_id_of_input
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.views.colours import colour

_PICTURE_SIDE = 96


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


def neuron_report(store: CampaignStore, setup: Setup, neuron: int) -> NeuronReport:
    """The report on a neuron that is counted across all layers."""
    layer, index = locate(setup.layers, neuron)
    profile = store.constants("profile")
    profiled = None
    if profile:
        profiled = (float(profile["low"][neuron]), float(profile["high"][neuron]))
    return NeuronReport(
        layer=setup.layers[layer],
        index=index,
        profiled=profiled,
        dead=neuron in setup.dead,
        cells=_cells_of(store, neuron),
    )


def neuron_card(
    store: CampaignStore,
    setup: Setup,
    neuron: int,
    *,
    values: np.ndarray | None = None,
    source: str = "",
    marks: Mapping[str, float] | None = None,
) -> dict[str, Any]:
    """The report as the network view draws it.

    `values` are the neuron's on the images that `source` names. They give its range if the run has no profile.
    """
    report = neuron_report(store, setup, neuron)
    usual = None
    if report.profiled:
        usual = UsualRange(*report.profiled, "the profile data")
    elif values is not None:
        usual = UsualRange.of(values, source)
    values = np.empty(0) if values is None else values
    covered = usual.counts(values) > 0 if usual and len(values) else np.empty(0)
    covered_by = source
    for cells in report.cells:
        criterion = CriterionSettings.parse_stored(cells.criterion)
        if criterion.name == "kmnc" and not dict(criterion)["sigma"]:  # which would widen the range
            covered = cells.covered
            covered_by = f"this run, under {cells.criterion}"
    plain = card(setup.layers, neuron, usual, values=values, covered=covered, covered_by=covered_by, marks=marks or {})
    plain["criteria"] = [_criterion_row(cells) for cells in report.cells]
    if report.dead:
        plain["note"] = "This neuron never varied on the profile data, so it has no sections to cover."
    return plain


def _criterion_row(cells: Cells) -> dict[str, Any]:
    row = {"spelling": cells.criterion, "colour": colour(cells.criterion), "text": _coverage_sentence(cells)}
    if cells.first_hit:
        input_number, picture = cells.first_hit
        seed_id = seed_id_of_input(input_number)
        row["text"] += f" First by input {input_number:,}." if seed_id is None else f" First by seed {seed_id}."
        row["picture"] = data_url(picture, _PICTURE_SIDE)
    return row


def _coverage_sentence(cells: Cells) -> str:
    name = CriterionSettings.parse_stored(cells.criterion).name
    if name == "nbc":
        sides = [side for side, hit in zip(("below", "above"), cells.covered, strict=True) if hit]
        return f"Pushed {' and '.join(sides)} its range." if sides else "Never pushed out of its range."
    if name == "kmnc":
        return f"{cells.covered.sum():,} of {len(cells.covered):,} sections hit, {cells.began.sum():,} by the seeds."
    return "Covered." if cells.covered.any() else "Not covered."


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
            began=unpack_bits(baseline[key], first_cell, count),
            covered=unpack_bits(state[f"coverage/{key}"], first_cell, count),
            first_hit=store.first_hit(criterion.spelling, neuron),
        )
        found.append(cells)
    return found


def unpack_bits(packed: np.ndarray, start: int, count: int) -> np.ndarray:
    """`count` bits from bit `start` of an `np.packbits` array, as bool. Only the bytes that hold them are unpacked."""
    first_byte, first_bit = divmod(start, 8)
    end = first_bit + count
    bits = np.unpackbits(packed[first_byte:], count=end)
    return bits[first_bit:].astype(bool)
