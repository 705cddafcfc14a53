"""Setting up a scorecard."""

import streamlit as st

from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.settings.conditions import graded_mutator
from fuzzlens.sweep.settings import SweepSettings
from pages.components import sources, starting
from pages.components.fields import Fields, help_of
from pages.components.subjects import Subject

ADVANCED = {
    "name": "Name",
    "fill": "Fill",
    "batch_size": "Batch size",
    "random_seed": "Random seed",
    "device": "Device",
    "precision": "Precision",
}
ATTACKS = {"attack_images": "Images to attack", "attack_steps": "Steps of APGD", "attack_queries": "Queries of Square"}


def scorecard_form(subject: Subject) -> None:
    fields = Fields("scorecard")
    base = ScorecardSettings()
    values = dict(subject.values)
    conditions_column, images_column = st.columns([4, 1])
    with conditions_column:
        values["conditions"] = choose_conditions(fields, base)
    with images_column:
        values["images"] = fields.setting(base, "images", "Images")
    hint = help_of(ScorecardSettings, "worst_case")
    if st.checkbox("Also the worst case, under attack", help=hint, **fields.persistent("worst_case")):
        values["worst_case"] = True
        values |= fields.row(base, ATTACKS)
        values["eps"] = fields.words(base, "eps", "Values of ε", placeholder="Automatic; or type one, such as 8/255")
    with st.expander("Advanced", type="compact"):
        values |= fields.row(base, ADVANCED)
    starting.submit_button("Start scorecard", ScorecardSettings, values)


def choose_conditions(fields: Fields, base: SweepSettings) -> list[str]:
    built_in = {name: graded_mutator(name).title for name in base.conditions}
    own = sources.own_mutators()
    titles = fields.with_entered("conditions", own | built_in)
    chosen = st.multiselect(
        "Conditions",
        titles,
        format_func=titles.__getitem__,
        placeholder=f"All {len(built_in)} that are built in" if own else f"All {len(built_in)}",
        help=help_of(SweepSettings, "conditions"),
        **fields.persistent("conditions"),
    )
    return chosen or list(built_in)
