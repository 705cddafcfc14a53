"""The Playground tab: what a generator draws for one class, aimed at one neuron."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import streamlit as st

from fuzzlens.records import Layer
from fuzzlens.text import class_name
from fuzzlens.views.plotly import axis, bar_chart
from pages.components import charts
from pages.components.pictures import Tile, answer_caption, sample_sheet, sheet
from pages.generators.address import GeneratorAddress
from pages.generators.loading import load_explorer

if TYPE_CHECKING:
    from fuzzlens.generators.explorer import GeneratorExplorer, Samples

SHOWN = 8
STEPS_SHOWN = 8
COMPARED = 200
MORPH_STOPS = 21
BINS = 20


@dataclass(frozen=True)
class _Aim:
    """What the generator is asked for. `neuron` counts across all layers."""

    label: int
    neuron: int


def playground(address: GeneratorAddress) -> None:
    source, noise_seed = address.run, address.noise
    explorer = load_explorer(source)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        aim = _choose_aim(address, explorer)
        if st.button("New noise", icon=":material/casino:"):
            address.go(noise=noise_seed + 1)
    generated = explorer.generated(aim.label, aim.neuron, noise_seed, COMPARED)
    left, right = st.columns([58, 42], gap="medium")
    with left:
        path = _refined(source, aim.label, aim.neuron, noise_seed)
        _turning(path, aim.label, explorer.class_names)
        st.subheader("Samples")
        labels = [aim.label] * SHOWN
        sample_sheet(generated.images[:SHOWN], labels, generated.predictions[:SHOWN], explorer.class_names, columns=8)
        sample_sheet(path[-1].images, labels, path[-1].predictions, explorer.class_names, columns=8)
        st.caption(
            f"Above, drawn in one pass: the model misreads {(generated.predictions != aim.label).mean():.0%} of "
            f"{COMPARED} such images. Below, the same noise after refinement."
        )
    with right:
        _neuron_outputs(generated, explorer.real(aim.label, aim.neuron, COMPARED))
        _morph(explorer, aim, noise_seed)


@st.cache_data(max_entries=16, show_spinner="Refining…")
def _refined(source: str, label: int, neuron: int, noise_seed: int) -> list["Samples"]:
    return load_explorer(source).refined(label, neuron, noise_seed, SHOWN)


def _turning(path: list["Samples"], label: int, class_names: Sequence[str]) -> None:
    """One image through its refinement: the one that takes longest to turn from read rightly to misread."""
    is_right = np.array([step.predictions == label for step in path])  # [steps, images]
    turns = is_right[0] & ~is_right[-1]
    steps_read_rightly = np.where(turns, is_right.sum(0), 0)
    image = int(steps_read_rightly.argmax())
    last_step = len(path) - 1
    if turns[image]:
        last_step = max(STEPS_SHOWN - 1, int(np.flatnonzero(is_right[:, image])[-1]) + 1)
    steps = np.linspace(0, last_step, STEPS_SHOWN).round().astype(int).tolist()
    hint = "Refinement changes only the noise, along the model's gradient, so the generator draws every step."
    st.subheader("Refinement, step by step", help=hint)
    tiles = []
    for step in steps:
        prediction = int(path[step].predictions[image])
        caption = f"step {step}\n{answer_caption(label, prediction, class_names)}"
        tiles.append(Tile(path[step].images[image], caption, wrong=prediction != label))
    sheet(tiles, STEPS_SHOWN)
    if not turns[image]:
        st.caption("None of these samples went from read rightly to misread. Try new noise, or another class.")


@st.cache_data(max_entries=8, show_spinner=False)
def _first_aim(source: str) -> _Aim:
    """A class, and a neuron that aiming raises. Many neurons are always on, and would show nothing."""
    explorer = load_explorer(source)
    classes = explorer.metadata.classes
    label = classes[len(classes) // 3]
    return _Aim(label, explorer.most_raised(label))


def _neurons_by_layer(layers: list[Layer]) -> dict[str, range]:
    """Each layer's neurons, counted across all layers."""
    neurons = {}
    start = 0
    for layer in layers:
        neurons[layer.name] = range(start, start + layer.width)
        start += layer.width
    return neurons


def _choose_aim(address: GeneratorAddress, explorer: "GeneratorExplorer") -> _Aim:
    first = _first_aim(address.run)
    classes = {number: class_name(number, explorer.class_names) for number in explorer.metadata.classes}
    layers = _neurons_by_layer(explorer.metadata.layers)
    first_layer = next(name for name, neurons in layers.items() if first.neuron in neurons)
    layer = address.layer if address.layer in layers else first_layer
    indices = range(len(layers[layer]))
    first_index = layers[layer].index(first.neuron) if layer == first_layer else 0
    address = address.settle(
        label=address.label if address.label in classes else first.label,
        layer=layer,
        neuron=address.neuron if address.neuron in indices else first_index,
    )
    label = st.selectbox("Class to draw", classes, format_func=classes.__getitem__, **address.widget("label"))
    st.selectbox("Layer", layers, **address.widget("layer"))
    return _Aim(label, layers[layer][st.selectbox("Neuron to aim at", indices, **address.widget("neuron"))])


def _morph(explorer: "GeneratorExplorer", aim: _Aim, noise_seed: int) -> None:
    path = explorer.between(aim.label, aim.neuron, noise_seed, MORPH_STOPS)
    last = MORPH_STOPS - 1
    slider_column, pictures_column = st.columns([1, 1], vertical_alignment="center")
    stop = slider_column.slider("From one sample's noise to another's", 0, last, last // 2, format="")
    shown = [0, stop, last]
    with pictures_column:
        labels = [aim.label] * len(shown)
        sample_sheet(path.images[shown], labels, path.predictions[shown], explorer.class_names, columns=len(shown))


def _neuron_outputs(generated: "Samples", real: "Samples") -> None:
    from fuzzlens.gan.quality import THRESHOLD

    hint = f"Scaled from 0 to 1 within its layer. It is active above {THRESHOLD}."
    st.subheader("That neuron's output", help=hint)
    bars = {"generated": _histogram(generated.outputs), "real": _histogram(real.outputs)}
    figure = bar_chart(bars, height=220, xaxis=axis(range=[0, 1]), shapes=[charts.upright_line(THRESHOLD)])
    charts.live_chart(figure, key="outputs", alt="The neuron's output on generated and real images", toolbar=False)
    st.caption(
        f"Active on {(generated.outputs > THRESHOLD).mean():.0%} of the images drawn in one pass, and on "
        f"{(real.outputs > THRESHOLD).mean():.0%} of {len(real.outputs)} real ones of this class."
    )


def _histogram(values: np.ndarray) -> dict[float, float]:
    """The share of the values, which run from 0 to 1, by the centre of their bin."""
    counts, _ = np.histogram(values, BINS, range=(0, 1))
    return {(index + 0.5) / BINS: count / len(values) for index, count in enumerate(counts.tolist())}
