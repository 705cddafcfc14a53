"""The Generator page's views of a trained generator: playground, naked-eye test and quality card."""

from typing import TYPE_CHECKING

import numpy as np
import streamlit as st

from fuzzlens.presentation.summary import plural
from pages.components import charts, markup, status
from pages.components.custom import chart
from pages.components.frame import as_text

if TYPE_CHECKING:
    from fuzzlens.gan.quality import Quality
    from fuzzlens.training.explorer import GeneratorExplorer

SHOWN, COMPARED, STOPS, ROUNDS = 16, 200, 21, 10


@st.cache_resource(max_entries=2, show_spinner="Loading the generator…")
def open_studio(source: str) -> "GeneratorExplorer":
    from fuzzlens.training.explorer import GeneratorExplorer

    return GeneratorExplorer(source)


@st.cache_data(max_entries=8, show_spinner=False)
def _opening(source: str) -> tuple[int, int, int]:
    """The places of the class, layer and neuron to show first: many neurons are always on, and would show nothing."""
    studio = open_studio(source)
    place, starts = (
        len(studio.metadata.classes) // 3,
        np.cumsum([0, *(layer.width for layer in studio.metadata.layers)]),
    )
    neuron = studio.most_raised(studio.metadata.classes[place])
    layer = int(np.searchsorted(starts, neuron, side="right")) - 1
    return place, layer, neuron - int(starts[layer])


def _bump(key: str) -> None:
    st.session_state[key] = st.session_state.get(key, 0) + 1


def playground(source: str) -> None:
    studio = open_studio(source)
    layers, seed = {layer.name: layer for layer in studio.metadata.layers}, st.session_state.get("noise", 0)
    (first_class, first_layer, first_neuron), names = _opening(source), studio.class_names
    with st.container(horizontal=True, vertical_alignment="bottom"):
        label = st.selectbox(
            "Class to draw",
            studio.metadata.classes,
            first_class,
            lambda n: names[n] if names else str(n),
            key=f"class-{source}",
        )
        hint = "Each layer has its own transformer in the generator."
        name = st.selectbox("Layer", layers, first_layer, key=f"layer-{source}", help=hint)
        width = layers[name].width
        index = st.selectbox("Neuron to aim at", range(width), min(first_neuron, width - 1), key=f"neuron-{source}")
        st.button("New noise", icon=":material/casino:", on_click=_bump, args=("noise",))
    neuron = sum(layer.width for layer in studio.metadata.layers[: list(layers).index(name)]) + index
    drawn, real = studio.generated(label, neuron, seed, COMPARED), studio.real(label, neuron, COMPARED)
    left, right = st.columns([58, 42], gap="medium")
    with left:
        st.subheader("Samples")
        markup.readings(drawn.images[:SHOWN], np.full(SHOWN, label), drawn.predictions[:SHOWN], 8, names)
        st.caption(f"The model misreads {(drawn.predictions != label).mean():.0%} of {COMPARED} such images.")
        _morph(studio, label, neuron, seed)
    with right:
        st.subheader("That neuron's output", help="Scaled from 0 to 1 within its layer. It is active above 0.6.")
        figure = charts.histograms({"generated": drawn.outputs, "real": real.outputs}, threshold=0.6)
        chart(figure, key="outputs", alt="The neuron's output on generated and real images", toolbar=False)
        st.caption(
            f"Active on {(drawn.outputs > 0.6).mean():.0%} of the generated images, and on "
            f"{(real.outputs > 0.6).mean():.0%} of {len(real.outputs)} real ones of this class."
        )


def _morph(studio: "GeneratorExplorer", label: int, neuron: int, seed: int) -> None:
    path = studio.between(label, neuron, seed, STOPS)
    control, pictures = st.columns([5, 3], vertical_alignment="center")
    stop = control.slider("Slide from the first sample's noise to the second's", 0, STOPS - 1, STOPS // 2, format="")
    picks = [0, stop, STOPS - 1]
    with pictures:
        markup.readings(path.images[picks], np.full(3, label), path.predictions[picks], 3, studio.class_names)


def naked_eye_test(source: str) -> None:
    game = st.session_state.get("game", 0)
    images, generated = open_studio(source).lineup(game, ROUNDS)
    guesses: list[bool] = st.session_state.setdefault(f"guesses-{source}-{game}", [])
    if len(guesses) < ROUNDS:
        with st.columns([3, 2, 3])[1]:
            st.progress(len(guesses) / ROUNDS, f"Image {len(guesses) + 1} of {ROUNDS}: real, or generated?")
            st.html(markup.image(images[len(guesses)], "An image that may be real or generated"))
            with st.container(horizontal=True):
                for text, guess in (("Real", False), ("Generated", True)):
                    st.button(text, on_click=guesses.append, args=(guess,), width="stretch", key=f"guess-{text}")
        return
    right = np.array(guesses[:ROUNDS]) == generated
    st.subheader(f"You got {right.sum()} of {ROUNDS}")
    st.markdown("Guessing gets half. The FuzzGAN paper's 30 subjects got 49% on its own MNIST generator.")
    captions = [
        f"{'generated' if made else 'real'} {'✓' if ok else '✗'}" for made, ok in zip(generated, right, strict=True)
    ]
    markup.gallery(zip(images, captions, ~right, strict=True), columns=ROUNDS)
    st.button("Play again", type="primary", on_click=_bump, args=("game",))


@st.cache_data(max_entries=8, show_spinner="Measuring 2,000 images…")
def _assess(source: str) -> "Quality":
    return open_studio(source).assess()


def quality_card(source: str) -> None:
    result = _assess(source)
    status.notes(result.notes)
    left, right = st.columns(2, gap="large")
    with left:
        markup.table(("Measure", "Generated", "Real"), result.rows())
        st.caption(
            f"Labels, the Inception Score and the Fréchet features are by {as_text(result.judge)}, which is only a "
            "model. Spread is how far images lie from their nearest neighbour, against real ones. Real images' "
            "Fréchet distance is between two samples of them."
        )
    with right:
        st.subheader("Test cases needed for a given coverage")
        neurons = plural(sum(layer.width for layer in open_studio(source).metadata.layers), "neuron")
        names = ("generated failures", "real images")
        series = {
            name: (list(range(1, len(curve) + 1)), curve) for name, curve in zip(names, result.coverage, strict=True)
        }
        chart(
            charts.lines(series, "test cases", source, height=330, shares=True),
            key="needed",
            alt="Coverage by test cases",
        )
        st.caption(f"NC at 0.6 over {neurons} (fuzzgan layers), averaged over five tries.")
