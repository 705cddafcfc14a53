"""One image under each attack, side by side."""

from typing import TYPE_CHECKING

import streamlit as st

from fuzzlens.pictures import amplified_difference
from fuzzlens.scorecards.worst_case import default_eps
from pages.components.pictures import Tile, sheet

if TYPE_CHECKING:
    from fuzzlens.teaching.attacks import AttackResult
    from fuzzlens.teaching.lesson_model import LessonModel

_IMAGES = 10


def attacks_view(lesson: "LessonModel") -> None:
    from fuzzlens.teaching.attacks import BOUNDED_ATTACKS, MINIMAL_ATTACKS

    names = lesson.class_names
    source = f"{lesson.settings.model}-{lesson.settings.data}"
    ladder = [round(255 * eps) for eps in default_eps(lesson.images.shape[1:])]
    image_column, eps_column, text_column = st.columns([2, 3, 6], gap="medium", vertical_alignment="center")
    row = image_column.selectbox(
        "Image",
        lesson.varied(_IMAGES).tolist(),
        format_func=lambda row: f"{names[lesson.labels[row]]} (no. {row})",
        key=f"attacked-{source}",
    )
    level = eps_column.select_slider(
        "ε, the most that a pixel may change",
        ladder,
        ladder[-2],
        format_func=lambda level: f"{level}/255",
        key=f"eps-{source}",
    )
    text_column.caption(
        "FGSM to Universal do their worst within ε. The others ignore it: DeepFool, FMN and C&W seek the shortest "
        "change, and JSMA and One pixel the fewest pixels. A red answer is wrong. Orange is lighter, and blue darker."
    )

    results = [_attack(lesson, source, row, title, level / 255) for title in BOUNDED_ATTACKS]
    results += [_attack(lesson, source, row, title, ladder[0] / 255) for title in MINIMAL_ATTACKS]
    original = lesson.images[row]
    label = int(lesson.labels[row])
    attacked = []
    changes = []
    for result in results:
        attacked.append(Tile(result.image, f"{result.title}\n{names[result.prediction]}", result.prediction != label))
        difference, gain = amplified_difference(result.image, original)
        changes.append(Tile(difference, f"change ×{gain}\n{_sizes(result)}"))
    nothing, _ = amplified_difference(original, original)
    tiles = [Tile(original, f"Original\n{names[label]}"), *attacked, Tile(nothing, "no change"), *changes]
    sheet(tiles, columns=len(results) + 1)
    st.caption("L∞ is the largest change of a value, L2 the change's length, and L0 the number of values changed.")


def _sizes(result: "AttackResult") -> str:
    lines = [
        f"L∞ {result.largest_change}/255",
        f"L2 {result.length:.2f}",
        f"L0 {result.values_changed:,}",
        f"{result.passes:,} passes",
    ]
    return "\n".join(lines)


@st.cache_data(max_entries=200, show_spinner="Attacking…")
def _attack(_lesson: "LessonModel", source: str, row: int, title: str, eps: float) -> "AttackResult":
    """`source` stands for the lesson in the cache's key."""
    from fuzzlens.teaching.attacks import attack

    return attack(_lesson, row, title, eps)
