"""One neuron in a dialog: its profiled range, the cells hit and the images that first covered it.

The URL's `neuron` parameter opens it, and counts neurons across all layers.
"""

from html import escape

import numpy as np
import streamlit as st

from fuzzlens.presentation.colours import colour
from fuzzlens.records import Setup, seed_id_of_input
from fuzzlens.runs import CampaignStore
from fuzzlens.runs.neurons import Cells, NeuronReport, locate, neuron_report
from fuzzlens.settings.criteria import CriterionSettings
from pages.components.pictures import img_tag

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
    rows = "".join(_criterion_row(cells, report) for cells in report.cells)
    st.html(f'<div class="fl-neuron">{rows}</div>')
    st.caption("Grey: hit by the seeds. Colour: hit by the search. The picture is the first image to cover any of it.")


def _choose_neuron(setup: Setup, opened: int) -> int:
    opened_layer, opened_index = locate(setup, opened)
    with st.container(horizontal=True):
        layer = st.selectbox("Layer", setup.layers, setup.layers.index(opened_layer), lambda layer: layer.name)
        last_index = layer.width - 1
        index = st.number_input("Neuron", 0, last_index, min(opened_index, last_index))
    earlier_layers = setup.layers[: setup.layers.index(layer)]
    return sum(earlier.width for earlier in earlier_layers) + index


def _criterion_row(cells: Cells, report: NeuronReport) -> str:
    """Two cells of the dialog's grid: a criterion's text and stripes, and the first image to cover the neuron."""
    text = f"<b>{escape(cells.criterion)}</b> {_coverage_sentence(cells)}"
    picture = "<span></span>"
    if cells.first_hit:
        input_number, image = cells.first_hit
        seed_id = seed_id_of_input(input_number)
        text += f" First by input {input_number:,}." if seed_id is None else f" First by seed {seed_id}."
        picture = img_tag(image, f"The image that first covered it under {cells.criterion}", 96)
    scale = ""
    has_sections = len(cells.covered) > 2  # one or two cells are an on state or corners, and span no range
    if report.profiled and has_sections:
        low, high = report.profiled
        scale = f"<small><span>{low:.3g}</span><span>{high:.3g}</span></small>"
    return f"<div>{text}{_stripes(cells)}{scale}</div>{picture}"


def _stripes(cells: Cells) -> str:
    """A stripe for each cell, or for each run of cells if there are many, filled as far as it is covered."""
    count = len(cells.covered)
    stripes = "".join(
        f'<i style="--fl-began:{cells.began[part].mean():.0%};--fl-share:{cells.covered[part].mean():.0%}"></i>'
        for part in np.array_split(np.arange(count), min(_MAX_STRIPES, count))
    )
    return f'<div class="fl-stripes" style="--fl-hue:{colour(cells.criterion)}">{stripes}</div>'


def _coverage_sentence(cells: Cells) -> str:
    name = CriterionSettings.parse_stored(cells.criterion).name
    if name == "nbc":
        sides = [side for side, hit in zip(("below", "above"), cells.covered, strict=True) if hit]
        return f"Pushed {' and '.join(sides)} its range." if sides else "Never pushed out of its range."
    if name == "kmnc":
        return f"{cells.covered.sum():,} of {len(cells.covered):,} sections hit, {cells.began.sum():,} by the seeds."
    return "Covered." if cells.covered.any() else "Not covered."
