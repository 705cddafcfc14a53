"""One assessment: its header, and its answers to its questions, which fill in while it works."""

from dataclasses import replace

import streamlit as st

from fuzzlens.assessments.next_steps import next_steps
from fuzzlens.assessments.results import AssessmentResults, read_assessment
from fuzzlens.assessments.store import AssessmentStore
from fuzzlens.audits.view import patch_pictures
from fuzzlens.campaign.sentences import NOT_A_RATE
from fuzzlens.campaign.view import weakness_cards
from fuzzlens.diffs.store import DiffStore
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.scorecards.results import ScorecardResults
from fuzzlens.scorecards.sentences import measure_title, shown
from fuzzlens.views.view import Step, Text
from pages.components import classroom, layout, markup, navigation, numbers, watching
from pages.components.messages import as_text, explained
from pages.components.run_choice import run_labels

_CONDITIONS = 6
_WEAKNESSES = 5


def watch(store: AssessmentStore) -> None:
    with layout.row():
        st.title("Assessment", width="content")
        watching.header(store)
        navigation.link("library", "New")
    watching.watch(store, lambda view: _answers(store))
    if classroom.owns(store):
        _additions(store)


def _additions(store: AssessmentStore) -> None:
    settings = store.settings
    with st.expander("Add a note or a diff to the report"), st.form(f"additions-{store.id}", border=False):
        note = st.text_area("Your note", settings.note, max_chars=5000)
        diffs = {"": "None", **run_labels(list_runs(DiffStore))}
        diffs.setdefault(settings.diff or "", "A deleted diff")
        diff = st.selectbox("Diff", diffs, list(diffs).index(settings.diff or ""), diffs.__getitem__)
        if st.form_submit_button("Save"):
            with explained():
                store.add_to_report(diff=diff, note=note)
                st.toast("The report now has them. Export saves it.")


def _answers(store: AssessmentStore) -> None:
    assessment = read_assessment(store, _WEAKNESSES)
    if assessment is None:
        return
    state = control.status(store).state
    _why(assessment)
    how_often, where, what_next = st.columns([33, 37, 30], gap="medium")
    with how_often:
        _how_often(assessment)
    with where:
        _where(assessment)
    with what_next:
        _what_next(assessment, is_unfinished=state.active or state.resumable)
    with st.expander("Health check", expanded=state.active):
        markup.draw("checks", assessment.setup.checks)


def _why(assessment: AssessmentResults) -> None:
    if not assessment.why:
        return
    audit = assessment.audit
    has_shortcut = audit is not None and bool(audit.shortcuts)
    text_column, *pictures_column = st.columns([55, 45] if has_shortcut else 1, gap="medium")
    with text_column:
        with layout.row():
            st.subheader("Why does it fail?", width="content")
            if audit:
                navigation.link(
                    "audit", "Its mistakes, and the proof" if has_shortcut else "Its mistakes", run=audit.store.id
                )
        markup.show(Text(assessment.why))
    if audit and has_shortcut:
        with pictures_column[0]:
            markup.show(patch_pictures(audit, audit.shortcuts[0])[0])


def _how_often(assessment: AssessmentResults) -> None:
    st.subheader("How often does it fail?")
    markup.show(Text(assessment.how_often))
    if assessment.scorecard:
        _worst_conditions(assessment.scorecard)
        navigation.link("scorecard", "Every condition and severity", run=assessment.scorecard.store.id)


def _worst_conditions(scorecard: ScorecardResults) -> None:
    setup = scorecard.setup
    bars = []
    if setup.is_labelled:
        bars.append(numbers.Bar("Clean", scorecard.clean.value, f"{scorecard.clean.value:.1%}", "right"))
    for name, mean in list(scorecard.means.items())[:_CONDITIONS]:
        figure = shown(setup, mean)
        bars.append(numbers.Bar(setup.condition(name).title, figure.value, f"{figure.value:.0%}"))
    numbers.bars(f"{measure_title(setup)}, averaged over the severities", bars)


def _where(assessment: AssessmentResults) -> None:
    st.subheader("Where does it break?", help=NOT_A_RATE)
    st.markdown(as_text(assessment.where))
    survey = assessment.survey
    if survey is None:
        return
    cards = replace(weakness_cards(survey.store, survey.setup, survey.first), caption="")
    if picked := markup.pick_in(cards, key="first-weaknesses"):
        navigation.go_to("gallery", run=survey.store.id, weakness=picked)
    navigation.link("gallery", "Every weakness", run=survey.store.id)


def _what_next(assessment: AssessmentResults, *, is_unfinished: bool) -> None:
    st.subheader("What next?")
    if is_unfinished and not assessment.setup.corrections:
        st.markdown("That follows from the answers.")
        return
    for step in next_steps(assessment):
        _step(step)


def _step(step: Step) -> None:
    with st.container(border=True, gap=None):
        navigation.link(step.page, f"**{as_text(step.title)}**", **step.query)
        st.caption(as_text(step.text))
