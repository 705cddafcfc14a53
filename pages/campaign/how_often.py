"""The ways from a search, whose counts are no rates, to a scorecard, which gives them."""

from contextlib import suppress

import streamlit as st

from fuzzlens.campaign.sentences import NOT_A_RATE
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.errors import FuzzLensError
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.scorecards.store import ScorecardStore
from fuzzlens.settings import bundled
from pages.components import navigation, starting
from pages.components.messages import explained

_LABEL = "How often?"
_IMAGES = 1000  # enough for intervals of three points either way


def how_often(campaign: CampaignStore) -> bool:
    """A link to a stored scorecard, or else a button for a new one. The result is whether that was pressed."""
    if campaign.in_memory:
        navigation.link("scorecard", _LABEL)
        return False
    stored = _scorecard_of(ScorecardSettings.like(campaign.settings))
    if stored:
        navigation.link("scorecard", _LABEL, run=stored.id)
        return False
    hint = f"{NOT_A_RATE} This starts a scorecard, which does, on up to {_IMAGES:,} images of the same data."
    return st.button(_LABEL, icon=navigation.PAGES["scorecard"], type="tertiary", help=hint)


def start_scorecard(campaign: CampaignStore) -> None:
    settings = ScorecardSettings.like(campaign.settings)
    with explained():
        starting.check_and_start(settings.model_copy(update={"images": _IMAGES}))


def _scorecard_of(settings: ScorecardSettings) -> ScorecardStore | None:
    """The newest scorecard of this model and data."""
    for store in list_runs(ScorecardStore):
        with suppress(FuzzLensError):  # a damaged run must not take another's page with it
            if store.settings.model_and_data == settings.model_and_data:
                return store
    return None


def scorecard_cards(family: str) -> None:
    models = [name for name, model in bundled.MODELS.items() if model.family == family and model.role != "cheat"]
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
    starting.button(
        "Scorecard",
        lambda: ScorecardSettings.build({"model": model, "images": _IMAGES}),
        primary=False,
        key=f"scorecard-{model}",
        help=hint,
    )
