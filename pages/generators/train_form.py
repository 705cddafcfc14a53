"""Setting up a generator's training."""

from pathlib import Path
from typing import Any

import streamlit as st

from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.settings.files import anchor_paths
from pages.components import source_options, sources, starting
from pages.components.fields import Fields, help_of
from pages.components.run_choice import generator_labels


def train_form() -> None:
    fields = Fields("training")
    base = GeneratorSettings()
    values: dict[str, Any] = {}
    sources_column, stages_column, objective_column = st.columns(3, border=True)
    with sources_column:
        values["model"] = sources.model(fields, base)
        values["data"] = sources.data(fields, base, values["model"], "Data to imitate")
        values["referee"] = sources.referee(fields, base)
    with stages_column:
        values |= _stages(fields, base, data=anchor_paths(values, Path.cwd())["data"])
    with objective_column:
        values["objective"] = _objective(fields.under("objective"), base)
    values |= source_options.details(fields, base)
    starting.submit_button("Start training", GeneratorSettings, values)


def _stages(fields: Fields, base: GeneratorSettings, data: str) -> dict[str, Any]:
    """The first stage learns the data, unless a generator that has learnt it is reused. The second steers."""
    titles = {source: f"Reuse {label}" for source, label in generator_labels(data).items()}
    titles[""] = "Learn it from scratch"
    hint = help_of(GeneratorSettings, "reuse")
    reuse = st.selectbox(
        "Stage 1: the data", titles, format_func=titles.__getitem__, help=hint, **fields.persistent("reuse")
    )
    values: dict[str, Any] = {}
    if reuse:
        values["reuse"] = reuse
    else:
        st.caption("On one core, digits take a quarter of an hour, and photographs an hour or more.")
        values |= fields.row(base, {"learn_steps": "Learning steps", "polish_steps": "Polishing steps"})
        values |= fields.row(base, {"architecture": "Networks", "precision": "Precision"})
    values["steer_steps"] = fields.setting(base, "steer_steps", "Stage 2: steering steps")
    hint = help_of(GeneratorSettings, "pose")
    values["pose"] = st.checkbox("Let it pose the images", help=hint, **fields.persistent("pose"))
    return values | fields.row(base, {"random_seed": "Random seed", "device": "Device"})


def _objective(fields: Fields, base: GeneratorSettings) -> dict[str, Any]:
    objective = base.objective
    values = {"kind": fields.setting(objective, "kind", "Objective")}
    values |= fields.row(objective, {"error": "λ1, errors", "neuron": "λ2, neurons"})
    if values["kind"] == "bounded":
        values |= fields.row(objective, {"keeper": "Keep the label", "anchor": "Keep variety"})
    values["layers"] = st.text_input(
        "λ2 per layer",
        placeholder="relu1=2, logits=8",
        help="λ2 for particular layers. The Playground lists the layers' names.",
        **fields.persistent("layers"),
    )
    return values
