"""Assessment: how often does the model fail, where, and what is to be done?"""

import streamlit as st

from fuzzlens.assessments.store import AssessmentStore
from pages.assessments.watch import watch
from pages.components import layout, navigation
from pages.components.run_choice import current_run

assessment = current_run(AssessmentStore)
if assessment:
    watch(assessment)
else:
    st.title("Assessment")
    with st.container(border=True, horizontal_alignment="center", vertical_alignment="center", height=260):
        st.subheader("How often does your model fail, where, and what next?", text_alignment="center")
        st.markdown(
            "An assessment runs the health check, a scorecard and a survey, and gathers them in one report.",
            text_alignment="center",
        )
        if layout.start_button("Choose a model and images"):
            navigation.go_to("library")
