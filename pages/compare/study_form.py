"""Setting up a study."""

from pathlib import Path
from typing import Any

import streamlit as st

from fuzzlens.errors import FuzzLensError
from fuzzlens.presentation.command import to_command
from fuzzlens.presentation.summary import plural
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.files import anchor_paths
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.strategies import StrategySettings
from fuzzlens.settings.study import StudySettings
from pages.components import classroom, runs, sources
from pages.components.fields import Fields, help_of
from pages.components.frame import as_text

_SEARCH = {"seeds": "Seeds", "layers": "Neurons", "counted": "Counted inputs", "batch_size": "Batch size"}
_RUN = {
    "name": "Name",
    "random_seed": "Random seed",
    "device": "Device",
    "workers": "Workers",
    "scheduler": "Dask scheduler",
}


@st.dialog("New study", width="large")
def study_form() -> None:
    fields, base = Fields("study"), StudySettings()
    values = _grid(fields, base)
    with st.expander("Data, referee and where it runs", type="compact"):
        values |= _advanced(fields, base)
    try:
        sources.require_typed(values)
        settings = classroom.admit(StudySettings.build(anchor_paths(values, Path.cwd())))
        st.markdown(_in_words(settings))
        st.code(to_command(settings), "shell", wrap_lines=True)
        if st.button("Start study", type="primary", icon=":material/play_arrow:"):
            runs.start_checked(settings)
    except FuzzLensError as error:
        st.error(as_text(str(error)), icon=":material/error:")


def _in_words(settings: StudySettings) -> str:
    guided, baselines = len(settings.guided) * len(settings.criteria), plural(len(settings.baselines), "baseline")
    return (
        f"**{plural(len(settings.cells), 'cell')}:** {plural(guided, 'guided campaign')} "
        f"and {baselines}, on {plural(len(settings.models), 'model')}, {plural(settings.repeats, 'time')} each."
    )


def _spellings(fields: Fields, base: StudySettings, field: str, members: list[Any]) -> list[str]:
    chosen = [each.spelling for each in getattr(base, field)]
    options = list(dict.fromkeys([*chosen, *(each.spelling for each in members)]))
    hint = f"{help_of(StudySettings, field)} Type one with other parameters as on the command line."
    return st.multiselect(field.title(), options, chosen, help=hint, accept_new_options=True, **fields.kept(field))


def _grid(fields: Fields, base: StudySettings) -> dict[str, Any]:
    strategies = [each() for each in StrategySettings.members.values() if each().guided and not each.generates]
    left, right = st.columns(2)
    with left:
        values: dict[str, Any] = {"strategies": _spellings(fields, base, "strategies", strategies)}
        values["models"] = sources.models(fields, base, "models", "Models", "Choose at least one")
    with right:
        values["criteria"] = _spellings(
            fields, base, "criteria", [each() for each in CriterionSettings.members.values()]
        )
        with st.container(horizontal=True):
            values["repeats"] = fields.setting(base, "repeats", "Repeats")
            values["passes"] = fields.setting(base, "passes", "Passes for each campaign")
    return values


def _advanced(fields: Fields, base: StudySettings) -> dict[str, Any]:
    values: dict[str, Any] = {}
    data, profile, referee, peers = st.columns(4)
    with data:
        values["data"] = sources.data(fields, base)
    with profile:
        values["profile_data"] = sources.optional_data(fields, base, "profile_data", "Profile data")
    with referee:
        values["referee"] = sources.referee(fields, base)
    with peers:
        values["peers"] = sources.models(fields, base, "peers", "Peers", "Automatic")
    values["mutators"] = _spellings(fields, base, "mutators", [each() for each in MutatorSettings.members.values()])
    for labels in (_SEARCH, _RUN):
        with st.container(horizontal=True):
            values |= {field: fields.setting(base, field, label) for field, label in labels.items()}
    return values | sources.details(fields, base) | {"scheduler": values["scheduler"] or None}
