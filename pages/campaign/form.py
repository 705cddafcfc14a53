"""Every campaign setting by point and click. Each section returns unvalidated values for `CampaignSettings`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import streamlit as st

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.settings import bundled, files
from fuzzlens.settings.components import Component
from fuzzlens.settings.constraints import ConstraintSettings
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.model_options import OF_MODEL
from fuzzlens.settings.referee import LEARN
from fuzzlens.settings.strategies import StrategySettings
from pages.campaign import presets
from pages.campaign.mutator_form import mutator_form
from pages.components import drafts, navigation, source_options, sources, starting
from pages.components.fields import Fields, help_of
from pages.components.messages import as_text
from pages.components.run_choice import generator_labels
from pages.components.titles import LEARNING, TITLES

Values = dict[str, Any]
C = TypeVar("C", bound=Component)
_SECTIONS = ("Model and data", "Mutators", "Search", "Coverage criteria", "Budget")


@dataclass(frozen=True)
class _Form:
    """What the sections draw with.

    Attributes:
        base: the settings that the widgets start from.
        fields: for widgets that keep their values when another strategy is picked.
        strategy_fields: for widgets that then start afresh, from that strategy's defaults.
    """

    base: CampaignSettings
    fields: Fields
    strategy_fields: Fields

    def with_strategy(self, strategy: StrategySettings) -> "_Form":
        if type(strategy) is type(self.base.strategy):
            return self
        changes = self.base.defaults_for(type(strategy))
        for chosen_by_user in ("guide", "mutators"):
            changes.pop(chosen_by_user, None)
        return _Form(self.base.model_copy(update=changes), self.fields, self.fields.under(f"as-{strategy.name}"))


def campaign_form() -> Values:
    form = _as_last_filled()
    model_tab, mutators_tab, search_tab, criteria_tab, budget_tab = st.tabs(_SECTIONS, key="section", on_change="rerun")
    strategy_column, parameters_column = search_tab.columns([45, 55], border=True)
    with strategy_column:
        strategy = _choose_member(form.fields, StrategySettings, form.base.strategy, captions=True)
    form = form.with_strategy(strategy)
    with model_tab:
        values = _model_and_data(form)
    with parameters_column:
        values |= _search(form, strategy)
    with criteria_tab:
        values |= _criteria(form)
    with budget_tab:
        values |= _budget(form)
    values = files.anchor_paths(values, Path.cwd())
    with mutators_tab:
        if strategy.mutates:
            values["mutators"] = mutator_form(form.fields, form.base, values, visible=bool(mutators_tab.open))
        else:
            values["mutators"] = form.base.mutators
            st.info(f"{strategy.title} makes its own images, so it uses no mutators. Its settings are under Search.")
    return values


def _as_last_filled() -> _Form:
    """The form as `starting.fill_campaign_form` left it, or else with the first preset."""
    if notice := st.session_state.pop("form-notice", None):
        st.toast(as_text(notice), icon=":material/edit:")
    filled_with, number = starting.campaign_form_filling()
    base = filled_with or presets.for_editing(presets.all_presets()[0])
    fields = Fields(f"form{number}")
    return _Form(base, fields, strategy_fields=fields)


def _model_and_data(form: _Form) -> Values:
    model_column, data_column, referee_column = st.columns(3, border=True)
    values: Values = {}
    with model_column:
        values["model"] = sources.model(form.fields, form.base)
        values["layers"] = form.strategy_fields.setting(form.base, "layers", "Neurons")
        st.page_link(navigation.page("library"), label="Add and check your own", icon=":material/add:")
    with data_column:
        values["data"] = sources.data(form.fields, form.base, values["model"])
        _let_others_follow(form, values["model"], values["data"])
        values["seeds"] = form.fields.setting(form.base, "seeds", "Seeds")
        values["profile_data"] = sources.optional_data(form.fields, form.base, "profile_data", "Profile data")
    with referee_column:
        values["referee"] = sources.referee(form.fields, form.base)
        label = "Confidence needed to confirm"
        values["referee_confidence"] = form.fields.setting(form.base, "referee_confidence", label)
        values |= _referees_images(form, values["referee"])
        st.caption("A misread image is a fault only if it still shows its label. The referee checks that it does.")
    return values | source_options.details(form.fields, form.base)


def _let_others_follow(form: _Form, model: str, data: str) -> None:
    """When the model or the data changes, what suited only the last ones goes back to its default."""
    key = form.fields.key("last-pair")
    last_model, last_data = st.session_state.get(key, (model, data))
    st.session_state[key] = (model, data)
    defaults: Values = {}
    if model != last_model:  # a checkpoint or a size that the user has typed may be meant for the new one
        loaded = {field: getattr(form.base, field) for field in OF_MODEL if field in TITLES}
        defaults |= {field: "" for field, value in loaded.items() if value and _entered(form, field) == value}
    family = bundled.family_of(model, data)
    if family != bundled.family_of(last_model, last_data):
        for field, default in (("referee", "auto"), ("profile_data", ""), ("generator", "")):
            if _family_of(_entered(form, field)) not in (None, family):
                defaults[field] = default
        peers = _entered(form, "peers")
        if peers:
            defaults["peers"] = [peer for peer in peers if _family_of(peer) in (None, family)]
    for field, value in defaults.items():
        drafts.put(form.fields.key(field), value)


def _entered(form: _Form, field: str) -> Any:
    return st.session_state.get(form.fields.key(field), getattr(form.base, field))


def _family_of(source: str | None) -> str | None:
    """The data set of a bundled model, generator or set of images."""
    return bundled.family_of(bundled.GENERATORS.get(source or "", source or ""), source or "")


def _referees_images(form: _Form, referee: str) -> Values:
    """What a learnt referee needs. Another shows these fields only if the form was filled with them."""
    base = form.base
    titles = LEARNING
    was_filled = referee == base.referee and (base.referee_data or base.referee_images)
    if referee != LEARN and not was_filled:
        return {}
    values: Values = {"referee_data": sources.optional_data(form.fields, base, "referee_data", titles["referee_data"])}
    fields = ["referee_backbone", "referee_images"] if referee == LEARN else ["referee_images"]
    return values | form.fields.row(base, {field: titles[field] for field in fields})


def _choose_member(fields: Fields, family: type[C], current: C, *, captions: bool) -> C:
    """Radio buttons for a family of components. The result is `current`, or another member with its defaults."""
    members = family.members
    name = st.radio(
        family.family.title(),
        members,
        index=list(members).index(current.name),
        format_func=lambda name: members[name].title,
        captions=[member.summary() for member in members.values()] if captions else None,
        horizontal=not captions,
        help=help_of(CampaignSettings, family.family),
        **fields.persistent(family.family),
    )
    return current if name == current.name else members[name]()


def _search(form: _Form, strategy: StrategySettings) -> Values:
    st.subheader(strategy.title)
    with st.container(horizontal=True):
        values: Values = {"strategy": form.fields.parameters(strategy)}
    if strategy.needs_peers:
        values["peers"] = sources.models(form.fields, form.base, "peers", "Peers", placeholder="Automatic")
    if strategy.generates:
        values["generator"] = _generator(form)
        values["constraint"] = form.base.constraint
    else:
        values["constraint"] = _constraint(form)
        values["distinct"] = form.strategy_fields.setting(form.base, "distinct", "Keep a finding for each")
    return values


def _generator(form: _Form) -> str | None:
    st.caption("It needs no seeds or constraint. With refinement, a generator serves any model of its data.")
    known = {"": "The bundled one for this model's data", **generator_labels()}
    example = "path/to/generator.safetensors"
    return sources.source(form.fields, form.base, "generator", "Generator", known, example) or None


def _constraint(form: _Form) -> Values:
    constraint = _choose_member(form.strategy_fields, ConstraintSettings, form.base.constraint, captions=False)
    st.caption(constraint.summary())
    with st.container(horizontal=True):
        return form.strategy_fields.parameters(constraint)


def _criteria(form: _Form) -> Values:
    """A card for each criterion that is tracked, and one for each other kind. They are known by their index."""
    tracked = form.base.tracked
    tracked_names = {criterion.name for criterion in tracked}
    others = [member() for name, member in CriterionSettings.members.items() if name not in tracked_names]
    offered = [*tracked, *others]
    above_cards = st.container(horizontal=True)
    cards = st.grid(3, border=True)
    chosen = {}
    for index, criterion in enumerate(offered):
        with cards.container(gap="xsmall"):
            label = f"**{criterion.title}** `{criterion.name}`"
            is_on = st.checkbox(label, index < len(tracked), **form.fields.persistent(f"use{index}"))
            st.caption(criterion.summary())
            if is_on:
                with st.container(horizontal=True):
                    chosen[index] = form.fields.under(f"criterion{index}").parameters(criterion)
    with above_cards:
        titles = {index: _numbered_title(offered, index) for index in chosen}
        hint = help_of(CampaignSettings, "guide")
        guide = st.selectbox(
            "Guide", titles, format_func=titles.__getitem__, help=hint, **form.fields.persistent("guide")
        )
        counted = form.strategy_fields.setting(form.base, "counted", "Inputs that count towards coverage")
    return {"guide": chosen.get(guide), "criteria": list(chosen.values()), "counted": counted}


def _numbered_title(criteria: list[CriterionSettings], index: int) -> str:
    """A criterion's title, with a number if an earlier one is of the same kind, as a loaded file may have it."""
    criterion = criteria[index]
    earlier = [other for other in criteria[:index] if other.name == criterion.name]
    return f"{criterion.title} ({len(earlier) + 1})" if earlier else criterion.title


def _budget(form: _Form) -> Values:
    st.caption("The campaign ends at the first limit that it reaches. Leave a box empty for no limit.")
    limits = {"inputs": "Inputs", "passes": "Passes", "seconds": "Seconds", "coverage": "Target coverage (0 to 1)"}
    values: Values = {"budget": form.fields.under("budget").row(form.base.budget, limits)}
    labels = {"name": "Run name", "random_seed": "Random seed", "device": "Device", "precision": "Precision"}
    with st.container(horizontal=True):
        for field, label in labels.items():
            values[field] = form.fields.setting(form.base, field, label)
        values["batch_size"] = form.strategy_fields.setting(form.base, "batch_size", "Batch size")
    return values
