"""One neuron in a dialog: its profiled range, the cells hit and the images that first covered it."""

from html import escape

import numpy as np
import streamlit as st

from fuzzlens.presentation.colours import colour
from fuzzlens.records import Setup
from fuzzlens.runs import CampaignStore
from fuzzlens.runs.neurons import Cells, NeuronReport, locate, neuron_report
from fuzzlens.settings.criteria import CriterionSettings
from pages.components import markup

_MOST_STRIPES = 100


def open_neuron(neuron: int | None) -> None:
    if neuron is not None:
        st.query_params["neuron"] = str(neuron)
        st.rerun()


def _close() -> None:
    st.query_params.pop("neuron", None)


def show_if_asked(store: CampaignStore) -> None:
    asked, setup = st.query_params.get("neuron", ""), store.setup()
    if setup and store.last_point() and "finding" not in st.query_params and asked[:9].isdecimal():
        if (neuron := int(asked[:9])) < setup.neurons:
            _dialog(store, setup, neuron)
        else:
            _close()


@st.dialog("Neuron", width="medium", on_dismiss=_close)
def _dialog(store: CampaignStore, setup: Setup, opened: int) -> None:
    first_layer, first_index = locate(setup, opened)
    with st.container(horizontal=True):
        layer = st.selectbox("Layer", setup.layers, setup.layers.index(first_layer), lambda each: each.name)
        index = st.number_input("Neuron", 0, layer.width - 1, min(first_index, layer.width - 1))
    start = sum(each.width for each in setup.layers[: setup.layers.index(layer)])
    report = neuron_report(store, setup, start + index)
    if report.dead:
        st.warning("This neuron never varied on the profile data, so it has no sections to cover.")
    elif report.profiled:
        st.markdown("On the profile data it ranged from **{:.3g}** to **{:.3g}**.".format(*report.profiled))
    st.html(f'<div class="fl-neuron">{"".join(_row(cells, report) for cells in report.cells)}</div>')
    st.caption("Grey: hit by the seeds. Colour: hit by the search. The picture is the first image to cover any of it.")


def _row(cells: Cells, report: NeuronReport) -> str:
    parts = np.array_split(np.arange(len(cells.covered)), min(_MOST_STRIPES, len(cells.covered)))
    stripes = "".join(
        f'<i style="--fl-began:{cells.began[part].mean():.0%};--fl-share:{cells.covered[part].mean():.0%}"></i>'
        for part in parts
    )
    ends = (
        "<small><span>{:.3g}</span><span>{:.3g}</span></small>".format(*report.profiled)
        if report.profiled and len(parts) > 2
        else ""
    )
    picture, who = "<span></span>", ""
    if cells.first_hit:
        number, image = cells.first_hit
        who = f" First by seed {-1 - number}." if number < 0 else f" First by input {number:,}."
        picture = markup.image(image, f"The image that first covered it under {cells.criterion}", 96)
    return (
        f"<div><b>{escape(cells.criterion)}</b> {_state(cells)}{who}"
        f'<div class="fl-stripes" style="--fl-hue:{colour(cells.criterion)}">{stripes}</div>{ends}</div>{picture}'
    )


def _state(cells: Cells) -> str:
    criterion = CriterionSettings.parse(cells.criterion)
    if criterion.name == "nbc":
        sides = [side for side, hit in zip(("below", "above"), cells.covered, strict=True) if hit]
        return f"Pushed {' and '.join(sides)} its range." if sides else "Never pushed out of its range."
    if criterion.name == "kmnc":
        return f"{cells.covered.sum():,} of {len(cells.covered):,} sections hit, {cells.began.sum():,} by the seeds."
    return "Covered." if cells.covered.any() else "Not covered."
