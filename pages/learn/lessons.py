"""The lessons on five criteria, each filling one layer's cells as images are added."""

from dataclasses import dataclass
from string import Template
from typing import TYPE_CHECKING

import streamlit as st

from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.text import plural
from fuzzlens.views.colours import colour
from fuzzlens.views.plotly import axis, line_chart, share_axis
from fuzzlens.views.view import Curves, Series
from pages.components import charts, layout, markup
from pages.components.pictures import Tile, sheet

if TYPE_CHECKING:
    from fuzzlens.teaching.lesson_model import LessonModel
    from fuzzlens.teaching.lessons import Lesson

_MAX_NEURONS = 20
RECENT_IMAGES = 8


@dataclass(frozen=True)
class _Explanation:
    """A criterion in words and in LaTeX. In the latter, `$n` is the number of neurons and `$k` the parameter k."""

    title: str
    idea: str
    numerator: str
    denominator: str
    denominator_in_numbers: str


_EXPLANATIONS = {
    "nc": _Explanation(
        title="NC",
        idea="A neuron is covered once any image lifts it above the threshold. Each bar is the newest image's value, "
        "scaled within the layer. Lower the threshold, and a few images cover nearly everything.",
        numerator=r"\text{neurons ever above } $threshold",
        denominator="N",
        denominator_in_numbers="$n",
    ),
    "kmnc": _Explanation(
        title="KMNC",
        idea="Each neuron's range on the training images is cut into k sections. An image lands in one section of "
        "each neuron, at the dot. The larger k is, the more images it takes.",
        numerator=r"\text{sections hit}",
        denominator=r"k \cdot N",
        denominator_in_numbers=r"$k \cdot $n",
    ),
    "nbc": _Explanation(
        title="NBC",
        idea="Each neuron has two corners: below and above all that the training images gave it. Ordinary images "
        "seldom get there, and the more training images set the range, the more seldom.",
        numerator=r"\text{corners hit}",
        denominator=r"2 \cdot N",
        denominator_in_numbers=r"2 \cdot $n",
    ),
    "snac": _Explanation(
        title="SNAC",
        idea="Like NBC, but only the upper corner counts: the neuron fired more strongly than on any training image.",
        numerator=r"\text{upper corners hit}",
        denominator="N",
        denominator_in_numbers="$n",
    ),
    "tknc": _Explanation(
        title="Top-k",
        idea="A neuron is covered once it is among the k strongest of its layer for some image. The bars are the "
        "newest image's. In the last layer, each class brings its own neuron to the top.",
        numerator=r"\text{neurons ever in the top } $k",
        denominator="N",
        denominator_in_numbers="$n",
    ),
}


def lessons_view(lesson_model: "LessonModel") -> None:
    from fuzzlens.teaching.lessons import lesson

    lesson_model.require_neurons()
    left, right = st.columns([42, 58], gap="large")
    with left:
        titles = {name: explanation.title for name, explanation in _EXPLANATIONS.items()}
        name = layout.switch("Criterion", titles, key="criterion")
        st.markdown(f"**{CriterionSettings.members[name].title}.** {_EXPLANATIONS[name].idea}")
        with st.container(horizontal=True, gap="medium"):
            criterion = _choose_parameter(name)
            profiled = _choose_profile_size(name, len(lesson_model.training_neurons))
            layer = _choose_layer(lesson_model, criterion)
        images = _add_images(lesson_model)
        result = lesson(lesson_model, criterion, layer, images, profiled)
        _curve(name, result.curve)
    with right:
        st.latex(_formula(criterion, result))
        _cells_diagram(criterion, result)


def _choose_parameter(name: str) -> CriterionSettings:
    values: dict[str, object] = {"name": name}
    if name == "nc":
        values["threshold"] = st.slider("Threshold", 0.0, 0.95, value=0.75, step=0.05)
    elif name == "kmnc":
        values["k"] = st.slider("k, sections", 1, 30, value=10)
    elif name == "tknc":
        values["k"] = st.slider("k, the strongest", 1, 8, value=2)
    return CriterionSettings.parse(values)


def _choose_profile_size(name: str, available: int) -> int:
    """How many training images set the neurons' ranges. That is the slider of the criteria that count corners."""
    if name not in ("nbc", "snac"):
        return available
    return st.slider("Training images that set the range", 1, max(2, available), value=min(30, available))


def _choose_layer(lesson_model: "LessonModel", criterion: CriterionSettings) -> int:
    from fuzzlens.teaching.lessons import first_layer

    titles = [f"{layer.name} ({layer.width})" for layer in lesson_model.model.layers]
    return st.selectbox(
        "Layer",
        range(len(titles)),
        first_layer(lesson_model, criterion),
        format_func=titles.__getitem__,
        help="N is its number of neurons. A campaign counts over all layers.",
        width=170,
    )


def _add_images(lesson_model: "LessonModel") -> int:
    """Buttons that add images, and the last few that were added. The result is how many there are."""
    available = len(lesson_model.images)
    count = min(st.session_state.get("images", 1), available)
    none_left = count == available
    with layout.row():
        st.button("Add an image", type="primary", on_click=_set_count, args=(count + 1,), disabled=none_left)
        st.button("Add ten", on_click=_set_count, args=(count + 10,), disabled=none_left)
        st.button("Start again", on_click=_set_count, args=(0,))
        st.caption(plural(count, "image"))
    tiles = [
        Tile(image, "newest" if number == count else str(number))
        for number, image in enumerate(lesson_model.images[:count], start=1)
    ]
    sheet(tiles[-RECENT_IMAGES:], columns=RECENT_IMAGES)
    return count


def _set_count(count: int) -> None:
    st.session_state["images"] = count


def _curve(name: str, shares: list[float]) -> None:
    """`shares` is the coverage before any image, and after each."""
    images = list(range(len(shares)))
    curves = Curves({name: Series(images, shares, colour(name))}, "images")
    x_axis = axis("images", range=[0, max(10, images[-1])])
    figure = line_chart(curves, str(len(shares)), 175, xaxis=x_axis, yaxis=share_axis())
    charts.live_chart(figure, key="lesson-curve", alt="Coverage as images are added", toolbar=False)


def _formula(criterion: CriterionSettings, result: "Lesson") -> str:
    """The criterion's definition, then the same with this lesson's numbers, then its value."""
    explanation = _EXPLANATIONS[criterion.name]
    parts = (
        rf"\text{{{explanation.title}}}",
        _fraction(explanation.numerator, explanation.denominator),
        _fraction(str(result.covered.sum()), explanation.denominator_in_numbers),
        rf"{100 * result.covered.mean():.1f}\%",
    )
    return Template(" = ".join(parts)).substitute(dict(criterion), n=len(result.covered))


def _fraction(numerator: str, denominator: str) -> str:
    return rf"\frac{{{numerator}}}{{{denominator}}}"


def _cells_diagram(criterion: CriterionSettings, result: "Lesson") -> None:
    """A row for each neuron, with its cells and where the newest image put it."""
    neurons = len(result.covered)
    markup.draw("lesson", criterion, result, min(_MAX_NEURONS, neurons), colour(criterion.name))
    caption = "Filled cells are covered. Those with a ring are new with the newest image."
    if neurons > _MAX_NEURONS:
        caption += f" The first {_MAX_NEURONS} of {neurons:,} neurons are shown."
    st.caption(caption)
