"""What each mutator has brought in so far."""

import streamlit as st

from fuzzlens.campaign.store import CampaignStore
from fuzzlens.records import Setup
from pages.components import markup


def yields(store: CampaignStore, setup: Setup) -> None:
    operator = store.settings.strategy.operator
    hint = "An input is credited to the last step that made it. Gained: inputs that raised the guide."
    # The height is that of the neuron map's heading, which is beside this one.
    with st.container(horizontal=True, vertical_alignment="center", height=38, border=False):
        st.subheader(f"Yield per {operator}", help=hint)
    found = "confirmed" if setup.referee else "findings"
    rows = sorted(store.mutator_yields(), key=lambda row: row[found], reverse=True)
    markup.draw("yields", operator, found, rows)
