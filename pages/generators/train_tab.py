"""The Train tab: a training as it goes, above the form that starts one."""

from typing import Any

import streamlit as st

from fuzzlens.generators.store import GeneratorStore
from fuzzlens.generators.view import score_tiles
from fuzzlens.records import RunState
from fuzzlens.runs import control
from fuzzlens.views.plotly import line_chart
from fuzzlens.views.view import Curves, Series
from pages.components import charts, layout, markup, watching
from pages.components.pictures import sample_sheet
from pages.generators.train_form import train_form

# The generator's scores, by title: each one's key in a progress row.
_SCORE_KEYS = {"Errors": "errors", "Label kept": "label_kept", "Spread": "spread"}


def train_tab(store: GeneratorStore | None) -> None:
    """`store` is the chosen generator's training. A bundled one has none."""
    if store is None:
        train_form()
        return
    with layout.row():
        watching.header(store)
    is_kept = control.status(store).state == RunState.STOPPED and store.last_step()
    watching.watch(store, lambda view: _progress(store), postscript=store.after_stop if is_kept else "")
    with st.expander("Train another"):
        train_form()


def _progress(store: GeneratorStore) -> None:
    evaluations = [point for point in store.points() if "vitals" in point]
    if not evaluations:
        st.caption("No pictures yet. For photographs, a label classifier is trained first.")
        return
    markup.show(score_tiles(evaluations[-1]["vitals"]))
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


def _curves(store: GeneratorStore, evaluations: list[dict[str, Any]]) -> None:
    steps = [point["step"] for point in evaluations]
    scores = {
        title: Series(steps, [point["vitals"][key] for point in evaluations]) for title, key in _SCORE_KEYS.items()
    }
    figure = line_chart(Curves(scores, ""), "scores", height=170)
    charts.live_chart(figure, key=f"scores-{store.id}", alt="Errors, label kept and spread")

    # The two stages of a training have different losses.
    loss_names = dict.fromkeys(name for point in evaluations for name in point["losses"])
    losses = {name: Series(steps, [point["losses"].get(name) for point in evaluations]) for name in loss_names}
    figure = line_chart(Curves(losses, "step"), "losses", height=210)
    charts.live_chart(figure, key=f"losses-{store.id}", alt="The losses")
