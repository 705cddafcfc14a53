"""Compare: is the new model safer, are its old findings fixed, and which criterion or strategy works best?"""

import streamlit as st

from fuzzlens.diffs.store import DiffStore
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.study.store import StudyStore
from pages.campaign.overlay import overlay_view
from pages.components import layout, navigation
from pages.diffs.watch import models_view
from pages.replays.watch import replay_panel
from pages.study.watch import studies_view

MODELS = "Models"
REPLAY = "Replay"
STUDIES = "Studies"
OVERLAY = "Overlay runs"
_KEY = "compare-view"
# Each view's name in the URL, and the other parameters that the views keep there.
_NAMES = {MODELS: "models", REPLAY: "replay", STUDIES: "studies", OVERLAY: "overlay"}
_PARAMETERS = ("run", "cell", "class", "campaign", "runs")


def _view_in_url() -> str | None:
    """The view that shows what the URL names, if it names anything."""
    run_id = st.query_params.get("run")
    if any(store.id == run_id for store in list_runs(DiffStore)):
        return MODELS
    for view, name in _NAMES.items():
        if st.query_params.get("view") == name:
            return view
    if "runs" in st.query_params:
        return OVERLAY
    return STUDIES if run_id else None


def _view_of_newest_run() -> str:
    stores = [store for store in list_runs() if isinstance(store, DiffStore | StudyStore)]
    if stores:
        return MODELS if isinstance(stores[0], DiffStore) else STUDIES
    # The top bar promises to compare models, and saved links to the bare page are to the example study.
    return STUDIES if navigation.was_opened_by_url("compare") else MODELS


def _switch_view() -> None:
    """Take the last view's parameters out of the URL, so that a link opens what is shown."""
    for name in _PARAMETERS:
        st.query_params.pop(name, None)
    st.query_params["view"] = _NAMES[st.session_state[_KEY]]


header = layout.row()
with header:
    st.title("Compare", width="content")
    st.session_state[_KEY] = _view_in_url() or st.session_state.get(_KEY) or _view_of_newest_run()
    view = st.segmented_control(
        "View", list(_NAMES), required=True, key=_KEY, on_change=_switch_view, label_visibility="collapsed"
    )
    st.space("stretch")

if view == MODELS:
    models_view(header)
elif view == REPLAY:
    replay_panel(header)
elif view == OVERLAY:
    overlay_view()
else:
    studies_view(header)
