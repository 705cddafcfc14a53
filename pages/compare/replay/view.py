"""A replay's result: what still fails, by weakness, with the pictures."""

from functools import partial
from html import escape

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fuzzlens.export import junit
from fuzzlens.suites.results import CAVEAT, Outcome, Results, Weakness
from fuzzlens.text import plural, printable
from pages.compare.replay.form import replay_form
from pages.compare.verdict import answer_line, verdict_box
from pages.components import custom, layout, navigation, source_options
from pages.components.account import what_was_tested
from pages.components.messages import as_text, explained, notes
from pages.components.pictures import THUMBNAIL_SIDE, img_tag

_RESULTS_KEY = "replay-results"
_WEAKNESS_KEY = "replay-weakness"
_WEAKNESSES = 14
_EXAMPLES = 12


def replay_view(header: DeltaGenerator) -> None:
    """Draws the form, or this tab's last replay with its buttons inside the page's `header`."""
    results: Results | None = st.session_state.get(_RESULTS_KEY)
    if results is None:
        st.subheader("Are the old findings fixed?")
        st.markdown("Show any model the images that broke an earlier one, and see which of them still fail.")
        with st.container(border=True):
            results = replay_form()
        if results:
            st.session_state[_RESULTS_KEY] = results
            st.session_state.pop(_WEAKNESS_KEY, None)
            st.rerun()
        return
    with header:
        with st.popover("Export", icon=":material/download:"):
            layout.download_button("Every case (.csv)", results.to_csv, "replay.csv", width="stretch")
            content = partial(junit.to_xml, results.checks(max_failing=0))
            layout.download_button("JUnit, for CI (.xml)", content, "replay.xml", width="stretch")
        st.button("New", icon=":material/add:", help="Replay again.", on_click=_forget)
    notes([source_options.in_words_of_forms(warning) for warning in results.warnings])
    colour = "var(--fl-wrong)" if results.failing else "var(--fl-line)"
    subtitle = f"{results.model} on the findings of {results.suite.manifest.origin.model}"
    verdict_box(results.headline, subtitle, results.details, colour)
    with layout.row():
        st.caption(CAVEAT.replace("with `fuzzlens diff`", "in a diff"), width="stretch")
        navigation.link("compare", "Compare two models", view="models")
    if results.weaknesses:
        _weaknesses_and_pictures(results)
    what_was_tested(results.facts)


def _forget() -> None:
    st.session_state.pop(_RESULTS_KEY, None)


def _choose(position: str) -> None:
    """A second click on a weakness shows all weaknesses again."""
    is_chosen = st.session_state.get(_WEAKNESS_KEY) == int(position)
    st.session_state[_WEAKNESS_KEY] = None if is_chosen else int(position)


def _weaknesses_and_pictures(results: Results) -> None:
    position = st.session_state.get(_WEAKNESS_KEY)
    chosen = None if position is None else results.weaknesses[position]
    left, right = st.columns([62, 38], gap="large")
    with left, explained():  # a suite's file may have changed since it was replayed
        _pictures(results, chosen)
    with right:
        _table(results, chosen)


def _table(results: Results, chosen: Weakness | None) -> None:
    table_place = st.container()
    pages = -(-len(results.weaknesses) // _WEAKNESSES)
    page = st.pagination(pages, key="replay-page") if pages > 1 else 1
    rows = ["<tr><th>Weakness</th><th>Cases</th><th>Fixed</th><th>Failing</th></tr>"]
    first = (page - 1) * _WEAKNESSES
    for position, weakness in enumerate(results.weaknesses[first : first + _WEAKNESSES], start=first):
        title = escape(weakness.title)
        button = f'<button data-pick="{position}" {custom.pressed(weakness is chosen)} title="{title}">{title}</button>'
        failing = f'<td class="{"fl-wrong" if weakness.failing else ""}">{len(weakness.failing):,}</td>'
        rows.append(
            f"<tr><td>{button}</td><td>{len(weakness.outcomes):,}</td><td>{weakness.fixed:,}</td>{failing}</tr>"
        )
    with table_place:
        html = f'<table class="fl-yields fl-diff-table">{"".join(rows)}</table>'
        custom.picker(printable(html), key="replay-weaknesses", on_pick=_choose)


def _pictures(results: Results, chosen: Weakness | None) -> None:
    """The chosen weakness's cases, or else one case of each weakness. Those that still fail come first."""
    if chosen:
        outcomes = sorted(chosen.outcomes, key=lambda outcome: outcome.is_fixed)
        st.subheader(as_text(chosen.title))
    else:
        weaknesses = results.failing_weaknesses or results.weaknesses
        outcomes = [(weakness.failing or weakness.outcomes)[0] for weakness in weaknesses]
        st.subheader("Still failing, one case of each weakness" if results.failing else "One case of each weakness")
    pairs = "".join(_pair(results, outcome) for outcome in outcomes[:_EXAMPLES])
    st.html(printable(f'<div class="fl-pairs">{pairs}</div>'))
    if len(outcomes) > _EXAMPLES:
        st.caption(f"These are the first {_EXAMPLES} of {plural(len(outcomes), 'case' if chosen else 'weakness')}.")


def _pair(results: Results, outcome: Outcome) -> str:
    """The seed over the label, and the case over the old and the new answer."""
    case = outcome.case
    pictures = results.suite.pictures
    seed = "<small>Generated</small>"
    if case.seed is not None:
        seed = f"<small>Seed</small>{img_tag(pictures.of_seed(case), 'The seed', THUMBNAIL_SIDE)}"
    seed += answer_line("label", case.label, is_wrong=False)
    cause = escape(case.cause)
    changed = f'<small title="{cause}">{cause}</small>{img_tag(pictures.of_case(case), case.cause, THUMBNAIL_SIDE)}'
    changed += answer_line("old", case.mistaken_for, is_wrong=True)
    changed += answer_line("new", outcome.answer, is_wrong=not outcome.is_fixed)
    return f'<div title="Case {case.id}: {escape(case.lineage)}"><div>{seed}</div><div>{changed}</div></div>'
