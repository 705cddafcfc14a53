"""Scorecard: how often does the model fail, and under what?"""

import streamlit as st

from fuzzlens.scorecards.store import ScorecardStore
from pages.components.run_choice import current_run
from pages.scorecards.form import scorecard_form
from pages.scorecards.watch import watch

scorecard = current_run(ScorecardStore)
if scorecard:
    watch(scorecard)
else:
    st.title("How often does it fail, and under what?")
    st.markdown(
        "A scorecard shows the model every image under blur, noise, weather and more, at five severities each. "
        "A rough table comes within seconds, and then sharpens."
    )
    with st.container(border=True):
        scorecard_form()
