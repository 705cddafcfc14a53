"""One neuron in a dialog: its profiled range, the cells hit and the images that first covered it.

The URL's `neuron` parameter opens it, and counts neurons across all layers.
"""

from typing import Any

import numpy as np
import streamlit as st

from fuzzlens.campaign.neurons import Cells, NeuronReport, locate, neuron_report
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.records import Setup, seed_id_of_input
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.views.colours import colour
from pages.components import markup

_MAX_STRIPES = 100
_MAX_DIGITS = 9


def open_neuron(neuron: int) -> None:
    """Ends this run of the page's script, and draws the page again with the neuron open."""
    st.query_params["neuron"] = str(neuron)
    st.rerun()


def _close() -> None:
    st.query_params.pop("neuron", None)


def show_if_asked(store: CampaignStore) -> None:
    asked = st.query_params.get("neuron", "")[:_MAX_DIGITS]
    if not asked.isdecimal() or "finding" in st.query_params:  # only one dialog can be open
        return
    setup = store.setup()
    if setup is None or not store.last_point():
        return
    if int(asked) < setup.neurons:
        _dialog(store, setup, int(asked))
    else:
        _close()


@st.dialog("Neuron", width="medium", on_dismiss=_close)
def _dialog(store: CampaignStore, setup: Setup, opened: int) -> None:
    report = neuron_report(store, setup, _choose_neuron(setup, opened))
    if report.dead:
        st.warning("This neuron never varied on the profile data, so it has no sections to cover.")
    elif report.profiled:
        low, high = report.profiled
        st.markdown(f"On the profile data it ranged from **{low:.3g}** to **{high:.3g}**.")
    markup.draw("neuron", [_criterion_row(cells, report) for cells in report.cells])
    st.caption("Grey: hit by the seeds. Colour: hit by the search. The picture is the first image to cover any of it.")


def _choose_neuron(setup: Setup, opened: int) -> int:
    opened_layer, opened_index = locate(setup, opened)
    with st.container(horizontal=True):
        layer = st.selectbox("Layer", setup.layers, setup.layers.index(opened_layer), lambda layer: layer.name)
        last_index = layer.width - 1
        index = st.number_input("Neuron", 0, last_index, min(opened_index, last_index))
    earlier_layers = setup.layers[: setup.layers.index(layer)]
    return sum(earlier.width for earlier in earlier_layers) + index


def _criterion_row(cells: Cells, report: NeuronReport) -> dict[str, Any]:
    """A criterion's text, a stripe for each of its cells or runs of cells, and the first image to cover the neuron."""
    text = _coverage_sentence(cells)
    picture = None
    if cells.first_hit:
        input_number, picture = cells.first_hit
        seed_id = seed_id_of_input(input_number)
        text += f" First by input {input_number:,}." if seed_id is None else f" First by seed {seed_id}."
    count = len(cells.covered)
    parts = np.array_split(np.arange(count), min(_MAX_STRIPES, count))
    return {
        "criterion": cells.criterion,
        "colour": colour(cells.criterion),
        "text": text,
        "stripes": [(cells.began[part].mean(), cells.covered[part].mean()) for part in parts],
        "scale": report.profiled if count > 2 else None,  # one or two cells are an on state or corners, with no range
        "picture": picture,
    }


def _coverage_sentence(cells: Cells) -> str:
    name = CriterionSettings.parse_stored(cells.criterion).name
    if name == "nbc":
        sides = [side for side, hit in zip(("below", "above"), cells.covered, strict=True) if hit]
        return f"Pushed {' and '.join(sides)} its range." if sides else "Never pushed out of its range."
    if name == "kmnc":
        return f"{cells.covered.sum():,} of {len(cells.covered):,} sections hit, {cells.began.sum():,} by the seeds."
    return "Covered." if cells.covered.any() else "Not covered."
