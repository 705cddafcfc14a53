"""Every campaign setting by point and click. Each section returns unvalidated values for `CampaignSettings`."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.settings import bundled, files
from fuzzlens.settings.constraints import ConstraintSettings
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.model_options import OF_MODEL
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.referee import LEARN
from fuzzlens.settings.strategies import StrategySettings
from pages.campaign import presets
from pages.campaign.mutator_form import choose_mutators, mutator_rows
from pages.components import drafts, navigation, source_options, sources, starting
from pages.components.address import Address
from pages.components.fields import Fields, help_of
from pages.components.messages import as_text
from pages.components.run_choice import generator_labels
from pages.components.titles import LEARNING, TITLES

Values = dict[str, Any]
_SECTIONS = {
    "model": "Model and data",
    "search": "Search settings",
    "criteria": "Coverage settings",
    "mutators": "Mutator settings",
    "budget": "Budget",
}
_CRITERION_NAMES = {
    "tknc": "Top-k",
    "tknp": "Top-k patterns",
    "tway_dense": "t-way dense",
    "tway_sparse": "t-way sparse",
    "novelty": "Novelty",
}


class HomeAddress(Address):
    """The `family` of the presets, and the form's open `section`. What the form holds is a draft."""

    family: str = "mnist"
    section: Literal["model", "search", "criteria", "mutators", "budget"] = "model"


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


def campaign_form(address: HomeAddress) -> Values:
    form = _as_last_filled()
    given = form.base.mutators if form.base.mutators != _usual_mutators(form.base.strategy.name) else ()
    strategy = _choose_strategy(form)
    form = form.with_strategy(strategy)
    criteria = _choose_criteria(form)
    usual = _usual_mutators(strategy.name) if form.base.mutators else ()
    values: Values = {}
    if strategy.mutates:
        chosen = choose_mutators(form.fields, given, usual)
    elif strategy.generates:
        values["generator"] = _generator(form)
    model_tab, search_tab, criteria_tab, mutators_tab, budget_tab = address.all_tabs("section", _SECTIONS)
    with model_tab:
        values |= _model_and_data(form)
    with search_tab:
        values |= _search(form, strategy)
    with criteria_tab:
        values |= _criteria(form, criteria)
    with budget_tab:
        values |= _budget(form)
    values = files.anchor_paths(values, Path.cwd())
    with mutators_tab:
        if strategy.mutates:
            fields = form.fields if given else form.strategy_fields
            previewed = values if address.section == "mutators" else None  # the previews need torch
            names = chosen or [mutator.name for mutator in usual]
            values["mutators"] = mutator_rows(fields, names, given or usual, previewed)
        else:
            values["mutators"] = given or usual
            st.info(f"{strategy.title} makes its own images, so it uses no mutators.")
    return values


@cache
def _usual_mutators(strategy: str) -> tuple[MutatorSettings, ...]:
    return CampaignSettings.build({"strategy": strategy}).mutators


def _labelled(label: str, hint: str) -> DeltaGenerator:
    """The place for a row of pills, beside its label."""
    label_column, pills_column = st.columns([1, 13], gap="xsmall", vertical_alignment="center")
    label_column.markdown(f"**{label}**", help=hint)
    return pills_column


def _choose_strategy(form: _Form) -> StrategySettings:
    members = StrategySettings.members
    titles = {name: member.title + " generator" * member.generates for name, member in members.items()}
    hint = "\n\n".join(f"**{member.title}.** {member.summary()}" for member in members.values())
    current = form.base.strategy
    name = _labelled("Search", hint).pills(
        "Search",
        titles,
        default=current.name,
        required=True,
        wrap=True,
        format_func=titles.__getitem__,
        label_visibility="collapsed",
        **form.fields.persistent("strategy"),
    )
    return current if name == current.name else members[name]()


def _choose_criteria(form: _Form) -> dict[str, CriterionSettings]:
    """A pill for each criterion that is tracked, and one for each other kind. The result is by their titles."""
    tracked = form.base.tracked
    others = [member() for name, member in CriterionSettings.members.items() if name not in {c.name for c in tracked}]
    offered: dict[str, CriterionSettings] = {}
    for criterion in (*tracked, *others):
        title = _CRITERION_NAMES.get(criterion.name, criterion.name.upper())
        offered[criterion.spelling if title in offered else title] = criterion  # a loaded file may have two of a kind
    hint = "\n\n".join(f"**{title}.** {criterion.summary()}" for title, criterion in offered.items())
    chosen = _labelled("Coverage", hint).pills(
        "Coverage criteria",
        offered,
        selection_mode="multi",
        wrap=True,
        default=list(offered)[: len(tracked)],
        label_visibility="collapsed",
        **form.fields.persistent("criteria"),
    )
    return {title: criterion for title, criterion in offered.items() if title in chosen}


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
        navigation.link("models", "Add and check your own", ":material/add:", view="check")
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


def _search(form: _Form, strategy: StrategySettings) -> Values:
    st.caption(strategy.summary())
    with st.container(horizontal=True):
        values: Values = {"strategy": form.fields.parameters(strategy)}
    if strategy.needs_peers:
        values["peers"] = sources.models(form.fields, form.base, "peers", "Peers", placeholder="Automatic")
    if strategy.generates:
        return values | {"constraint": form.base.constraint}
    values["constraint"] = _constraint(form)
    return values | {"distinct": form.strategy_fields.setting(form.base, "distinct", "Keep a finding for each")}


def _generator(form: _Form) -> str | None:
    known = {"": "The bundled one for this model's data", **generator_labels()}
    example = "path/to/generator.safetensors"
    return sources.source(form.fields, form.base, "generator", "Generator", known, example) or None


def _constraint(form: _Form) -> Values:
    members = ConstraintSettings.members
    current = form.base.constraint
    name = st.radio(
        "Constraint",
        members,
        index=list(members).index(current.name),
        format_func=lambda name: members[name].title,
        horizontal=True,
        help=help_of(CampaignSettings, "constraint"),
        **form.strategy_fields.persistent("constraint"),
    )
    constraint = current if name == current.name else members[name]()
    st.caption(constraint.summary())
    with st.container(horizontal=True):
        return form.strategy_fields.parameters(constraint)


def _criteria(form: _Form, chosen: dict[str, CriterionSettings]) -> Values:
    if chosen and form.fields.entered("guide", next(iter(chosen))) not in chosen:
        drafts.put(form.fields.key("guide"), next(iter(chosen)))
    with st.container(horizontal=True):
        hint = help_of(CampaignSettings, "guide")
        guide = st.selectbox("Guide", chosen, help=hint, **form.fields.persistent("guide")) if chosen else ""
        counted = form.strategy_fields.setting(form.base, "counted", "Inputs that count towards coverage")
    cards = st.grid(3, border=True)
    tables = {}
    for title, criterion in chosen.items():
        with cards.container(gap="xsmall"):
            st.markdown(f"**{criterion.title}**", help=criterion.summary())
            with st.container(horizontal=True):
                tables[title] = form.fields.under(title).parameters(criterion)
    return {"guide": tables.get(guide), "criteria": list(tables.values()), "counted": counted}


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
