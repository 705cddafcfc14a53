"""The button that has a referee judge the findings of a campaign that is over."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from fuzzlens.campaign import verdicts
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.paths import in_classroom
from fuzzlens.records import RunState
from fuzzlens.runs import control
from fuzzlens.settings import bundled
from fuzzlens.settings.referee import DEFAULT_BACKBONE_MEGABYTES, LEARN
from fuzzlens.text import plural
from pages.components import navigation, sources
from pages.components.fields import help_of
from pages.components.messages import explained

_ICON = ":material/gavel:"


def judge_button(store: CampaignStore) -> None:
    """Offers to judge the findings that still wait, or to give a referee to a run that has none. Otherwise, nothing."""
    setup = store.setup()
    if setup is None or in_classroom() or control.status(store).state not in (RunState.FINISHED, RunState.STOPPED):
        return
    counts = store.counts()
    if setup.referee:
        if counts.waiting and st.button(f"Judge {counts.waiting:,} waiting", icon=_ICON, key="judge-waiting"):
            _start(store, {})
    elif counts.listed and not store.in_memory:
        with st.popover("Judge", icon=_ICON, help="Have a referee check that each image still shows its label."):
            _new_referee_form(store, counts.listed)


def _new_referee_form(store: CampaignStore, findings: int) -> None:
    settings = store.settings
    titles = {**sources.LEARNT_REFEREE, **sources.known_models()}
    titles.pop(settings.model, None)
    suggested = bundled.referee_for("auto", settings.model, settings.data) or LEARN
    index = list(titles).index(suggested)
    referee = st.selectbox("Referee", titles, index, titles.__getitem__, key=f"judge-referee-{store.id}", width=380)
    changes = {"referee": referee}
    if referee == LEARN:
        known = {"": "Automatic", **sources.known_data()}
        hint = help_of(CampaignSettings, "referee_data")
        key = f"judge-data-{store.id}"
        if data := st.selectbox("Learn from", known, format_func=known.__getitem__, help=hint, key=key, width=380):
            changes["referee_data"] = data
        st.caption(
            f"The first time, this downloads a pretrained backbone ({DEFAULT_BACKBONE_MEGABYTES} MB). Learning takes "
            "about a minute. Each weakness's mildest example is judged first, and you can stop at any time.",
            width=380,
        )
    if st.button(f"Judge {plural(findings, 'finding')}", type="primary", key="judge-start"):
        _start(store, changes)


def _start(store: CampaignStore, changes: Mapping[str, Any]) -> None:
    """Launches a worker, and goes to the page that watches it."""
    with explained():
        if aftermath := verdicts.plan(store, changes):
            verdicts.begin(store, aftermath)
            control.launch(store)
        navigation.go_to("live", run=store.id)
