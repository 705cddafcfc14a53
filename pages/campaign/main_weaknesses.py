"""A campaign's main weaknesses, and the button that measures them when it is over."""

from dataclasses import replace

import streamlit as st

from fuzzlens.campaign import verdicts
from fuzzlens.campaign.measuring.record import MainWeaknesses, main_weaknesses
from fuzzlens.campaign.measuring.view import leading_rows
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.paths import in_classroom
from fuzzlens.records import RunState, Setup
from fuzzlens.runs import control
from fuzzlens.views.view import Gallery
from pages.campaign.address import MAIN
from pages.components import markup, navigation
from pages.components.messages import explained

_HELP = "Try the changes that broke the model on images that the search has not used, and state at most ten that hold."


def main_rows(store: CampaignStore, setup: Setup, limit: int | None = None) -> Gallery | None:
    """The rows, if it has any. Each one's pick is the Gallery's `weakness` that opens its findings."""
    rows = leading_rows(store, setup)
    if rows is None:
        return None
    picks = [replace(row, pick=f"{MAIN}{number}") for number, row in enumerate(rows.examples[:limit], start=1)]
    return replace(rows, examples=picks)


def link_to_gallery(store: CampaignStore, rows: Gallery) -> None:
    """Draws main weaknesses or weakness cards, of which a click opens one in the Gallery."""
    if picked := markup.pick_in(rows, key=f"weaknesses-{store.id}"):
        navigation.go_to("gallery", run=store.id, weakness=picked)


def measure_button(store: CampaignStore) -> None:
    """Offered for a run that is over, has findings, and has no main weaknesses yet."""
    is_over = control.status(store).state in (RunState.FINISHED, RunState.STOPPED)
    if not is_over or in_classroom() or store.in_memory or not store.findings.count() or main_weaknesses(store):
        return
    title = "Measure again" if MainWeaknesses.of(store) else "Measure"
    if st.button(title, icon=":material/straighten:", help=_HELP, key="measure-weaknesses"):
        with explained():
            verdicts.begin(store, verdicts.plan_measuring(store))
            control.launch(store)
            st.rerun()
