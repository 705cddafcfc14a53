"""Choosing mutators, and a row for each chosen one with its sliders and previews."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import streamlit as st

from fuzzlens.errors import FuzzLensError
from fuzzlens.paths import ASSETS
from fuzzlens.settings.mutators import MUTATOR_GROUPS, FunctionSettings, MutatorSettings
from pages.campaign import previews
from pages.components import drafts, sources
from pages.components.fields import Fields
from pages.components.messages import as_text

_BOUNDS = {
    "pixel": "Bounded by the constraint.",
    "geometric": "A warp: a chain of mutations takes at most one.",
    "condition": "A condition: bounded by its severity, and a chain takes at most one.",
    "gradient": "An attack: it needs gradients, and is bounded by the constraint.",
    "query": "An attack that needs only the model's answers, and is bounded by the constraint.",
}


def choose_mutators(fields: Fields, given: Sequence[MutatorSettings], usual: Sequence[MutatorSettings]) -> list[str]:
    """A pill for each mutator, on which `given` are at first. With none on, the campaign takes the `usual` ones.

    The result is their names, and for one from the library its `file.py:function`.
    """
    names = [mutator.name for mutator in given]
    # This process may have loaded a function for some other run.
    members = [
        member
        for member in MutatorSettings.members.values()
        if member.name in names or not issubclass(member, FunctionSettings)
    ]
    groups = [*MUTATOR_GROUPS, *(member.group for member in members)]
    members.sort(key=lambda member: groups.index(member.group))
    titles = {member.name: _picture(member.name) + as_text(member.title) for member in members}
    plugins = [mutator.plugin for mutator in given]
    titles |= {source: as_text(title) for source, title in sources.own_mutators().items() if source not in plugins}
    titles = fields.with_entered("mutators", titles)
    label_column, pills_column = st.columns([1, 13], gap="xsmall")
    chosen = pills_column.pills(
        "Mutators",
        titles,
        selection_mode="multi",
        default=names,
        wrap=True,
        format_func=titles.__getitem__,
        label_visibility="collapsed",
        **fields.persistent("mutators"),
    )
    with label_column.container(gap=None):
        st.markdown("**Mutators**")
        if chosen:
            st.button("Clear", type="tertiary", on_click=drafts.put, args=(fields.key("mutators"), []))
        else:
            st.caption(f"The usual {len(usual)}, or pick your own")
    return chosen


@cache
def _picture(name: str) -> str:
    """Markdown for a photograph under this mutator. A user's own mutator has none."""
    return f"![](fuzzlens/mutators/{name}.png) " if (ASSETS / "mutators" / f"{name}.png").is_file() else ""


def mutator_rows(
    fields: Fields, chosen: Sequence[str], given: Sequence[MutatorSettings], values: Mapping[str, Any] | None
) -> list[Any]:
    """The tables of the `chosen` mutators, which start from those `given`. With the form's `values`, previews too."""
    by_name = {mutator.name: mutator for mutator in given}
    with st.container():
        previewed = values if values and previews.are_possible(values) else None
    # The order of the mutators feeds the random draws, so a loaded file keeps its own.
    order = [name for name in dict.fromkeys([*by_name, *MutatorSettings.members, *chosen]) if name in chosen]
    tables: list[Any] = []
    for name in order:
        try:
            mutator = by_name.get(name) or MutatorSettings.parse(name)
        except FuzzLensError:
            tables.append(name)  # and the form's own check says what is wrong with it
        else:
            tables.append(_row(fields if name == mutator.name else fields.under(name), mutator, previewed))
    return tables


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
