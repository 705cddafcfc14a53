"""Running the health check, and the parts of its report."""

from dataclasses import replace
from typing import TYPE_CHECKING

import streamlit as st

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.messages import Message
from fuzzlens.text import plural
from pages.components import markup
from pages.components.messages import as_text, notes
from pages.components.pictures import Tile, sheet

if TYPE_CHECKING:
    from fuzzlens.health.results import Health
    from fuzzlens.records import Check

_FEW_FILES = 6  # so many are listed without a click
_MAX_FILES = 1000


def check(settings: CampaignSettings) -> "Health":
    """The health of a model on some images. It is kept until `settings` change, or until `forget`."""
    checked_settings, health = st.session_state.get("health", (None, None))
    if checked_settings != settings:
        health = _check_anew(settings, may_learn=False)
    return health


def learn_referee(settings: CampaignSettings) -> None:
    """Checks again, and this time learns the referee. A campaign then finds it in the cache."""
    _check_anew(settings, may_learn=True)


def _check_anew(settings: CampaignSettings, *, may_learn: bool) -> "Health":
    bar = st.progress(0.0, "Checking the model on these images…")

    def on_progress(activity: str, share: float) -> None:
        bar.progress(share, as_text(f"{activity}…"))

    try:
        from fuzzlens.health.examination import check_health

        health = check_health(settings.model_copy(update={"device": "cpu"}), None, on_progress, may_learn=may_learn)
    finally:
        bar.empty()
    st.session_state["health"] = (settings, health)
    return health


def forget() -> None:
    st.session_state.pop("health", None)


def checks(health: "Health") -> None:
    markup.draw("checks", list(map(_for_this_page, health.checks)))
    notes(health.notes)


def _for_this_page(check: "Check") -> "Check":
    """Where the engine advises a mapping of labels, this page has an editor for it."""
    if check.status == "fault" and "mapping" in Message(check.detail).fields:
        return replace(check, detail="Nothing says which class each label is. Choose below.")
    return check


def as_the_model_sees_them(health: "Health") -> None:
    if not health.views:
        return
    st.subheader("As the model sees them")
    tiles = []
    for view in health.views:
        answer = f"→ {health.class_names[view.prediction]}"
        caption = answer if view.label is None else f"{view.label}\n{answer}"
        tiles.append(Tile(view.image, caption, wrong=view.wrong))
    sheet(tiles, columns=6)
    height, width, channels = health.shape
    colours = "grey" if channels == 1 else "colour"
    st.caption(
        f"{plural(health.images, 'image')}, read at {height}×{width} in {colours}. "
        "Under each: its label → the model's answer."
    )


def choose_layers(health: "Health") -> list[str]:
    """The names of the layers to measure. An empty list means all."""
    if not health.layers:
        return []
    titles = {layer.name: f"{layer.name} ({layer.width:,})" for layer in health.layers}
    hint = "Coverage is measured on these. The number is each layer's neurons."
    with st.expander(f"Layers: {len(titles):,}"):
        return st.multiselect("Only these layers", titles, format_func=titles.__getitem__, placeholder="All", help=hint)


def skipped_files(health: "Health") -> None:
    if health.skipped:
        count = len(health.skipped)
        with st.expander(f"{plural(count, 'file')} left out", expanded=count <= _FEW_FILES):
            st.text("\n".join(health.skipped[:_MAX_FILES]))
