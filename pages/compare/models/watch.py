"""One diff: its verdict, and then the pictures of what broke beside the heat map."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fuzzlens.diffs import files, summary, wording
from fuzzlens.diffs.comparison import Verdict
from fuzzlens.diffs.results import Results, read_results
from fuzzlens.records import RunState
from fuzzlens.runs import DiffStore, control, list_runs
from fuzzlens.text import plural
from pages.compare.models import address
from pages.compare.models.examples import examples_view
from pages.compare.models.form import diff_dialog, diff_form, in_words_of_form
from pages.compare.models.tables import class_table, heat_map
from pages.compare.verdict import verdict_box
from pages.components import layout, run_choice, status
from pages.components.account import what_was_tested
from pages.components.controls import run_controls
from pages.components.messages import notes

_TICK_SECONDS = 2
_DOWNLOADS = {
    "html": ("Report to send (.html)", files.to_html),
    "csv": ("All figures (.csv)", files.to_csv),
    "xml": ("JUnit, for CI (.xml)", files.to_junit),
}
_COLOURS = {
    Verdict.BETTER: "var(--fl-gain)",
    Verdict.WORSE: "var(--fl-wrong)",
    Verdict.MIXED: "var(--fl-doubt)",
    Verdict.NO_CLEAR_DIFFERENCE: "var(--fl-line)",
}


def models_view(header: DeltaGenerator) -> None:
    """Draws a diff below the page's `header`, and its picker and buttons inside it."""
    store = run_choice.current_run(DiffStore)
    if store is None:
        st.subheader("Is the new version safer?")
        st.markdown(
            "Both models are shown the same images, clean and under blur, noise, weather and more. "
            "You get one verdict, and the pictures of what the new model broke."
        )
        with st.container(border=True):
            diff_form()
        return
    state = control.status(store).state
    with header:
        run_choice.picker(run_choice.run_labels(list_runs(DiffStore)), store.id, width=300)
        run_controls(store, state)
        if not state.active and store.last_step():
            _export_menu(store)
        if st.button("New", icon=":material/add:", help="Compare two other models."):
            diff_dialog()
    st.fragment(_results, run_every=_TICK_SECONDS if state.active else None)(store, state)


def _export_menu(store: DiffStore) -> None:
    with st.popover("Export", icon=":material/download:"):
        for ending, (label, content) in _DOWNLOADS.items():
            layout.download_button(label, partial(content, store), f"diff-{store.id}.{ending}", width="stretch")


def _results(store: DiffStore, drawn_as: RunState) -> None:
    current = status.rerun_if_changed(store, drawn_as)
    results = read_results(store)
    with st.container():  # always there, so that what follows keeps its place
        if current.state != RunState.FINISHED:
            status.job_progress(current, store.last_point(), unit="image")
        notes([in_words_of_form(warning) for warning in summary.warnings(store)])
    if results is None:
        return
    _verdict(results)
    part = address.chosen_part(results)
    left, right = st.columns([62, 38], gap="large")
    with right:
        heat_map(results, part)
    with left:
        # The pictures come first on the page, but are drawn last, because the first of them waits for torch.
        pictures_place = st.container()
        class_table(results, part)
    with pictures_place:
        examples_view(results, part)
    what_was_tested(store.tested())


def _verdict(results: Results) -> None:
    setup = results.setup
    headline = wording.headline(results)
    if results.images < setup.images:
        headline = f"So far, {headline[0].lower()}{headline[1:]}"
    models = f"Old: {setup.old_title} · New: {setup.new_title} · {plural(results.images, 'image')}"
    verdict_box(headline, models, wording.reasons(results), _COLOURS[results.verdict])
