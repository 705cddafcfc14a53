"""The fuzzing loop, one stage for each press of a button."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import streamlit as st

from fuzzlens.text import plural
from fuzzlens.views.view import Stat
from pages.components import layout, numbers
from pages.components.pictures import LargePicture, Tile, figures, sheet

if TYPE_CHECKING:
    from fuzzlens.teaching.lesson_model import LessonModel
    from fuzzlens.teaching.walkthrough import CorpusImage, TriedMutant, Walkthrough

STAGES = ("Pick a seed", "Mutate it", "Measure", "Keep or drop")
MAX_SHOWN = 12
_FIGURE_WIDTH = 170
_STATE_KEY = "walkthrough"
RANDOM_SEED = 16  # with it, the first four steps on LeNet-5 show all three fates


@dataclass
class _State:
    """One visitor's walkthrough. `stages_shown` is how many stages of `step` have been revealed."""

    lesson_model: "LessonModel"
    walkthrough: "Walkthrough"
    step: "TriedMutant | None" = None
    stages_shown: int = 0

    @property
    def next_stage(self) -> str:
        return STAGES[self.stages_shown % len(STAGES)]

    def show_next_stage(self) -> None:
        if self.step is None or self.stages_shown == len(STAGES):
            self.step = self.walkthrough.propose()
            self.stages_shown = 0
        self.stages_shown += 1
        if self.stages_shown == len(STAGES):
            self.walkthrough.accept(self.step)

    def finish_steps(self, count: int) -> None:
        """A step that is half shown counts as the first."""
        target = self.walkthrough.steps + count
        while self.walkthrough.steps < target:
            self.show_next_stage()


def walkthrough_view(lesson_model: "LessonModel") -> None:
    state = _state_for(lesson_model)
    _buttons(state)
    _stage_cards(state)
    names = lesson_model.class_names
    left, right = st.columns(2, gap="large")
    with left:
        _latest_images("Corpus", state.walkthrough.corpus, names, "The seeds, and every mutant that was kept.")
    with right:
        _latest_images("Failures", state.walkthrough.failures, names, "Mutants that the model gets wrong.")


def _state_for(lesson_model: "LessonModel") -> _State:
    from fuzzlens.teaching.walkthrough import Walkthrough

    state = st.session_state.get(_STATE_KEY)
    if state is None or state.lesson_model is not lesson_model:
        state = _State(lesson_model, Walkthrough(lesson_model, RANDOM_SEED))
        st.session_state[_STATE_KEY] = state
    return state


def _buttons(state: _State) -> None:
    walkthrough = state.walkthrough
    sections = f"{walkthrough.covered:,} of {walkthrough.cells:,} sections"
    with layout.row():
        st.button(state.next_stage, type="primary", key="advance", width=150, on_click=state.show_next_stage)
        st.button("Ten whole steps", on_click=state.finish_steps, args=(10,))
        st.button("Start again", type="tertiary", on_click=st.session_state.pop, args=(_STATE_KEY,))
        st.markdown(
            f"{plural(walkthrough.steps, 'step')}{_fates(walkthrough)}, **{sections}** covered.",
            help="The guide is KMNC with k = 5: each neuron's usual range is cut into five sections.",
            width="content",
        )


def _fates(walkthrough: "Walkthrough") -> str:
    if not walkthrough.steps:
        return ""
    fates = walkthrough.fates
    return f" ({fates['kept']} kept, {fates['dropped']} dropped, {plural(fates['failure'], 'failure')})"


def _stage_cards(state: _State) -> None:
    views = (_picked_seed, _mutant, _measurement, _fate)
    for number, (column, title, view) in enumerate(zip(st.columns(len(STAGES)), STAGES, views, strict=True), start=1):
        key = "current-stage" if number == state.stages_shown else f"stage-{number}"
        with column.container(border=True, height=295, gap="xsmall", key=key):
            if state.step and number <= state.stages_shown:
                st.markdown(f"**{number}. {title}**")
                view(state, state.step)
            else:
                st.markdown(f":gray[{number}. {title}]")


def _picked_seed(state: _State, step: "TriedMutant") -> None:
    parent = state.walkthrough.corpus[step.parent]
    heading = f"Class {state.lesson_model.class_names[parent.label]}"
    figures([LargePicture(parent.image, heading, "Drawn from the corpus.")], _FIGURE_WIDTH)


def _mutant(state: _State, step: "TriedMutant") -> None:
    heading = step.change[:1].upper() + step.change[1:]
    figures([LargePicture(step.mutant.image, heading, "Chosen at random.")], _FIGURE_WIDTH)


def _measurement(state: _State, step: "TriedMutant") -> None:
    answer = state.lesson_model.class_names[step.mutant.prediction]
    numbers.stats([Stat("The model reads it as", answer, f"{step.confidence:.0%} sure")])
    if step.fate == "failure":
        numbers.stats([Stat("New sections", "–", "a failure adds no coverage")])
    else:
        numbers.stats([Stat("New sections", str(step.gain), "that no earlier image hit")])


def _fate(state: _State, step: "TriedMutant") -> None:
    if step.fate == "kept":
        st.success("**Kept.** It reached something new, so it joins the corpus and may be mutated again.")
    elif step.fate == "dropped":
        st.info("**Dropped.** The model is right and nothing new was reached.")
    else:
        st.error("**A failure.** In a campaign, the referee now checks that it still shows its label.")


def _latest_images(title: str, images: Sequence["CorpusImage"], class_names: Sequence[str], hint: str) -> None:
    st.subheader(f"{title}: {len(images)}", help=hint)
    tiles = [
        Tile(entry.image, class_names[entry.prediction], wrong=entry.prediction != entry.label)
        for entry in images[-MAX_SHOWN:]
    ]
    sheet(tiles, columns=MAX_SHOWN)
