"""A card for each bundled model, which starts its scorecard."""

import streamlit as st

from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.settings import bundled
from pages.components import layout, navigation, starting
from pages.components.messages import explained

_IMAGES = 1000  # enough for intervals of three points either way


def scorecard_cards(family: str) -> None:
    models = [name for name, model in bundled.MODELS.items() if model.family == family]
    if not models:
        navigation.link("scorecard", "How often does a model fail on your own photographs? Start a scorecard")
        return
    st.markdown("**How often does it fail?** A scorecard measures that under blur, noise, weather and more.")
    for column, model in zip(st.columns(len(models)), models, strict=True):
        with column.container(border=True, horizontal=True, vertical_alignment="center"):
            _card(model)


def _card(model: str) -> None:
    st.markdown(f"**{bundled.MODELS[model].title}**", width="stretch")
    hint = f"Measure it on {_IMAGES:,} test images."
    if layout.start_button("Scorecard", primary=False, key=f"scorecard-{model}", help=hint):
        with explained():
            starting.start(ScorecardSettings.build({"model": model, "images": _IMAGES}))
