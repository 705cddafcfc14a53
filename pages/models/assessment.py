"""What the Results tab adds for one assessment: its controls and report, its next steps, and a note and a diff."""

import streamlit as st

from fuzzlens.assessments.next_steps import next_steps
from fuzzlens.assessments.results import read_assessment
from fuzzlens.assessments.store import AssessmentStore
from fuzzlens.diffs.store import DiffStore
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.views.view import Step
from pages.components import classroom, layout, markup, navigation, watching
from pages.components.messages import as_text, explained
from pages.components.run_choice import run_labels
from pages.components.subjects import Subject
from pages.models.address import ModelsAddress


def header(address: ModelsAddress, store: AssessmentStore) -> None:
    with layout.row():
        st.subheader(as_text(f"{store.settings.title} of {store.created:%d %b %H:%M}"), width="content")
        watching.header(store)
        navigation.link("models", "All results", "", model=address.model, data=address.data, view="results")


def what_next(subject: Subject, store: AssessmentStore) -> None:
    assessment = read_assessment(store, weaknesses=0)
    if assessment is None:
        return
    state = control.status(store).state
    if assessment.setup.corrections or not (state.active or state.resumable):
        st.subheader("What next?")
        steps = st.grid(3, border=True)
        for step in next_steps(assessment):
            with steps.container(gap=None):
                navigation.link(step.page, f"**{as_text(step.title)}**", **_query(step, subject))
                st.caption(as_text(step.text))
    with st.expander("Health check", expanded=state.active):
        markup.draw("checks", assessment.setup.checks)


def _query(step: Step, subject: Subject) -> dict[str, str]:
    """A step that names no run is about the model itself."""
    if step.query.keys() - {"view"}:
        return dict(step.query)
    return {**subject.query, **({"view": "models", "new": "True"} if step.page == "compare" else {"view": "check"})}


def additions(store: AssessmentStore) -> None:
    if not classroom.owns(store):
        return
    settings = store.settings
    with st.expander("Add a note or a diff to the report"), st.form(f"additions-{store.id}", border=False):
        note = st.text_area("Your note", settings.note, max_chars=5000)
        diffs = {"": "None", **run_labels(list_runs(DiffStore))}
        diffs.setdefault(settings.diff or "", "A deleted diff")
        index = list(diffs).index(settings.diff or "")
        diff = st.selectbox("Diff", diffs, index, diffs.__getitem__, key=f"diff-of-{store.id}")
        if st.form_submit_button("Save"):
            with explained():
                store.add_to_report(diff=diff, note=note)
                st.toast("The report now has them. Export saves it.")
