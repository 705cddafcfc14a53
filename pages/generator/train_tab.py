"""The Generator page's Train tab: a form, and a training as it goes."""

from pathlib import Path
from typing import Any

import streamlit as st

from fuzzlens.errors import FuzzLensError
from fuzzlens.presentation import job_summary
from fuzzlens.runs import GeneratorStore
from fuzzlens.settings.files import anchor_paths
from fuzzlens.settings.generator import GeneratorSettings
from pages.components import charts, markup, runs, sources, training
from pages.components.custom import chart
from pages.components.fields import Fields, help_of
from pages.components.frame import as_text

VITALS = {
    "Errors": "of its images fool the model",
    "Label kept": "of those still show their class",
    "Spread": "in the narrowest class; real is 1",
}


def training_tab() -> None:
    store = runs.current(GeneratorStore)
    if store:
        training.watch(store, _progress)
    with st.expander("Train another", expanded=False) if store else st.container():
        _form()


def _form() -> None:
    fields, base = Fields("training"), GeneratorSettings()
    subject, stages, loss = st.columns(3, border=True)
    with subject:
        values = sources.model(fields, base)
        values["data"] = sources.data(fields, base, "Data to imitate")
        values["referee"] = sources.referee(fields, base)
    with stages:
        fitting = runs.generators(anchor_paths(values, Path.cwd())["data"])
        options = {**{name: f"Reuse {label}" for name, label in fitting.items()}, "": "Learn it from scratch"}
        hint = help_of(GeneratorSettings, "reuse")
        reuse = st.selectbox(
            "Stage 1: the data", options, format_func=options.__getitem__, help=hint, **fields.kept("reuse")
        )
        values |= {"reuse": reuse} if reuse else {"learn_steps": fields.setting(base, "learn_steps", "Learning steps")}
        values["steer_steps"] = fields.setting(base, "steer_steps", "Stage 2: steering steps")
        with st.container(horizontal=True):
            values |= {
                field: fields.setting(base, field, label)
                for field, label in (("random_seed", "Random seed"), ("device", "Device"))
            }
    with loss:
        values["objective"] = _objective(fields.under("objective"), base)
    values |= sources.details(fields, base)
    if st.button("Start training", type="primary", icon=":material/play_arrow:"):
        try:
            sources.require_typed(values)
            runs.start_checked(GeneratorSettings.build(anchor_paths(values, Path.cwd())))
        except FuzzLensError as error:
            st.error(as_text(str(error)), icon=":material/error:")


def _objective(fields: Fields, base: GeneratorSettings) -> dict[str, Any]:
    values = {"kind": fields.setting(base.objective, "kind", "Objective")}
    rows = [{"error": "λ1, errors", "neuron": "λ2, neurons"}, {"keeper": "Keep the label", "anchor": "Keep variety"}]
    for row in rows[: 2 if values["kind"] == "bounded" else 1]:
        with st.container(horizontal=True):
            values |= {field: fields.setting(base.objective, field, label) for field, label in row.items()}
    hint = "λ2 for particular layers. The Playground lists the layers' names."
    text = st.text_input("λ2 per layer", placeholder="relu1=2, logits=8", help=hint, **fields.kept("layers"))
    return {**values, "layers": text}


def _progress(store: GeneratorStore, points: list[dict[str, Any]]) -> None:
    looks = [point for point in points if "vitals" in point]
    if not looks:
        return
    texts = job_summary.vitals_texts(looks[-1]["vitals"])
    markup.stats(markup.Stat(name, texts[name], note) for name, note in VITALS.items())
    left, right = st.columns([48, 52], gap="medium")
    with left:
        steps = store.frame_steps()
        percent = st.slider("The same noise, through training", 0, 100, 100, format="%d%%", key=f"through-{store.id}")
        step = steps[round(percent / 100 * (len(steps) - 1))]
        frame = store.frame(step)
        names = store.meta("setup").get("class_names", ())
        markup.readings(frame["images"], frame["labels"], frame["predictions"], len(set(frame["labels"])), names)
        st.caption(f"Step {step:,}. A column per class; a red caption is a wrong answer from the model.")
    with right:
        x = [point["step"] for point in looks]
        keys = dict(zip(VITALS, ("errors", "label_kept", "spread"), strict=True))
        vitals = {name: (x, [point["vitals"][key] for point in looks]) for name, key in keys.items()}
        terms = dict.fromkeys(name for point in looks for name in point["losses"])
        losses = {name: (x, [point["losses"].get(name) for point in looks]) for name in terms}
        chart(
            charts.lines(vitals, "", "vitals", height=170),
            key=f"vitals-{store.id}",
            alt="Errors, label kept and spread",
        )
        chart(charts.lines(losses, "step", "losses", height=210), key=f"losses-{store.id}", alt="The losses")
