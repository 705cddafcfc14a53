"""A campaign's main weaknesses, and the button that measures them when it is over."""

import streamlit as st

from fuzzlens.campaign import verdicts
from fuzzlens.campaign.measuring.record import MainWeaknesses, main_weaknesses
from fuzzlens.campaign.measuring.view import leading_rows
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.paths import in_classroom
from fuzzlens.records import RunState, Setup
from fuzzlens.runs import control
from pages.components import markup
from pages.components.messages import explained

_HELP = "Try the changes that broke the model on images that the search has not used, and state at most ten that hold."


def show_main_weaknesses(store: CampaignStore, setup: Setup) -> bool:
    """Returns whether it has any."""
    rows = leading_rows(store, setup)
    if rows:
        markup.show(rows)
    return rows is not None


def measure_button(store: CampaignStore) -> None:
    """Offered for a run that is over, has findings, and has no main weaknesses yet."""
    is_over = control.status(store).state in (RunState.FINISHED, RunState.STOPPED)
    if not is_over or in_classroom() or store.in_memory or not store.findings.count() or main_weaknesses(store):
        return
    title = "Measure again" if MainWeaknesses.of(store) else "Measure main weaknesses"
    if st.button(title, icon=":material/straighten:", help=_HELP, key="measure-weaknesses"):
        with explained():
            verdicts.begin(store, verdicts.plan_measuring(store))
            control.launch(store)
            st.rerun()
