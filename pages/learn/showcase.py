"""How DeepXplore, DLFuzz and FuzzGAN differ, in their own findings."""

from typing import TYPE_CHECKING

import streamlit as st

from fuzzlens.pictures import amplified_difference
from pages.components.pictures import Tile, sheet

if TYPE_CHECKING:
    from fuzzlens.teaching.showcase import ExampleFinding

EXAMPLES = 3
_IDEAS = {
    "DeepXplore": "**Several models, visible changes.** It follows gradients until one model is wrong where another "
    "is right, and may only change the light or a patch.",
    "DLFuzz": "**One model, faint changes.** It follows the gradient towards the runner-up classes and a few chosen "
    "neurons, and may touch every pixel, but only slightly.",
    "FuzzGAN": "**No seed at all.** A generator learns to draw the data from noise. The noise is then changed until "
    "the model misreads the handwriting itself, for any class and neuron to aim at.",
}


def showcase_view() -> None:
    for column, (strategy, idea) in zip(st.columns(len(_IDEAS), border=True), _IDEAS.items(), strict=True):
        with column:
            st.subheader(strategy)
            st.markdown(idea)
            sheet([tile for example in _examples(strategy) for tile in _three_tiles(example)], columns=3)
    st.caption("Found just now by each strategy's MNIST preset: its first confirmed findings of different digits.")


@st.cache_data(show_spinner="Running a short campaign…")
def _examples(strategy: str) -> list["ExampleFinding"]:
    from fuzzlens.teaching.showcase import exhibits

    return exhibits(f"mnist-{strategy.lower()}", EXAMPLES)


def _three_tiles(example: "ExampleFinding") -> list[Tile]:
    """Where a finding started, a step on the way, and the finding itself."""
    finding = example.finding
    result = Tile(finding.image, f"read as {finding.prediction}", wrong=True)
    if example.noise is not None:
        return [Tile(example.noise, "noise"), Tile(example.start, f"a drawn {finding.label}"), result]
    difference, gain = amplified_difference(finding.image, example.start)
    return [Tile(example.start, f"a real {finding.label}"), Tile(difference, f"change ×{gain}"), result]
