"""Compare: which criterion or strategy works best?"""

import streamlit as st

from fuzzlens.presentation import job_summary
from fuzzlens.presentation.command import to_command
from fuzzlens.presentation.summary import plural
from fuzzlens.records import RunState
from fuzzlens.runs import StudyStore, control, list_runs
from fuzzlens.settings.files import to_toml
from fuzzlens.settings.study import StudySettings
from fuzzlens.study.analysis import Study, example
from pages.compare.overlay import overlay_view
from pages.compare.study_form import study_form
from pages.compare.study_view import study_view
from pages.components import runs, status
from pages.components.controls import run_controls
from pages.components.frame import as_text

EXAMPLE, TICK_SECONDS = "example", 2
STUDIES, OVERLAY = "Studies", "Overlay runs"


def design(settings: StudySettings) -> str:
    models = ", ".join(map(runs.short, settings.models))
    return f"{plural(settings.repeats, 'repeat')} of {settings.passes:,} passes each, on {models}."


def body(store: StudyStore, drawn_as: RunState) -> None:
    now, point = status.rerun_if_changed(store, drawn_as), store.last_point()
    with st.container():
        if now.state.active and point and not now.reason:
            st.progress(point["step"] / point["steps"], as_text(job_summary.progress_sentence(point, "cell")))
        else:
            status.state_line(now, f"{job_summary.outcome_sentence(now, point, 'cell')} {design(store.settings)}")
    study_view(Study.of(store), store.id)


def studies() -> None:
    store = None if st.query_params.get("run") == EXAMPLE else runs.current(StudyStore)
    options = runs.labels(list_runs(StudyStore)) | {EXAMPLE: f"Example · {example().settings.title}"}
    with header:
        runs.picker(StudyStore.kind, options, store.id if store else EXAMPLE, width=310)
        if store:
            state = control.status(store).state
            run_controls(store, state)
        if st.button("New study", type="primary", icon=":material/add:"):
            study_form()
    settings = store.settings if store else example().settings
    if store:
        st.fragment(body, run_every=TICK_SECONDS if state.active else None)(store, state)
    else:
        st.info(f"**An example** that comes with FuzzLens, not a run of yours. {as_text(design(settings))}")
        study_view(example(), EXAMPLE)
    with st.expander("This study's settings"):
        st.code(to_command(settings), "shell", wrap_lines=True)
        st.download_button("Save as TOML", to_toml(settings), "study.toml", on_click="ignore")


header = st.container(horizontal=True, vertical_alignment="center")
with header:
    st.title("Compare", width="content")
    st.session_state.setdefault("view", OVERLAY if "runs" in st.query_params else STUDIES)
    view = st.segmented_control("View", [STUDIES, OVERLAY], required=True, key="view", label_visibility="collapsed")
    st.space("stretch")
st.query_params.pop("run" if view == OVERLAY else "runs", None)
if view == OVERLAY:
    overlay_view()
else:
    studies()
