"""Setting up a study."""

from collections.abc import Iterable
from typing import Any

import streamlit as st

from fuzzlens.settings.components import Component
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.mutators import FunctionSettings, MutatorSettings
from fuzzlens.settings.strategies import StrategySettings, SurveySettings
from fuzzlens.study.settings import StudySettings
from fuzzlens.study.verdicts import design_warnings
from fuzzlens.text import plural
from pages.components import classroom, layout, source_options, sources, starting
from pages.components.fields import Fields, help_of
from pages.components.messages import explained, notes

_SEARCH = {"seeds": "Seeds", "layers": "Neurons", "counted": "Counted inputs", "batch_size": "Batch size"}
_RUN = {
    "name": "Name",
    "random_seed": "Random seed",
    "device": "Device",
    "workers": "Workers",
    "scheduler": "Dask scheduler",
}


def study_form() -> None:
    fields = Fields("study")
    base = classroom.admit(StudySettings())
    values = _grid(fields, base)
    with st.expander("Data, referee and where it runs", type="compact"):
        values |= _advanced(fields, base, values["models"], values["strategies"])
    with explained():
        settings = starting.settings_from_form(StudySettings, values)
        st.markdown(_in_words(settings))
        notes(design_warnings(settings))
        st.code(settings.command(), "shell", wrap_lines=True)
        if layout.start_button("Start study"):
            starting.check_and_start(settings)


def _in_words(settings: StudySettings) -> str:
    cells = plural(len(settings.cells), "cell")
    guided = plural(len(settings.guided) * len(settings.criteria), "guided campaign")
    baselines = plural(len(settings.baselines), "baseline")
    models = plural(len(settings.models), "model")
    return f"**{cells}:** {guided} and {baselines}, on {models}, {plural(settings.repeats, 'time')} each."


def _grid(fields: Fields, base: StudySettings) -> dict[str, Any]:
    strategies = [strategy for strategy in _defaults(StrategySettings) if strategy.guided and not strategy.generates]
    values: dict[str, Any] = {}
    left, right = st.columns(2)
    with left:
        values["strategies"] = _components(fields, base, "strategies", strategies)
        values["models"] = sources.models(fields, base, "models", "Models", placeholder="Choose at least one")
    with right:
        values["criteria"] = _components(fields, base, "criteria", _defaults(CriterionSettings))
        values |= fields.row(base, {"repeats": "Repeats", "passes": "Passes for each campaign"})
    return values


def _advanced(fields: Fields, base: StudySettings, models: list[str], strategies: list[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    data_column, profile_column, referee_column, peers_column = st.columns(4)
    with data_column:
        values["data"] = sources.data(fields, base, models[0] if models else "")
    with profile_column:
        values["profile_data"] = sources.optional_data(fields, base, "profile_data", "Profile data")
    with referee_column:
        values["referee"] = sources.referee(fields, base)
    with peers_column:
        values["peers"] = sources.models(fields, base, "peers", "Peers", placeholder="Automatic")
    values |= _mutators_and_distinct(fields, base, strategies)
    values |= fields.row(base, _SEARCH)
    values |= fields.row(base, _RUN)
    values["scheduler"] = values["scheduler"] or None
    return values | source_options.details(fields, base)


def _mutators_and_distinct(fields: Fields, base: StudySettings, strategies: list[str]) -> dict[str, Any]:
    """A study with a survey has other defaults for these two, so it has widgets of its own."""
    if any(spelling.partition(":")[0] == SurveySettings.name for spelling in strategies):
        fields = fields.under(SurveySettings.name)
        base = StudySettings(strategies=(SurveySettings(),))
    return {
        "mutators": _components(fields, base, "mutators", _defaults(MutatorSettings)),
        "distinct": fields.setting(base, "distinct", "Keep a finding for each"),
    }


def _defaults(family: type[Component]) -> list[Any]:
    """Every member of a family, with its default parameters."""
    return [member() for member in family.members.values() if not issubclass(member, FunctionSettings)]


def _components(fields: Fields, base: StudySettings, field: str, offered: Iterable[Component]) -> list[str]:
    """The spellings of any number of components, chosen from `offered` or typed."""
    given = [component.spelling for component in getattr(base, field)]
    own = sources.own_mutators() if field == "mutators" else {}
    options = dict.fromkeys([*given, *own, *(component.spelling for component in offered)])
    hint = f"{help_of(StudySettings, field)} Type one with other parameters as on the command line."
    return st.multiselect(
        field.title(),
        options,
        given,
        format_func=lambda spelling: own.get(spelling, spelling),
        help=hint,
        accept_new_options=True,
        **fields.persistent(field),
    )
