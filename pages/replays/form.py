"""Choosing a suite and a model, and replaying the one on the other."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from fuzzlens.campaign.freezing import freeze
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.errors import FuzzLensError, SettingsError
from fuzzlens.paths import in_classroom
from fuzzlens.replays.results import ReplayResults
from fuzzlens.replays.settings import ReplaySettings
from fuzzlens.runs.catalogue import list_runs, open_store
from fuzzlens.runs.saving import expand_home
from fuzzlens.settings.model_options import OF_MODEL
from fuzzlens.suites.file import Suite, read_suite, suite_from_bytes
from pages.components import layout, source_options, sources, starting
from pages.components.fields import Fields
from pages.components.messages import as_text, explained
from pages.components.run_choice import no_such_run, run_labels
from pages.components.titles import CHECKPOINT, OUTPUT, PREPROCESSING
from pages.replays.address import ReplayAddress

_FILES = {"upload": "A suite to upload…", "path": "A suite's path…"}  # these stand where a campaign's id would
_CLASSROOM_CASES = 5000


def replay_form(address: ReplayAddress) -> ReplayResults | None:
    """The results, at the moment when the button is pressed and all goes well."""
    suite_column, model_column = st.columns(2, gap="large")
    with suite_column:
        source = _choose_source(address)
        open_suite = _choose_file(source) if source in _FILES else partial(_freeze, source)
    # Each campaign has fields of its own, which start from its model.
    fields = Fields(f"replay-{source}")
    base = ReplaySettings() if source in _FILES else _model_of(source)
    values: dict[str, Any] = {}
    with model_column:
        values["model"] = sources.model(fields, base)
        if not in_classroom():
            values |= source_options.row(fields, base, CHECKPOINT)
    with st.expander("Preprocessing and labels", type="compact"):
        if not in_classroom():
            values |= source_options.row(fields, base, PREPROCESSING | OUTPUT)
        values["mapping"] = fields.words(base, "mapping", "Label mapping", placeholder="cats=0")
    if not layout.start_button("Replay"):
        return None
    with explained():
        return _replay(open_suite(), starting.settings_from_form(ReplaySettings, values))
    return None


def _choose_source(address: ReplayAddress) -> str:
    """A campaign's id, or one of `_FILES`. At first it is the newest campaign."""
    labels = run_labels(list_runs(CampaignStore)) | ({} if in_classroom() else _FILES)
    address = address.settle(campaign=address.campaign or next(iter(labels), ""), result="")
    if not labels:
        st.info("There is no campaign yet, and so no finding to replay.")
        st.stop()
    is_offered = address.campaign in labels
    labels.setdefault(address.campaign, "A deleted run")
    hint = "A campaign's findings, or a suite that was exported from the Gallery. Doubtful findings are left out."
    st.selectbox("Old findings", labels, format_func=labels.__getitem__, help=hint, **address.widget("campaign"))
    if not is_offered:
        st.warning(as_text(no_such_run(address.campaign)))
        st.stop()
    return address.campaign


def _choose_file(way: str) -> Callable[[], Suite]:
    upload = st.file_uploader("Suite", key="replay-upload") if way == "upload" else None
    path = ""
    if way == "path":
        typed = st.text_input("Path", placeholder="path/to/findings.suite", **Fields("replay").persistent("path"))
        path = sources.typed_path(typed)

    def open_suite() -> Suite:
        if upload:
            return suite_from_bytes(upload.name, upload.getvalue())
        if not path:
            raise SettingsError("No suite is given. Upload one, or type its path. The Gallery exports them.")
        return read_suite(expand_home(Path(path)))

    return open_suite


def _freeze(run_id: str) -> Suite:
    suite = freeze(open_store(run_id, CampaignStore))
    if in_classroom() and len(suite.manifest.cases) > _CLASSROOM_CASES:
        raise SettingsError(f"In classroom mode a replay has at most {_CLASSROOM_CASES:,} cases. Choose a shorter run.")
    return suite


def _model_of(run_id: str) -> ReplaySettings:
    """The campaign's own model, of which the user will mostly change only the checkpoint."""
    try:
        store = open_store(run_id, CampaignStore)
        if store.in_memory:
            return ReplaySettings()
        keys = [key for key in ("model", *OF_MODEL) if ReplaySettings.takes(key)]
        return ReplaySettings.build({key: getattr(store.settings, key) for key in keys})
    except FuzzLensError:  # the replay will say what is wrong with the run
        return ReplaySettings()


def _replay(suite: Suite, settings: ReplaySettings) -> ReplayResults:
    place = st.empty()

    def on_progress(activity: str, share: float) -> None:
        place.progress(share, f"{activity}…")

    on_progress("Loading the model", 0)
    from fuzzlens.replays.job import replay_suite

    try:
        return replay_suite(suite, settings, on_progress=on_progress)
    finally:
        place.empty()
