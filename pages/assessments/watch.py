"""One assessment: its header, and its answers to the three questions, which fill in while it works."""

from dataclasses import replace

import streamlit as st

from fuzzlens.assessments.next_steps import next_steps
from fuzzlens.assessments.results import AssessmentResults, read_assessment
from fuzzlens.assessments.store import AssessmentStore
from fuzzlens.campaign.sentences import NOT_A_RATE
from fuzzlens.campaign.view import weakness_cards
from fuzzlens.runs import control
from fuzzlens.scorecards.results import ScorecardResults
from fuzzlens.scorecards.sentences import measure_title, shown
from fuzzlens.views.view import Step, Text
from pages.components import layout, markup, navigation, numbers, watching
from pages.components.messages import as_text

_CONDITIONS = 6
_WEAKNESSES = 5


def watch(store: AssessmentStore) -> None:
    with layout.row():
        st.title("Assessment", width="content")
        watching.header(store)
        navigation.link("library", "New")
    watching.watch(store, lambda view: _answers(store))


def _answers(store: AssessmentStore) -> None:
    assessment = read_assessment(store, _WEAKNESSES)
    if assessment is None:
        return
    state = control.status(store).state
    how_often, where, what_next = st.columns([33, 37, 30], gap="medium")
    with how_often:
        _how_often(assessment)
    with where:
        _where(assessment)
    with what_next:
        _what_next(assessment, is_unfinished=state.active or state.resumable)
    with st.expander("Health check", expanded=state.active):
        markup.draw("checks", assessment.setup.checks)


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
        st.markdown("That follows from both answers.")
        return
    for step in next_steps(assessment):
        _step(step)


def _step(step: Step) -> None:
    with st.container(border=True, gap=None):
        navigation.link(step.page, f"**{as_text(step.title)}**", **step.query)
        st.caption(as_text(step.text))
