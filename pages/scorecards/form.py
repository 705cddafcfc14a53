"""Setting up a scorecard."""

from typing import Any

import streamlit as st

from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.settings.conditions import graded_mutator
from fuzzlens.sweep.settings import UNUSED_SETTINGS, SweepSettings
from pages.components import source_options, sources, starting
from pages.components.fields import Fields, help_of

ADVANCED = {
    "name": "Name",
    "fill": "Fill",
    "batch_size": "Batch size",
    "random_seed": "Random seed",
    "device": "Device",
}
ATTACKS = {"attack_images": "Images to attack", "attack_steps": "Steps of APGD", "attack_queries": "Queries of Square"}


def scorecard_form() -> None:
    fields = Fields("scorecard")
    base = ScorecardSettings()
    values: dict[str, Any] = {}
    model_column, data_column, images_column = st.columns([2, 2, 1])
    with model_column:
        values["model"] = sources.model(fields, base)
    with data_column:
        values["data"] = sources.data(fields, base, values["model"])
    with images_column:
        values["images"] = fields.setting(base, "images", "Images")
    values["conditions"] = choose_conditions(fields, base)
    hint = help_of(ScorecardSettings, "worst_case")
    if st.checkbox("Also the worst case, under attack", help=hint, **fields.persistent("worst_case")):
        values["worst_case"] = True
        values |= fields.row(base, ATTACKS)
        values["eps"] = fields.words(base, "eps", "Values of ε", placeholder="Automatic; or type one, such as 8/255")
    values |= source_options.details(fields, base, without=UNUSED_SETTINGS)
    with st.expander("Advanced", type="compact"):
        values |= fields.row(base, ADVANCED)
    starting.submit_button("Start scorecard", ScorecardSettings, values)


@st.dialog("New scorecard", width="large")
def scorecard_dialog() -> None:
    scorecard_form()


def choose_conditions(fields: Fields, base: SweepSettings) -> list[str]:
    built_in = {name: graded_mutator(name).title for name in base.conditions}
    own = sources.own_mutators()
    titles = own | built_in
    chosen = st.multiselect(
        "Conditions",
        titles,
        format_func=titles.__getitem__,
        placeholder=f"All {len(built_in)} that are built in" if own else f"All {len(built_in)}",
        help=help_of(SweepSettings, "conditions"),
        **fields.persistent("conditions"),
    )
    return chosen or list(built_in)
