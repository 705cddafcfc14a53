"""Five criteria, each filling one layer's cells as images are added."""

from typing import TYPE_CHECKING, Any

import streamlit as st

from fuzzlens.presentation.colours import colour
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.text import plural
from pages.components import charts, markup
from pages.components.custom import chart

if TYPE_CHECKING:
    from fuzzlens.teaching.lesson_model import LessonModel
    from fuzzlens.teaching.lessons import Lesson

MOST_NEURONS, RECENT = 20, 8
TITLES = {"nc": "NC", "kmnc": "KMNC", "nbc": "NBC", "snac": "SNAC", "tknc": "Top-k"}
IDEAS = {
    "nc": "A neuron is covered once any image lifts it above the threshold. Each bar is the newest image's value, "
    "scaled within the layer. Lower the threshold, and a few images cover nearly everything.",
    "kmnc": "Each neuron's range on the training images is cut into k sections. An image lands in one section of "
    "each neuron, at the dot. The larger k is, the more images it takes.",
    "nbc": "Each neuron has two corners: below and above all that the training images gave it. Ordinary images "
    "seldom get there, and the more training images set the range, the more seldom.",
    "snac": "Like NBC, but only the upper corner counts: the neuron fired more strongly than on any training image.",
    "tknc": "A neuron is covered once it is among the k strongest of its layer for some image. The bars are the "
    "newest image's. In the last layer, each class brings its own neuron to the top.",
}
FORMULAS = {
    "nc": (r"\text{neurons ever above } {threshold}", "N", "{n}"),
    "kmnc": (r"\text{sections hit}", r"k \cdot N", r"{k} \cdot {n}"),
    "nbc": (r"\text{corners hit}", r"2 \cdot N", r"2 \cdot {n}"),
    "snac": (r"\text{upper corners hit}", "N", "{n}"),
    "tknc": (r"\text{neurons ever in the top } {k}", "N", "{n}"),
}


def view(lesson_model: "LessonModel") -> None:
    from fuzzlens.teaching.lessons import first_layer, lesson

    left, right = st.columns([42, 58], gap="large")
    with left:
        name = st.segmented_control(
            "Criterion", TITLES, default="nc", format_func=TITLES.__getitem__, required=True, key="criterion",
            label_visibility="collapsed",
        )  # fmt: skip
        st.markdown(f"**{CriterionSettings.members[name].title}.** {IDEAS[name]}")
        with st.container(horizontal=True, gap="medium"):
            criterion, profiled = _parameters(name, len(lesson_model.training_neurons))
            layers, hint = lesson_model.model.layers, "N is its number of neurons. A campaign counts over all layers."
            layer = st.selectbox(
                "Layer",
                range(len(layers)),
                first_layer(lesson_model, criterion),
                lambda n: f"{layers[n].name} ({layers[n].width})",
                help=hint,
                width=170,
            )
        result = lesson(lesson_model, criterion, layer, _images(lesson_model), profiled)
        _curve(name, result.curve)
    with right:
        st.latex(formula(criterion, result))
        _cells(criterion, result)


def _curve(name: str, shares: list[float]) -> None:
    figure = charts.lines(
        {name: (list(range(len(shares))), shares)}, "images", str(len(shares)), height=175, shares=True
    )
    figure["data"][0]["line"]["color"] = colour(name)
    figure["layout"]["yaxis"] |= {"range": [-0.02, 1.02]}
    figure["layout"]["xaxis"] |= {"range": [0, max(10, len(shares) - 1)]}
    chart(figure, key="lesson-curve", alt="Coverage as images are added", toolbar=False)


def _parameters(name: str, training: int) -> tuple[CriterionSettings, int]:
    """The criterion, and how many training images set the ranges."""
    values: dict[str, Any] = {"name": name}
    if name == "nc":
        values["threshold"] = st.slider("Threshold", 0.0, 0.95, 0.75, 0.05)
    elif name in ("kmnc", "tknc"):
        values["k"] = st.slider("k, sections", 1, 30, 10) if name == "kmnc" else st.slider("k, the strongest", 1, 8, 2)
    else:
        training = st.slider("Training images that set the range", 1, max(2, training), min(30, training))
    return CriterionSettings.parse(values), training


def _images(lesson_model: "LessonModel") -> int:
    count = min(st.session_state.get("images", 1), len(lesson_model.images))
    with st.container(horizontal=True, vertical_alignment="center"):
        for text, target in (("Add an image", count + 1), ("Add ten", count + 10), ("Start again", 0)):
            kind: Any = "primary" if target == count + 1 else "secondary"
            full = target > count == len(lesson_model.images)
            st.button(text, type=kind, on_click=st.session_state.update, args=({"images": target},), disabled=full)
        st.caption(plural(count, "image"))
    recent = range(max(0, count - RECENT), count)
    markup.gallery(
        ((lesson_model.images[row], "newest" if row == count - 1 else str(row + 1), False) for row in recent), RECENT
    )
    return count


def formula(criterion: CriterionSettings, result: "Lesson") -> str:
    top, bottom, filled = FORMULAS[criterion.name]
    for key, value in {"n": len(result.covered), **dict(criterion)}.items():
        top, filled = (text.replace(f"{{{key}}}", str(value)) for text in (top, filled))
    shares = rf"\frac{{{top}}}{{{bottom}}} = \frac{{{result.covered.sum()}}}{{{filled}}}"
    return rf"\text{{{TITLES[criterion.name]}}} = {shares} = {100 * result.covered.mean():.1f}\%"


def _cells(criterion: CriterionSettings, result: "Lesson") -> None:
    count = len(result.covered)
    rows = "".join(
        f"<span>neuron {row}</span>{_row(criterion, result, row)}" for row in range(min(MOST_NEURONS, count))
    )
    about, hue = f"{result.covered.sum()} of {result.covered.size} cells are covered", colour(criterion.name)
    st.html(f'<div class="fl-lesson" role="img" aria-label="{about}" style="--fl-hue:{hue}">{rows}</div>')
    part = f" The first {MOST_NEURONS} of {count:,} neurons are shown." * (count > MOST_NEURONS)
    st.caption(f"Filled cells are covered. Those with a ring are new with the newest image.{part}")


def _row(criterion: CriterionSettings, result: "Lesson", row: int) -> str:
    states = zip(result.covered[row], result.fresh[row], strict=True)
    cells = [f'<i class="{"fl-on" * bool(on)} {"fl-fresh" * bool(fresh)}"></i>' for on, fresh in states]
    position = None if result.position is None else float(result.position[row])
    if not criterion.needs_profile:
        line = f'<em style="left:{criterion.threshold:.0%}"></em>' if hasattr(criterion, "threshold") else ""
        return f'<div><div class="fl-track"><b style="width:{position or 0:.1%}"></b>{line}</div>{cells[0]}</div>'
    dot = "" if position is None else f'<u style="left:{min(1.04, max(-0.04, position)):.1%}"></u>'
    if criterion.name == "kmnc":
        return f'<div><div class="fl-sections">{"".join(cells)}{dot}</div></div>'
    return f'<div>{"".join(cells[:-1])}<div class="fl-track">{dot}</div>{cells[-1]}</div>'
