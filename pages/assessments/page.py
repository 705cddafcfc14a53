"""Assessment: how often does the model fail, where, and what is to be done?"""

import streamlit as st

from fuzzlens.assessments.store import AssessmentStore
from pages.assessments.watch import watch
from pages.components.messages import empty_state
from pages.components.run_choice import current_run

assessment = current_run(AssessmentStore)
if assessment:
    watch(assessment)
else:
    st.title("Assessment")
    text = "An assessment runs the health check, an audit, a scorecard and a survey, and gathers them in one report."
    empty_state("How often does your model fail, where, and what next?", text, "Choose a model and images", "library")
