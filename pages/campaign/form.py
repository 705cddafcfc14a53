"""Every campaign setting by point and click. Each section returns unvalidated values for `CampaignSettings`."""

from pathlib import Path
from typing import Any, TypeVar

import streamlit as st

from fuzzlens.errors import SettingsError
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.base import Component
from fuzzlens.settings.constraints import ConstraintSettings
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.files import anchor_paths
from fuzzlens.settings.strategies import StrategySettings
from pages.campaign.mutator_form import mutator_form
from pages.components import classroom, frame, runs, sources
from pages.components.fields import Fields, help_of

Values = dict[str, Any]
C = TypeVar("C", bound=Component)


def fill_form(settings: CampaignSettings, origin: str) -> None:
    generation = st.session_state.get("generation", 0) + 1
    st.session_state.update(base=settings, generation=generation, notice=f"The form below now holds {origin}.")


def campaign_form(fields: Fields, base: CampaignSettings) -> Values:
    names = ["Model and data", "Mutators", "Search", "Coverage criteria", "Budget"]
    subject, mutators, search, criteria, budget = st.tabs(names, key="section", on_change="rerun")
    choices, details = search.columns([45, 55], border=True)
    with choices:
        strategy = _pick(fields, StrategySettings, base.strategy)
    # The settings that follow the strategy start afresh, from its defaults, when another is picked.
    following = fields
    if type(strategy) is not type(base.strategy):
        changes = {key: value for key, value in base.defaults_for(type(strategy)).items() if key != "guide"}
        following, base = fields.under(f"as-{strategy.name}"), base.model_copy(update=changes)
    with subject:
        values = _subject(fields, following, base)
    with details:
        values |= _search(fields, following, base, strategy)
    with criteria:
        values |= _criteria(fields, following, base)
    with budget:
        values |= _budget(fields, following, base)
    values = anchor_paths(values, Path.cwd())
    with mutators:
        if strategy.mutates:
            return values | {"mutators": mutator_form(fields, base, values, visible=bool(mutators.open))}
        st.info(f"{strategy.title} makes its own images, so it uses no mutators. Its settings are under Search.")
    return values | {"mutators": base.mutators}


def _subject(fields: Fields, following: Fields, base: CampaignSettings) -> Values:
    model, data, referee = st.columns(3, border=True)
    values: Values = {}
    with model:
        values |= sources.model(fields, base)
        values["layers"] = following.setting(base, "layers", "Neurons")
        st.page_link(frame.page("library"), label="Add and check your own", icon=":material/add:")
    with data:
        values["data"] = sources.data(fields, base)
        values["seeds"] = fields.setting(base, "seeds", "Seeds")
        values["profile_data"] = sources.optional_data(fields, base, "profile_data", "Profile data")
    with referee:
        values["referee"] = sources.referee(fields, base)
        values["referee_confidence"] = fields.setting(base, "referee_confidence", "Confidence needed to confirm")
        st.caption("A misread image is a fault only if it still shows its label. The referee checks that it does.")
    return values | sources.details(fields, base)


def _pick(fields: Fields, family: type[C], current: C, *, captions: bool = True) -> C:
    """`current`, or the defaults of another member of its family."""
    members = family.members
    name = st.radio(
        family.family.title(),
        members,
        list(members).index(current.name),
        lambda name: members[name].title,
        captions=[member.summary() for member in members.values()] if captions else None,
        horizontal=not captions,
        help=help_of(CampaignSettings, family.family),
        **fields.kept(family.family),
    )
    return current if name == current.name else members[name]()


def _search(fields: Fields, following: Fields, base: CampaignSettings, strategy: StrategySettings) -> Values:
    st.subheader(strategy.title)
    with st.container(horizontal=True):
        values: Values = {"strategy": fields.parameters(strategy), "constraint": base.constraint}
    if strategy.needs_peers:
        values["peers"] = sources.models(fields, base, "peers", "Peers", "Automatic")
    if strategy.generates:
        known, example = {"": "Automatic", **runs.generators()}, "path/to/generator.safetensors"
        st.caption("It needs no seeds or constraint. Under Model and data, choose the model that it was made for.")
        return values | {"generator": sources.source(fields, base, "generator", "Generator", known, example) or None}
    constraint = _pick(following, ConstraintSettings, base.constraint, captions=False)
    st.caption(constraint.summary())
    with st.container(horizontal=True):
        return values | {"constraint": following.parameters(constraint)}


def _criteria(fields: Fields, following: Fields, base: CampaignSettings) -> Values:
    used = {criterion.name for criterion in base.tracked}
    rows = [*base.tracked, *(member() for name, member in CriterionSettings.members.items() if name not in used)]
    top, grid, chosen = st.container(horizontal=True), st.grid(3, border=True), {}
    for row, criterion in enumerate(rows):
        with grid.container(gap="xsmall"):
            on = st.checkbox(
                f"**{criterion.title}** `{criterion.name}`", row < len(base.tracked), **fields.kept(f"use{row}")
            )
            st.caption(criterion.summary())
            if on:
                with st.container(horizontal=True):
                    chosen[row] = fields.under(f"criterion{row}").parameters(criterion)
    with top:
        hint = help_of(CampaignSettings, "guide")
        names = {row: f"{rows[row].title}{_ordinal(rows, row)}" for row in chosen}
        guide = st.selectbox("Guide", names, format_func=names.__getitem__, help=hint, **fields.kept("guide"))
        counted = following.setting(base, "counted", "Inputs that count towards coverage")
    return {"guide": chosen.get(guide), "criteria": list(chosen.values()), "counted": counted}


def _ordinal(rows: list[CriterionSettings], row: int) -> str:
    """Tells apart two criteria of one kind, which a file may hold."""
    earlier = sum(other.name == rows[row].name for other in rows[:row])
    return f" ({earlier + 1})" if earlier else ""


def _budget(fields: Fields, following: Fields, base: CampaignSettings) -> Values:
    st.caption("The campaign ends at the first limit that it reaches. Leave a box empty for no limit.")
    labels = {"inputs": "Inputs", "passes": "Passes", "seconds": "Seconds", "coverage": "Target coverage (0 to 1)"}
    with st.container(horizontal=True):
        budget = {field: fields.under("budget").setting(base.budget, field, label) for field, label in labels.items()}
    labels = {"name": "Run name", "random_seed": "Random seed", "device": "Device", "precision": "Precision"}
    with st.container(horizontal=True):
        values = {field: fields.setting(base, field, label) for field, label in labels.items()}
        return {"budget": budget, **values, "batch_size": following.setting(base, "batch_size", "Batch size")}


def to_settings(values: Values) -> CampaignSettings:
    """Validate the form, first catching the gaps that only a form can leave."""
    sources.require_typed(values)
    if values["guide"] is None:
        raise SettingsError("No criterion is chosen. Tick at least one under Coverage criteria.")
    return classroom.admit(CampaignSettings.build(values))
