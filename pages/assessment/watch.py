"""One assessment: its header, and its answers to the three questions, which fill in while it works."""

from functools import partial
from html import escape

import streamlit as st

from fuzzlens.assessments import progress, report, results
from fuzzlens.assessments.next_steps import NextStep, next_steps
from fuzzlens.assessments.results import Assessment
from fuzzlens.presentation.sentences import NOT_A_RATE
from fuzzlens.records import RunState
from fuzzlens.runs import AssessmentStore, control
from fuzzlens.scorecards import wording
from fuzzlens.scorecards.results import Results
from pages.components import custom, layout, navigation, numbers, status
from pages.components.account import what_was_tested
from pages.components.controls import run_controls
from pages.components.messages import as_text, notes
from pages.components.run_choice import run_picker
from pages.components.source_options import in_words_of_forms
from pages.gallery.weakness_cards import card
from pages.library.health_report import check_list

_TICK_SECONDS = 2.5
_CONDITIONS = 6
_WEAKNESSES = 5
_PICKED = "picked-weakness"


def watch(store: AssessmentStore) -> None:
    state = control.status(store).state
    with layout.row():
        st.title("Assessment", width="content")
        run_picker(store)
        status.badge(state)
        run_controls(store, state)
        if not state.active and any(part and part.last_step() for part in (store.scorecard(), store.survey())):
            content = partial(report.to_html, store)
            name = f"assessment-{store.id}.html"
            layout.download_button("Report", content, name, icon=":material/download:", type="primary")
        navigation.link("library", "New")
    tick = _TICK_SECONDS if state.active else None
    st.fragment(_answers, run_every=tick)(store, state)


def _answers(store: AssessmentStore, drawn_as: RunState) -> None:
    current = status.rerun_if_changed(store, drawn_as)
    assessment = results.read_assessment(store, _WEAKNESSES)
    with st.container():  # always there, so that what follows keeps its place
        if current.state.active:
            sentence, share = progress.position(store)
            st.progress(share, as_text(sentence))
        elif current.state != RunState.FINISHED:
            status.job_progress(current, store.last_point(), unit="stage")
        notes([in_words_of_forms(warning) for warning in results.warnings(store)])
    if assessment is None:
        return
    how_often, where, what_next = st.columns([33, 37, 30], gap="medium")
    with how_often:
        _how_often(assessment)
    with where:
        _where(assessment)
    with what_next:
        _what_next(assessment, is_unfinished=current.state.active or current.state.resumable)
    with st.expander("Health check", expanded=current.state.active):
        check_list(assessment.setup.checks)
    what_was_tested((assessment.survey.store if assessment.survey else store).tested())


def _how_often(assessment: Assessment) -> None:
    st.subheader("How often does it fail?")
    lines = "".join(f"<li>{escape(sentence)}</li>" for sentence in assessment.how_often)
    st.html(f'<ul class="fl-opening">{lines}</ul>')
    if assessment.scorecard:
        _worst_conditions(assessment.scorecard)
        navigation.link("scorecard", "Every condition and severity", run=assessment.scorecard.store.id)


def _worst_conditions(scorecard: Results) -> None:
    setup = scorecard.setup
    bars = []
    if setup.is_labelled:
        bars.append(numbers.Bar("Clean", scorecard.clean.value, f"{scorecard.clean.value:.0%}", "right"))
    for name, mean in list(scorecard.means.items())[:_CONDITIONS]:
        figure = wording.shown(setup, mean)
        bars.append(numbers.Bar(setup.condition(name).title, figure.value, f"{figure.value:.0%}"))
    numbers.bars(f"{wording.measure_title(setup)}, averaged over the severities", bars)


def _where(assessment: Assessment) -> None:
    st.subheader("Where does it break?", help=NOT_A_RATE)
    st.markdown(as_text(assessment.where))
    survey = assessment.survey
    if survey is None:
        return
    if survey.first:
        cards = "".join(card(survey.store, survey.setup, weakness) for weakness in survey.first)
        custom.picker(f'<div class="fl-weaknesses">{cards}</div>', key="first-weaknesses", on_pick=_note_pick)
    if picked := st.session_state.pop(_PICKED, None):
        navigation.go_to("gallery", run=survey.store.id, weakness=picked)
    navigation.link("gallery", "Every weakness", run=survey.store.id)


def _note_pick(weakness: str) -> None:
    """A callback cannot change the page itself."""
    st.session_state[_PICKED] = weakness


def _what_next(assessment: Assessment, *, is_unfinished: bool) -> None:
    st.subheader("What next?")
    if is_unfinished and not assessment.setup.corrections:
        st.markdown("That follows from both answers.")
        return
    for step in next_steps(assessment):
        _step(step)


def _step(step: NextStep) -> None:
    with st.container(border=True, gap=None):
        navigation.link(step.page, f"**{as_text(step.title)}**", **step.query)
        st.caption(as_text(step.text))
