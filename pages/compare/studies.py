"""The Studies view: a stored study as far as it has come, or the example that comes with FuzzLens."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fuzzlens import library
from fuzzlens.presentation.command import to_command
from fuzzlens.records import RunState
from fuzzlens.runs import StudyStore, control, list_runs
from fuzzlens.settings.files import to_toml
from fuzzlens.settings.study import StudySettings
from fuzzlens.study.analysis import Study, example
from fuzzlens.text import plural
from pages.compare.study_form import study_form
from pages.compare.study_results import study_results
from pages.components import layout, run_choice, status
from pages.components.account import what_was_tested
from pages.components.controls import run_controls
from pages.components.messages import as_text, explained, notes

EXAMPLE = "example"  # stands in the URL where a run's id would
TICK_SECONDS = 2


def studies_view(header: DeltaGenerator) -> None:
    """Draws the study below the page's `header`, and its picker and buttons inside it."""
    store = None
    if st.query_params.get("run") != EXAMPLE:
        store = run_choice.current_run(StudyStore)
    if store:
        _stored_study(store, header)
    else:
        _example_study(header)


def _stored_study(store: StudyStore, header: DeltaGenerator) -> None:
    state = control.status(store).state
    with header:
        _picker(store.id)
        run_controls(store, state)
        _new_study_button()
    tick = TICK_SECONDS if state.active else None
    st.fragment(_progress_and_results, run_every=tick)(store, state)
    what_was_tested(store.tested())
    _settings(store.settings)


def _example_study(header: DeltaGenerator) -> None:
    study = example()
    with header:
        _picker(EXAMPLE)
        _new_study_button()
    st.info(f"**An example** that comes with FuzzLens, not a run of yours. {as_text(_design(study.settings))}")
    study_results(study, EXAMPLE)
    _settings(study.settings)


def _picker(chosen: str) -> None:
    labels = run_choice.run_labels(list_runs(StudyStore))
    labels[EXAMPLE] = f"Example · {example().settings.title}"
    run_choice.picker(labels, chosen, width=310)


def _new_study_button() -> None:
    if st.button("New study", type="primary", icon=":material/add:"):
        study_form()


def _progress_and_results(store: StudyStore, drawn_as: RunState) -> None:
    current = status.rerun_if_changed(store, drawn_as)
    with st.container():
        status.job_progress(current, store.last_point(), unit="cell", postscript=_design(store.settings))
        notes(store.setup_warnings())
    with explained():
        study_results(Study.of(store), store.id)


def _design(settings: StudySettings) -> str:
    models = ", ".join(map(library.title, settings.models))
    return f"{plural(settings.repeats, 'repeat')} of {settings.passes:,} passes each, on {models}."


def _settings(settings: StudySettings) -> None:
    with st.expander("This study's settings"):
        st.code(to_command(settings), "shell", wrap_lines=True)
        layout.download_button("Save as TOML", to_toml(settings), "study.toml")
