"""A weakness repair: what it trains on while it runs, and its verdict, table, pictures and remedy when it has ended."""

from html import escape
from typing import Any

import numpy as np
import streamlit as st

from fuzzlens.repair import pictures, wording
from fuzzlens.repair.report import read_change
from fuzzlens.runs import RepairStore
from fuzzlens.text import plural
from pages.components import charts, numbers
from pages.components.charts import Series
from pages.components.messages import as_text
from pages.components.pictures import Tile, sheet
from pages.components.training import Points
from pages.repair.next_steps import next_steps

_SMOOTHED_POINTS = 15
_BROKEN_COLUMNS = 12
_CURVES = ("repaired", "control", "augmix")


def weakness_results(store: RepairStore, points: Points) -> None:
    report = store.meta("report")
    if report is None:
        _training(store, points)
        return
    _verdict(store, report)
    numbers.table(wording.HEADER, wording.main_rows(report))
    st.caption(as_text(wording.footnote(report)))
    titles = ["Clean images that it broke", "Not trained on", "Take it home", "Training"]
    broken_tab, untrained_tab, remedy_tab, training_tab = st.tabs(titles)
    with broken_tab:
        _broken(store, report)
    with untrained_tab:
        st.caption("A condition that resembles one that was trained on, as two kinds of noise do, often gains too.")
        numbers.table(wording.HEADER, wording.condition_rows(report, "untrained"))
    with remedy_tab:
        st.markdown("These lines apply the same mutators, at the same strengths, in your own training.")
        st.code(wording.take_home(report), language="python")
    with training_tab:
        _training(store, points)


def _verdict(store: RepairStore, report: dict[str, Any]) -> None:
    left, right = st.columns([72, 28], gap="large")
    with left:
        st.subheader(as_text(wording.headline(report)), anchor=False)
        items = "".join(f"<li>{escape(line)}</li>" for line in wording.sentences(report))
        st.html(f'<ul class="fl-opening">{items}</ul>')
    with right:
        next_steps(store, report)


def _broken(store: RepairStore, report: dict[str, Any]) -> None:
    count = read_change(report["against"]["clean"]["original"]).broken
    if not count:
        st.markdown("The repaired model reads every clean image rightly that the original does.")
        return
    broken = pictures.broken_images(store)
    shown = f" These are the first {len(broken)}." if len(broken) < count else ""
    st.markdown(f"The original reads {plural(count, 'clean image')} rightly that the repaired model misreads.{shown}")
    sheet([Tile(item.image, f"{item.label}\n→ {item.answer}", wrong=True) for item in broken], _BROKEN_COLUMNS)


def _training(store: RepairStore, points: Points) -> None:
    draws = pictures.sample_draws(store)
    if not draws:
        return
    left, right = st.columns([55, 45], gap="large")
    with left:
        st.subheader("What it trains on")
        tiles = [
            Tile(image, "" if number else title) for title, row in draws.items() for number, image in enumerate(row)
        ]
        sheet(tiles, len(draws["Clean"]))
        st.caption(
            "If you could not name these yourself, stop, and repair at a lower severity or with milder mutators."
        )
    series = {wording.MODEL_TITLES[model]: _curve(points, model) for model in _CURVES}
    with right:
        st.subheader("Training images read rightly")
        figure = charts.lines(series, "step", "training", height=260, shares=True)
        charts.live_chart(figure, key=f"training-{store.id}", alt="Training images read rightly")
        st.caption("Each model is measured on what it is shown, so these curves do not say which is better.")


def _curve(points: Points, model: str) -> Series:
    """A model's accuracy on its training batches, as the mean of the last few, since one batch is small."""
    own = [point for point in points if point.get("model") == model]
    shares = [point["right"] for point in own]
    smoothed = [float(np.mean(shares[max(0, end - _SMOOTHED_POINTS) : end])) for end in range(1, len(shares) + 1)]
    return Series([point["training_step"] for point in own], smoothed)
