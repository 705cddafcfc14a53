"""A row for each mutator: its switch, its sliders, and what they do to real seeds."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.mutators import MutatorSettings
from pages.campaign import previews
from pages.components.fields import Fields

_BADGE_COLOURS = {"pixel": "blue", "geometric": "green", "condition": "orange", "gradient": "violet"}


def mutator_form(fields: Fields, base: CampaignSettings, values: Mapping[str, Any], *, visible: bool) -> list[Any]:
    """The chosen mutators' tables. `values` are the rest of the form's.

    Previews need torch, so they wait until this part of the form is `visible`.
    """
    st.caption(
        "Each input is an image with one of these applied. A parameter is one value, or is drawn for each image from "
        "a range or a list. A chain of mutations takes at most one geometric step."
    )
    with st.container():
        previewing = visible and previews.are_possible(values)
    given = {mutator.name: mutator for mutator in base.mutators}
    chosen = {}
    for name, member in MutatorSettings.members.items():
        switch_column, sliders_column, preview_column = st.container(border=True).columns([24, 42, 34], gap="medium")
        label = f"**{member.title}** :{_BADGE_COLOURS[member.kind]}-badge[{member.kind}]"
        if not switch_column.toggle(label, name in given, **fields.persistent(f"use.{name}")):
            sliders_column.caption(member.summary())
            continue
        switch_column.caption(member.summary())
        with sliders_column.container(gap="xsmall"):
            chosen[name] = fields.parameters(given.get(name) or member())
        if previewing:
            with preview_column:
                previews.strip(values, chosen[name])
    # The order of the mutators feeds the random draws, so a loaded file keeps its own.
    order = dict.fromkeys([*given, *chosen])
    return [chosen[name] for name in order if name in chosen]
