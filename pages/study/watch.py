"""The Studies view: a stored study as far as it has come, or the example that comes with FuzzLens."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fuzzlens import library
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.settings.files import to_toml
from fuzzlens.study.analysis import Study, example
from fuzzlens.study.api import StudyRun
from fuzzlens.study.settings import StudySettings
from fuzzlens.study.store import StudyStore
from fuzzlens.study.view import study_outline
from fuzzlens.text import plural
from pages.components import layout, run_choice, watching
from pages.components.messages import as_text
from pages.study.form import study_form
from pages.study.results import study_results

EXAMPLE = "example"  # stands in the URL where a run's id would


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
    with header:
        watching.header(store, _labels(), with_badge=False, with_exports=False)
        _new_study_button()
    report = {".html": StudyRun(store).formats()[".html"]}
    watching.watch(
        store,
        lambda view: study_results(Study.of(store), store.id, report),
        postscript=_design(store.settings),
        view=partial(study_outline, store),
    )
    _settings(store.settings)


def _example_study(header: DeltaGenerator) -> None:
    study = example()
    with header:
        run_choice.picker(_labels(), EXAMPLE, width=310)
        _new_study_button()
    st.info(f"**An example** that comes with FuzzLens, not a run of yours. {as_text(_design(study.settings))}")
    study_results(study, EXAMPLE, {})
    _settings(study.settings)


def _labels() -> dict[str, str]:
    labels = run_choice.run_labels(list_runs(StudyStore))
    labels[EXAMPLE] = f"Example · {example().settings.title}"
    return labels


def _new_study_button() -> None:
    if st.button("New study", type="primary", icon=":material/add:"):
        study_form()


def _design(settings: StudySettings) -> str:
    models = ", ".join(map(library.title, settings.models))
    return f"{plural(settings.repeats, 'repeat')} of {settings.passes:,} passes each, on {models}."


def _settings(settings: StudySettings) -> None:
    with st.expander("This study's settings"):
        st.code(settings.command(), "shell", wrap_lines=True)
        layout.download_button("Save as TOML", to_toml(settings), "study.toml")
