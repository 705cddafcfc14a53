"""Choosing mutators from pictures, family by family, and a row for each chosen one with its sliders and previews."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import streamlit as st

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.paths import ASSETS
from fuzzlens.pictures import data_url
from fuzzlens.settings.mutators import MUTATOR_GROUPS, FunctionSettings, MutatorSettings
from pages.campaign import previews
from pages.components import sources
from pages.components.fields import Fields
from pages.components.messages import as_text, explained

# The families that share a line of the form.
_LINES = (("Noise", "Blur"), ("Weather", "Light and colour"), ("Digital", "Movement"), ("Attacks",), ("Other",))
_CARD_WIDTH = 100
_BOUNDS = {
    "pixel": "Bounded by the constraint.",
    "geometric": "A warp: a chain of mutations takes at most one.",
    "condition": "A condition: bounded by its severity, and a chain takes at most one.",
    "gradient": "An attack: it needs gradients, and is bounded by the constraint.",
    "query": "An attack that needs only the model's answers, and is bounded by the constraint.",
}


def mutator_form(fields: Fields, base: CampaignSettings, values: Mapping[str, Any], *, visible: bool) -> list[Any]:
    """The chosen mutators' tables. `values` are the rest of the form's.

    Pictures and previews wait until this part of the form is `visible`, and the previews need torch.
    """
    given = {mutator.name: mutator for mutator in base.mutators}
    names = []
    for groups in _LINES:
        with st.container(horizontal=True):
            for group in groups:
                names += _family(fields, group, given, with_pictures=visible)
    own = _own_mutators(fields, given)
    st.caption(
        "Each input is an image with one of the chosen mutators applied. A parameter is one value, or is drawn for "
        "each image from a range or a list."
    )
    with st.container():
        previewing = visible and previews.are_possible(values)
    # The order of the mutators feeds the random draws, so a loaded file keeps its own.
    order = [name for name in dict.fromkeys([*given, *MutatorSettings.members]) if name in names]
    chosen = []
    for name in order:
        mutator = given.get(name) or MutatorSettings.members[name]()
        chosen.append(_row(fields, mutator, values if previewing else None))
    return chosen + [_row(fields, mutator, values if previewing else None) for mutator in own]


def _own_mutators(fields: Fields, given: Mapping[str, MutatorSettings]) -> list[MutatorSettings]:
    """A box with the library's mutators. The result is those that are ticked, and only their files are run."""
    has_card = [mutator.plugin for mutator in given.values()]
    titles = {source: title for source, title in sources.own_mutators().items() if source not in has_card}
    if not titles:
        return []
    ticked = []
    with st.container(border=True, horizontal=True, width="content", vertical_alignment="center"):
        st.markdown("**Your own**", width="content")
        for source, title in titles.items():
            if st.checkbox(as_text(title), **fields.persistent(f"use.{source}")):
                with explained():
                    ticked.append(MutatorSettings.parse(source))
    return ticked


def _family(fields: Fields, group: str, given: Mapping[str, Any], *, with_pictures: bool) -> list[str]:
    """A box with a card for each mutator of a group. The result is the names of those that are ticked."""
    members = [member for member in MutatorSettings.members.values() if _group_of(member) == group]
    # This process may have loaded a function for some other run.
    members = [member for member in members if member.name in given or not issubclass(member, FunctionSettings)]
    if not members:
        return []
    ticked = []
    with st.container(border=True, width="content", gap="xsmall"):
        st.markdown(f"**{group}**")
        with st.container(horizontal=True, gap="xsmall", width="content"):
            for member in members:
                with st.container(width=_CARD_WIDTH, gap=None, key=f"mutator-card-{member.name}"):
                    if with_pictures and (picture := _picture(member.name)):
                        st.image(picture, width="stretch", alt=member.summary())
                    if st.checkbox(member.title, member.name in given, **fields.persistent(f"use.{member.name}")):
                        ticked.append(member.name)
    return ticked


def _group_of(member: type[MutatorSettings]) -> str:
    return member.group if member.group in MUTATOR_GROUPS else "Other"


@cache
def _picture(name: str) -> str | None:
    """A photograph under this mutator. A user's own mutator has none."""
    path = ASSETS / "mutators" / f"{name}.png"
    return data_url(path.read_bytes()) if path.is_file() else None


def _row(fields: Fields, mutator: MutatorSettings, values_to_preview: Mapping[str, Any] | None) -> dict[str, Any]:
    text_column, sliders_column, preview_column = st.container(border=True).columns([24, 42, 34], gap="medium")
    with text_column.container(gap="xsmall"):
        st.markdown(f"**{as_text(mutator.title)}**")
        st.caption(f"{as_text(mutator.summary())} {_BOUNDS[mutator.kind]}")
    with sliders_column.container(gap="xsmall"):
        table = fields.parameters(mutator)
    if values_to_preview:
        with preview_column:
            previews.strip(values_to_preview, table)
    return table
