"""Every campaign setting by point and click. Each section returns unvalidated values for `CampaignSettings`."""

from pathlib import Path
from typing import Any

import streamlit as st

from fuzzlens.errors import SettingsError
from fuzzlens.settings import CampaignSettings, bundled
from fuzzlens.settings.base import Component
from fuzzlens.settings.constraints import ConstraintSettings
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.files import anchor_paths
from fuzzlens.settings.strategies import StrategySettings
from pages.widgets import runs, sources
from pages.widgets.fields import Fields, help_of
from pages.widgets.mutator_form import mutator_form

Values = dict[str, Any]


def campaign_form(fields: Fields, base: CampaignSettings) -> Values:
    names = ["Model and data", "Mutators", "Search", "Coverage criteria", "Budget"]
    subject, mutators, search, criteria, budget = st.tabs(names, key="section", on_change="rerun")
    with subject:
        values = anchor_paths(_subject(fields, base), Path.cwd())
    with search:
        values |= _search(fields, base)
    with criteria:
        values |= _criteria(fields, base)
    with budget:
        values |= _budget(fields, base)
    with mutators:
        if StrategySettings.members[values["strategy"]["name"]].generates:
            st.info("This strategy draws its images from noise, so it uses no mutators, seeds or constraint.")
            values["mutators"] = []
        else:
            values["mutators"] = mutator_form(fields, base, values, visible=bool(mutators.open))
    return values


def _subject(fields: Fields, base: CampaignSettings) -> Values:
    model, data, referee = st.columns(3, border=True)
    values: Values = {}
    with model:
        values |= sources.model_and_weights(fields, base)
        values["layers"] = fields.setting(base, "layers", "Neurons")
    with data:
        values["data"] = sources.source(fields, base, "data", "Data", bundled.DATA, sources.DATA_EXAMPLE)
        values["seeds"] = fields.setting(base, "seeds", "Seeds")
        profiles = {"": "Automatic", **bundled.DATA}
        values["profile_data"] = (
            sources.source(fields, base, "profile_data", "Profile data", profiles, sources.DATA_EXAMPLE) or None
        )
    with referee:
        values["referee"] = sources.referee(fields, base)
        values["referee_confidence"] = fields.setting(base, "referee_confidence", "Confidence needed to confirm")
        st.caption("A misread image is a fault only if it still shows its label. The referee checks that it does.")
    return values


def _one_of(fields: Fields, family: type[Component], current: Component) -> Values:
    members = family.members
    name = st.radio(
        family.family.title(),
        members,
        list(members).index(current.name),
        lambda name: members[name].title,
        captions=[member.summary() for member in members.values()],
        help=help_of(CampaignSettings, family.family),
        **fields.kept(family.family),
    )
    with st.container(horizontal=True):
        return fields.parameters(current if name == current.name else members[name]())


def _search(fields: Fields, base: CampaignSettings) -> Values:
    left, right = st.columns(2, border=True)
    with left:
        strategy, generator = _one_of(fields, StrategySettings, base.strategy), None
        if StrategySettings.members[strategy["name"]].generates:
            known, example = {"": "Automatic", **runs.generators()}, "path/to/generator.safetensors"
            generator = sources.source(fields, base, "generator", "Generator", known, example) or None
            st.caption("Under Model and data, choose the model that it was made for, and fuzzgan neurons.")
    with right:
        constraint = _one_of(fields, ConstraintSettings, base.constraint)
    return {"strategy": strategy, "generator": generator, "constraint": constraint}


def _criteria(fields: Fields, base: CampaignSettings) -> Values:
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
        counted = fields.setting(base, "counted", "Inputs that count towards coverage")
    return {"guide": chosen.get(guide), "criteria": list(chosen.values()), "counted": counted}


def _ordinal(rows: list[CriterionSettings], row: int) -> str:
    """Tells apart two criteria of one kind, which a file may hold."""
    earlier = sum(other.name == rows[row].name for other in rows[:row])
    return f" ({earlier + 1})" if earlier else ""


def _budget(fields: Fields, base: CampaignSettings) -> Values:
    st.caption("The campaign ends at the first limit that it reaches. Leave a box empty for no limit.")
    labels = {"inputs": "Inputs", "passes": "Passes", "seconds": "Seconds", "coverage": "Target coverage (0 to 1)"}
    with st.container(horizontal=True):
        budget = {field: fields.under("budget").setting(base.budget, field, label) for field, label in labels.items()}
    labels = {"name": "Run name", "random_seed": "Random seed", "device": "Device", "batch_size": "Batch size"}
    with st.container(horizontal=True):
        return {"budget": budget, **{field: fields.setting(base, field, label) for field, label in labels.items()}}


def to_settings(values: Values) -> CampaignSettings:
    """Validate the form, first catching the gaps that only a form can leave."""
    sources.require_typed(values)
    if values["guide"] is None:
        raise SettingsError("No criterion is chosen. Tick at least one under Coverage criteria.")
    return CampaignSettings.build(values)
