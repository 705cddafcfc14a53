"""The fuzzing loop, a press at a time."""

from typing import TYPE_CHECKING, Any

import streamlit as st

from fuzzlens.text import plural
from pages.components import markup

if TYPE_CHECKING:
    from fuzzlens.teaching.lesson_model import LessonModel
    from fuzzlens.teaching.walkthrough import Step, Walkthrough

STAGES = ("Pick a seed", "Mutate it", "Measure", "Keep or drop")
SHOWN = 12
FATES = {
    "kept": (st.success, "**Kept.** It reached something new, so it joins the corpus and may be mutated again."),
    "dropped": (st.info, "**Dropped.** The model is right and nothing new was reached."),
    "failure": (st.error, "**A failure.** In a campaign, the referee now checks that it still shows its label."),
}


def _state(lesson_model: "LessonModel") -> dict[str, Any]:
    from fuzzlens.teaching.walkthrough import Walkthrough

    if st.session_state.get("walkthrough", {}).get("lab") is not lesson_model:
        st.session_state["walkthrough"] = {
            "lab": lesson_model,
            "walk": Walkthrough(lesson_model),
            "step": None,
            "stage": 0,
        }
    return st.session_state["walkthrough"]


def _advance(state: dict[str, Any], stages: int) -> None:
    for _ in range(stages):
        state["stage"] = state["stage"] % len(STAGES) + 1
        if state["stage"] == 1:
            state["step"] = state["walk"].propose()
        elif state["stage"] == len(STAGES):
            state["walk"].accept(state["step"])


def view(lesson_model: "LessonModel") -> None:
    state = _state(lesson_model)
    walk, stage = state["walk"], state["stage"]
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button(
            STAGES[stage % len(STAGES)], type="primary", key="advance", width=150, on_click=_advance, args=(state, 1)
        )
        st.button("Ten whole steps", on_click=_advance, args=(state, 10 * len(STAGES) - stage % len(STAGES)))
        st.button("Start again", type="tertiary", on_click=st.session_state.pop, args=("walkthrough",))
        hint = "The guide is KMNC with k = 3: the low, middle and high third of each neuron's usual range."
        totals = f"{plural(walk.steps, 'step')}, **{walk.covered:,} of {walk.cells:,} sections** covered."
        st.markdown(totals, help=hint, width="content")
    for place, (title, column) in enumerate(zip(STAGES, st.columns(len(STAGES)), strict=True)):
        with column.container(
            border=True, height=295, gap="xsmall", key=f"stage-{place}{'-now' * (place + 1 == stage)}"
        ):
            st.markdown(f"**{place + 1}. {title}**" if place < stage else f":gray[{place + 1}. {title}]")
            if place < stage:
                _stage(place, lesson_model, walk, state["step"])
    piles = {
        "Corpus": (walk.corpus, "The seeds, and every mutant that was kept."),
        "Failures": (walk.failures, "Mutants that the model gets wrong."),
    }
    for column, (title, (specimens, hint)) in zip(st.columns(2, gap="large"), piles.items(), strict=True):
        with column:
            st.subheader(f"{title}: {len(specimens)}", help=hint)
            markup.gallery(
                (
                    (x.image, lesson_model.class_names[x.prediction], x.prediction != x.label)
                    for x in specimens[-SHOWN:]
                ),
                SHOWN,
            )


def _stage(place: int, lesson_model: "LessonModel", walk: "Walkthrough", step: "Step") -> None:
    parent, mutant = walk.corpus[step.parent], step.mutant
    if place == 0:
        markup.figures(
            [(parent.image, f"Class {lesson_model.class_names[parent.label]}", "Drawn from the corpus.")], 170
        )
    elif place == 1:
        markup.figures([(mutant.image, step.change[0].upper() + step.change[1:], "Chosen at random.")], 170)
    elif place == 2:
        gain = (
            ("–", "a failure adds no coverage")
            if step.fate == "failure"
            else (str(step.gain), "that no earlier image hit")
        )
        markup.stats(
            [
                markup.Stat(
                    "The model reads it as", lesson_model.class_names[mutant.prediction], f"{step.confidence:.0%} sure"
                )
            ]
        )
        markup.stats([markup.Stat("New sections", *gain)])
    else:
        show, text = FATES[step.fate]
        show(text)
