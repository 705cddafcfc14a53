"""A lesson's diagram: a row for each neuron, with its cells and where the newest image put it."""

from typing import TYPE_CHECKING

import numpy as np
import streamlit as st

from fuzzlens.presentation.colours import colour
from fuzzlens.settings.criteria import CriterionSettings, NcSettings

if TYPE_CHECKING:
    from fuzzlens.teaching.lessons import Lesson

MAX_NEURONS = 20
_OVERSHOOT = 0.04  # how far beyond its range a dot is drawn, at most


def cells_diagram(criterion: CriterionSettings, result: "Lesson") -> None:
    neurons = len(result.covered)
    rows = "".join(
        f"<span>neuron {neuron}</span><div>{_row(criterion, result, neuron)}</div>"
        for neuron in range(min(MAX_NEURONS, neurons))
    )
    description = f"{result.covered.sum()} of {result.covered.size} cells are covered"
    style = f"--fl-hue:{colour(criterion.name)}"
    st.html(f'<div class="fl-lesson" role="img" aria-label="{description}" style="{style}">{rows}</div>')
    caption = "Filled cells are covered. Those with a ring are new with the newest image."
    if neurons > MAX_NEURONS:
        caption += f" The first {MAX_NEURONS} of {neurons:,} neurons are shown."
    st.caption(caption)


def _row(criterion: CriterionSettings, result: "Lesson", neuron: int) -> str:
    cells = [_cell(covered, fresh) for covered, fresh in zip(result.covered[neuron], result.fresh[neuron], strict=True)]
    position = None if result.position is None else float(result.position[neuron])
    if not criterion.needs_profile:
        (cell,) = cells
        return f'<div class="fl-track">{_bar(position)}{_threshold(criterion)}</div>{cell}'
    if criterion.name == "kmnc":
        return f'<div class="fl-sections">{"".join(cells)}{_dot(position)}</div>'
    # NBC has a corner on either side of the range, and SNAC only the upper one.
    *lower, upper = cells
    return f'{"".join(lower)}<div class="fl-track">{_dot(position)}</div>{upper}'


def _cell(covered: bool, fresh: bool) -> str:
    classes = []
    if covered:
        classes.append("fl-on")
    if fresh:
        classes.append("fl-fresh")
    return f'<i class="{" ".join(classes)}"></i>'


def _bar(position: float | None) -> str:
    return f'<b style="width:{position or 0:.1%}"></b>'


def _threshold(criterion: CriterionSettings) -> str:
    if not isinstance(criterion, NcSettings):
        return ""
    return f'<em style="left:{criterion.threshold:.0%}"></em>'


def _dot(position: float | None) -> str:
    if position is None:
        return ""
    return f'<u style="left:{np.clip(position, -_OVERSHOOT, 1 + _OVERSHOOT):.1%}"></u>'
