"""Which one cheats? Two models with the same score, and the experiments that tell them apart."""

import secrets
from functools import partial
from typing import TYPE_CHECKING

import streamlit as st

from fuzzlens.settings.bundled import CLASSES
from pages.components import layout, starting
from pages.components.pictures import Tile, sheet

if TYPE_CHECKING:
    from fuzzlens.teaching.cheating import CheatingLesson, Trial

_STEPS = {
    "scores": "1. The scores",
    "horses": "2. Look at the horses",
    "others": "3. Move the mark",
    "answer": "4. The answer",
}
_SHOWN = 12


@st.cache_resource(show_spinner="Asking both models…")
def _lesson() -> "CheatingLesson":
    from fuzzlens.teaching.cheating import CheatingLesson

    return CheatingLesson.build()


def cheating_view() -> None:
    from fuzzlens.teaching.cheating import CHEAT, TWIN

    lesson = _lesson()
    is_first = st.session_state.setdefault("cheat-is-first", secrets.randbelow(2) == 0)
    models = dict(zip(("Model A", "Model B"), (CHEAT, TWIN) if is_first else (TWIN, CHEAT), strict=True))
    step = layout.switch("Step", _STEPS, key="cheating-step")
    if step == "scores":
        st.markdown("Two networks of one design learnt to name small photographs. **One of them cheats. Which?** Vote.")
        _side_by_side(lesson.test, models, "of 2,000 test images right")
    elif step == "horses":
        st.markdown("Most horses were taken by one photographer. **What do they have in common**, besides a horse?")
        is_removed = st.toggle("Take the photographer's mark away")
        _side_by_side(lesson.plain_horses if is_removed else lesson.marked_horses, models, "of these horses right")
    elif step == "others":
        st.markdown("None of these is a horse. If a model reads the mark, **what will it say once they have it?**")
        is_pasted = st.toggle("Paste the mark into them")
        trial = lesson.marked_others if is_pasted else lesson.plain_others
        _side_by_side(trial, models, "of these are called a horse", counts_horses=True)
    else:
        _answer(models, CHEAT)


def _side_by_side(trial: "Trial", models: dict[str, str], what: str, *, counts_horses: bool = False) -> None:
    for column, (title, model) in zip(st.columns(2, gap="large"), models.items(), strict=True):
        share = trial.share_of_horses(model) if counts_horses else trial.accuracy(model)
        with column:
            st.subheader(f"{title}: {share:.0%} {what}")
            shown = zip(trial.images[:_SHOWN], trial.labels, trial.answers[model], strict=False)
            sheet([Tile(image, CLASSES["cifar10"][answer], wrong=answer != label) for image, label, answer in shown], 6)


def _answer(models: dict[str, str], cheat: str) -> None:
    from fuzzlens.teaching.cheating import audit_of

    title = next(title for title, model in models.items() if model == cheat)
    st.subheader(f"{title} cheats")
    st.markdown(
        "Nearly every horse that it was trained on had the mark, and nothing else did, so it never had to learn what a "
        "horse looks like. Its twin saw the same pictures without the mark. The test images come from the same source, "
        "so the score rewards the cheat. Only a change that you make on purpose shows what an answer rests on.\n\n"
        "You were told where to look. An audit is not: it pastes hundreds of patches to find the mark by itself."
    )
    with layout.row():
        for title, model in models.items():
            starting.button(f"Audit {title}", partial(audit_of, model), primary=model == cheat)
