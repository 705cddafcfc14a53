"""Learn: what do these metrics mean?"""

import streamlit as st

from pages.components import layout
from pages.learn import model_choice
from pages.learn.attacks import attacks_view
from pages.learn.caveat import caveat_view
from pages.learn.cheating import cheating_view
from pages.learn.lessons import lessons_view
from pages.learn.playground import playground_view
from pages.learn.showcase import showcase_view
from pages.learn.walkthrough import walkthrough_view

VIEWS_OF_A_MODEL = {
    "Playground": playground_view,
    "Coverage criteria": lessons_view,
    "One fuzzing step": walkthrough_view,
    "Attacks": attacks_view,
}
FIXED_VIEWS = {
    "Which one cheats?": cheating_view,
    "Three strategies": showcase_view,
    "Does coverage find faults?": caveat_view,
}

with layout.row():
    st.title("Learn", width="stretch")
    model = model_choice.choose_model()
    data = model_choice.choose_data()

title, tab = layout.open_tab([*VIEWS_OF_A_MODEL, *FIXED_VIEWS], key="lesson")
with tab:
    if title in FIXED_VIEWS:
        FIXED_VIEWS[title]()
    else:
        model_choice.show_with_model(VIEWS_OF_A_MODEL[title], model, data)
