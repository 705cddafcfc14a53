"""The Train tab: a training as it goes, above the form that starts one."""

import streamlit as st

from fuzzlens.presentation import job_summary
from fuzzlens.runs import GeneratorStore
from pages.components import charts, numbers, training
from pages.components.charts import Series
from pages.components.numbers import Stat
from pages.components.run_choice import current_run
from pages.components.training import Points
from pages.generator.samples import sample_sheet
from pages.generator.train_form import train_form

# The generator's scores, by title: each one's key in a progress row, and the note under it.
_SCORE_KEYS = {"Errors": "errors", "Label kept": "label_kept", "Spread": "spread"}
_SCORE_NOTES = {
    "Errors": "of its images fool the model",
    "Label kept": "of those still show their class",
    "Spread": "in the narrowest class; real is 1",
}


def train_tab() -> None:
    store = current_run(GeneratorStore)
    if store is None:
        train_form()
        return
    training.watch(store, _progress)
    with st.expander("Train another"):
        train_form()


def _progress(store: GeneratorStore, points: Points) -> None:
    evaluations = [point for point in points if "vitals" in point]
    if not evaluations:
        return
    latest = job_summary.vitals_texts(evaluations[-1]["vitals"])
    numbers.stats(Stat(title, latest[title], note) for title, note in _SCORE_NOTES.items())
    left, right = st.columns([48, 52], gap="medium")
    with left:
        _frames(store)
    with right:
        _curves(store, evaluations)


def _frames(store: GeneratorStore) -> None:
    steps = store.frame_steps()
    percent = st.slider("The same noise, through training", 0, 100, 100, format="%d%%", key=f"through-{store.id}")
    step = steps[round(percent / 100 * (len(steps) - 1))]
    frame = store.frame(step)
    class_names = store.meta("setup").get("class_names", ())
    classes = len(set(frame["labels"]))
    sample_sheet(frame["images"], frame["labels"], frame["predictions"], class_names, columns=classes)
    st.caption(f"Step {step:,}. A column per class; a red caption is a wrong answer from the model.")


def _curves(store: GeneratorStore, evaluations: Points) -> None:
    steps = [point["step"] for point in evaluations]
    scores = {
        title: Series(steps, [point["vitals"][key] for point in evaluations]) for title, key in _SCORE_KEYS.items()
    }
    figure = charts.lines(scores, "", "scores", height=170)
    charts.live_chart(figure, key=f"scores-{store.id}", alt="Errors, label kept and spread")

    # The two stages of a training have different losses.
    loss_names = dict.fromkeys(name for point in evaluations for name in point["losses"])
    losses = {name: Series(steps, [point["losses"].get(name) for point in evaluations]) for name in loss_names}
    figure = charts.lines(losses, "step", "losses", height=210)
    charts.live_chart(figure, key=f"losses-{store.id}", alt="The losses")
