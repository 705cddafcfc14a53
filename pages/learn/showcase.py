"""How DeepXplore, DLFuzz and FuzzGAN differ, in their own findings."""

from typing import TYPE_CHECKING

import streamlit as st

from fuzzlens.pictures import amplified_difference
from pages.components import markup

if TYPE_CHECKING:
    from fuzzlens.teaching.showcase import ExampleFinding

EXAMPLES = 3
STRATEGIES = {
    "DeepXplore": "**Several models, visible changes.** It follows gradients until one model is wrong where another "
    "is right, and may only change the light or a patch.",
    "DLFuzz": "**One model, faint changes.** It follows the gradient towards the runner-up classes and a few chosen "
    "neurons, and may touch every pixel, but only slightly.",
    "FuzzGAN": "**No seed at all.** A generator learns to draw the data from noise. It is then steered towards the "
    "model's faults, for any class and neuron to aim at.",
}


@st.cache_data(show_spinner="Running a short campaign…")
def _exhibits(strategy: str) -> list["ExampleFinding"]:
    from fuzzlens.teaching.showcase import exhibits

    return exhibits(f"mnist-{strategy.lower()}", EXAMPLES)


def view() -> None:
    for column, (name, idea) in zip(st.columns(len(STRATEGIES), border=True), STRATEGIES.items(), strict=True):
        with column:
            st.subheader(name)
            st.markdown(idea)
            markup.gallery([tile for each in _exhibits(name) for tile in _tiles(each)], 3)
    st.caption("Found just now by each strategy's MNIST preset: its first confirmed findings of different digits.")


def _tiles(exhibit: "ExampleFinding") -> list[tuple]:
    finding = exhibit.finding
    result = (finding.image, f"read as {finding.prediction}", True)
    if exhibit.noise is not None:
        return [(exhibit.noise, "noise", False), (exhibit.start, f"a drawn {finding.label}", False), result]
    difference, gain = amplified_difference(finding.image, exhibit.start)
    return [(exhibit.start, f"a real {finding.label}", False), (difference, f"change ×{gain}", False), result]
