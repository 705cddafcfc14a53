"""Learn: what do these metrics mean?"""

import streamlit as st

from pages.components import layout
from pages.learn import model_choice
from pages.learn.attacks import attacks_view
from pages.learn.boundary import boundary_view
from pages.learn.caveat import caveat_view
from pages.learn.cheating import cheating_view
from pages.learn.lessons import lessons_view
from pages.learn.playground import playground_view
from pages.learn.showcase import showcase_view
from pages.learn.walkthrough import walkthrough_view

TITLES = {
    "playground": "Playground",
    "boundary": "The boundary",
    "criteria": "Coverage criteria",
    "step": "One fuzzing step",
    "attacks": "Attacks",
    "cheat": "Which one cheats?",
    "strategies": "Three strategies",
    "caveat": "Does coverage find faults?",
}
FIXED_VIEWS = {"cheat": cheating_view, "strategies": showcase_view, "caveat": caveat_view}

address = model_choice.settled_address()
views_of_a_model: dict[str, model_choice.View] = {
    "playground": lambda lesson_model: playground_view(lesson_model, address),
    "boundary": lambda _: boundary_view(address),
    "criteria": lessons_view,
    "step": walkthrough_view,
    "attacks": attacks_view,
}

with layout.row():
    st.title("Learn", width="stretch")
    model_choice.choose(address)

with address.tabs("view", TITLES):
    if address.view in FIXED_VIEWS:
        FIXED_VIEWS[address.view]()
    else:
        model_choice.show_with_model(views_of_a_model[address.view], address.model, address.data)
