"""The way from a search, whose counts are no rates, to a scorecard, which gives them."""

from contextlib import suppress

import streamlit as st

from fuzzlens.campaign.sentences import NOT_A_RATE
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.errors import FuzzLensError
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.scorecards.store import ScorecardStore
from pages.components import navigation, starting
from pages.components.messages import explained

_LABEL = "How often?"
_IMAGES = 1000  # enough for intervals of three points either way


def how_often(campaign: CampaignStore) -> None:
    """A link to the model's latest scorecard, or else a button that starts one."""
    if campaign.in_memory:
        return
    settings = ScorecardSettings.like(campaign.settings, images=_IMAGES)
    hint = f"{NOT_A_RATE} This starts a scorecard, which does, on up to {_IMAGES:,} images of the same data."
    if stored := _scorecard_of(settings):
        navigation.link("scorecard", _LABEL, run=stored.id)
    elif st.button(_LABEL, icon=navigation.PAGES["scorecard"].icon, type="tertiary", help=hint):
        with explained():
            starting.check_and_start(settings)


def _scorecard_of(settings: ScorecardSettings) -> ScorecardStore | None:
    """The newest scorecard of this model and data."""
    for store in list_runs(ScorecardStore):
        with suppress(FuzzLensError):  # a damaged run must not take another's page with it
            if store.settings.model_and_data == settings.model_and_data:
                return store
    return None
