"""The Studies view: a stored study as far as it has come, or the example that comes with FuzzLens."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fuzzlens import library
from fuzzlens.settings.files import to_toml
from fuzzlens.study.analysis import Study, example
from fuzzlens.study.api import StudyRun
from fuzzlens.study.settings import StudySettings
from fuzzlens.study.store import StudyStore
from fuzzlens.study.view import study_outline
from fuzzlens.text import plural
from pages.components import layout, run_choice, watching
from pages.components.messages import as_text
from pages.study.address import StudyAddress
from pages.study.form import study_form
from pages.study.results import study_results

EXAMPLE = "example"  # stands in the URL where a run's id would


def studies_view(header: DeltaGenerator) -> None:
    """Draws the study below the page's `header`, and its picker and buttons inside it."""
    address = StudyAddress.read()
    if address.new:
        address.settle(view="studies", run="")
        study_form()
        return
    store = None if address.run == EXAMPLE else run_choice.shown_run(address, StudyStore)
    address = address.settle(view="studies", run=store.id if store else EXAMPLE)
    with header:
        run_choice.picker(address, StudyStore, {EXAMPLE: f"Example · {example().settings.title}"})
        if store:
            watching.header(store, with_badge=False, with_exports=False)
        if st.button("New study", type="primary", icon=":material/add:"):
            address.go(new=True, run=None)
    if store:
        report = {".html": StudyRun(store).formats()[".html"]}
        watching.watch(
            store,
            lambda view: study_results(address, Study.of(store), report),
            postscript=_design(store.settings),
            view=partial(study_outline, store),
        )
    else:
        st.info(f"**An example** that comes with FuzzLens, not a run of yours. {as_text(_design(example().settings))}")
        study_results(address, example(), {})
    _settings((store or example()).settings)


def _design(settings: StudySettings) -> str:
    models = ", ".join(map(library.title, settings.models))
    return f"{plural(settings.repeats, 'repeat')} of {settings.passes:,} passes each, on {models}."


def _settings(settings: StudySettings) -> None:
    with st.expander("This study's settings"):
        st.code(settings.command(), "shell", wrap_lines=True)
        layout.download_button("Save as TOML", to_toml(settings), "study.toml")
